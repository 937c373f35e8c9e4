"""Intervals for every estimate in an answer, from the same answer under other parameters."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from ..stored.manifest import Record
from .sampling import Sampling

UNBOUNDED_RATIO = "Unbounded: at this level, the data cannot tell the marginal utility of cost from zero."
_NOT_IN_ALL = "Some parameters that the data could have given have no such figure."


class Range(NamedTuple):
    """The values that a figure can take. Its interval is cut off at these ends."""

    low: float
    high: float


UNBOUNDED = Range(-math.inf, math.inf)
NON_NEGATIVE = Range(0.0, math.inf)
NON_POSITIVE = Range(-math.inf, 0.0)
SHARE = Range(0.0, 1.0)


class Estimates(Record):
    # A subclass names each field that gets an interval, with the range of the numbers in it.
    estimated: ClassVar[dict[str, Range]] = {}
    ratios: ClassVar[set[str]] = set()  # These fields were divided by the `denominator`.

    intervals: dict[str, Any] | None = None
    """With `uncertainty`: the interval of each estimate beside it, as [low, high], in the same shape."""
    why_no_interval: dict[str, str] = {}
    """For each field that has an estimate with a null interval."""

    @property
    def denominator(self) -> float | None:
        return None

    def judged_by(self, replicates: Sequence[Any]) -> Self:
        """Return these estimates with whatever else, beside intervals, only replicates can tell."""
        return self


def with_intervals(value: Any, replicates: list[Any], sampling: Sampling) -> Any:
    """Return a copy of an answer, or of a part of one, in which all `Estimates` have their intervals.

    Each replicate is the same part of the answer under other parameters, or None where they lack it.
    """
    parts = _parts(value)
    if not parts:
        return value
    replicate_parts = [_parts(replicate) for replicate in replicates]

    copies = {
        key: with_intervals(part, [others.get(key) for others in replicate_parts], sampling)
        for key, part in parts.items()
        if isinstance(part, BaseModel | dict | list)
    }
    if isinstance(value, list):
        return list(copies.values())
    if isinstance(value, dict):
        return value | copies
    if not isinstance(value, Estimates):
        return value.model_copy(update=copies)

    estimates = value.model_copy(update=copies | _own_intervals(value, replicates, sampling))
    if None in replicates:
        return estimates
    return estimates.judged_by(replicates[1:] if sampling.has_centre else replicates)


def _own_intervals(estimates: Estimates, replicates: list[Any], sampling: Sampling) -> dict[str, Any]:
    """Return the fields `intervals` and `why_no_interval`."""
    denominators = [replicate and replicate.denominator for replicate in replicates]
    has_denominator = None not in denominators
    is_unbounded = has_denominator and sampling.may_be_zero(_centre(denominators, sampling), denominators)

    intervals = {}
    reasons = {}
    for name, possible in estimates.estimated.items():
        value = getattr(estimates, name)
        is_ratio = has_denominator and name in estimates.ratios
        if is_ratio and is_unbounded and value is not None:
            intervals[name] = None
            reasons[name] = UNBOUNDED_RATIO
            continue

        figure = _Figure(sampling, possible, denominators if is_ratio else None)
        intervals[name] = figure.intervals(value, [replicate and getattr(replicate, name) for replicate in replicates])
        if figure.has_gaps:
            reasons[name] = _NOT_IN_ALL
    return {"intervals": intervals, "why_no_interval": reasons}


def _centre(values: list[Any], sampling: Sampling) -> float:
    return values[0] if sampling.has_centre else float(np.mean(values))


def _parts(value: Any) -> dict[Any, Any]:
    """Return a record's fields, a dictionary's items or a list's records, by key. Nothing else has parts."""
    if isinstance(value, BaseModel | dict):
        return dict(value)
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        return dict(enumerate(value))
    return {}


class _Figure:
    """One field of some estimates, which is a number or a mapping that leads to numbers."""

    has_gaps = False  # Whether some number in it has no interval.

    def __init__(self, sampling: Sampling, possible: Range, denominators: list[Any] | None) -> None:
        self._sampling = sampling
        self._possible = possible
        self._denominators = denominators

    def intervals(self, value: Any, replicates: list[Any]) -> Any:
        """Return [low, high] in place of each number, or None where the estimate or any replicate is None."""
        if value is None:
            return None
        if None in replicates:
            self.has_gaps = True
            return None
        if isinstance(value, BaseModel | dict):
            replicate_parts = [dict(replicate) for replicate in replicates]
            return {
                key: self.intervals(part, [others.get(key) for others in replicate_parts])
                for key, part in dict(value).items()
            }
        below, above = self._sampling.reach(replicates, self._denominators)
        return [max(value - float(below), self._possible.low), min(value + float(above), self._possible.high)]
