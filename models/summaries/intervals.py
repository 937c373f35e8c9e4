"""Intervals for any answer, from how far its figures move between replicates of the parameters."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy
from pydantic import BaseModel

from ..stored.manifest import Record

LEVEL = 0.9


class Range(NamedTuple):
    """The values that a figure can take. Its interval is cut off at these ends."""

    low: float
    high: float


UNBOUNDED = Range(-math.inf, math.inf)
NON_NEGATIVE = Range(0.0, math.inf)
SHARE = Range(0.0, 1.0)


class Estimates(Record):
    # A subclass names each field that gets an interval, with the range of the numbers in it.
    estimated: ClassVar[dict[str, Range]] = {}

    intervals: dict[str, Any] | None = None
    """With `uncertainty`: the 90% interval of each estimate beside it, as [low, high], in the same shape."""

    def judged_by(self, replicates: Sequence[Any]) -> Self:
        """Return these estimates with whatever else, beside intervals, only replicates can tell."""
        return self


def half_width(estimate: Any, replicates: Any, degrees_of_freedom: float) -> Any:
    """Return Student's t times the standard deviation along the first axis of `replicates`."""
    t = scipy.special.stdtrit(degrees_of_freedom, (1 + LEVEL) / 2)
    return t * np.std(np.subtract(replicates, estimate), axis=0, ddof=1)


def with_intervals(value: Any, replicates: list[Any], degrees_of_freedom: float) -> Any:
    """Return a copy of an answer, or of a part of one, in which all `Estimates` have their intervals.

    Each replicate is the same part of the answer under other parameters. A part that any of them lacks gets none.
    """
    parts = _parts(value)
    if not parts:
        return value
    replicate_parts = [_parts(replicate) for replicate in replicates]
    if not all(replicate_parts):
        return value

    copies = {
        key: with_intervals(part, [others.get(key) for others in replicate_parts], degrees_of_freedom)
        for key, part in parts.items()
        if isinstance(part, BaseModel | dict | list)
    }
    if isinstance(value, list):
        return list(copies.values())
    if isinstance(value, dict):
        return value | copies
    if not isinstance(value, Estimates):
        return value.model_copy(update=copies)

    intervals = {
        name: _interval(parts[name], [others[name] for others in replicate_parts], degrees_of_freedom, possible)
        for name, possible in value.estimated.items()
    }
    return value.model_copy(update=copies | {"intervals": intervals}).judged_by(replicates)


def _parts(value: Any) -> dict[Any, Any]:
    """Return a record's fields, a dictionary's items or a list's records, by key. Nothing else has parts."""
    if isinstance(value, BaseModel | dict):
        return dict(value)
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        return dict(enumerate(value))
    return {}


def _interval(value: Any, replicates: list[Any], degrees_of_freedom: float, possible: Range) -> Any:
    """Return [low, high] in place of each number, or None where the estimate or any replicate is None."""
    if value is None or None in replicates:
        return None
    if isinstance(value, BaseModel | dict):
        replicate_parts = [dict(replicate) for replicate in replicates]
        return {
            key: _interval(part, [others.get(key) for others in replicate_parts], degrees_of_freedom, possible)
            for key, part in dict(value).items()
        }
    margin = float(half_width(value, replicates, degrees_of_freedom))
    return [max(value - margin, possible.low), min(value + margin, possible.high)]
