"""Intervals for any answer, from how far its figures move between replicates of the parameters."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import scipy
from pydantic import BaseModel

from ..stored.manifest import Record

LEVEL = 0.9


class Estimates(Record):
    estimated: ClassVar[tuple[str, ...]] = ()

    intervals: dict[str, Any] | None = None
    """With `uncertainty`: the 90% interval of each estimate beside it, as [low, high], in the same shape."""

    def judge(self, replicates: Sequence[Any]) -> None:
        """Fill in whatever else only replicates can tell."""


def half_width(estimate: Any, replicates: Any, degrees_of_freedom: float, level: float = LEVEL) -> Any:
    """Along the first axis of `replicates`."""
    return scipy.special.stdtrit(degrees_of_freedom, (1 + level) / 2) * np.std(
        np.subtract(replicates, estimate), axis=0, ddof=1
    )


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel | dict):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list) and value and isinstance(value[0], BaseModel) else {}


def attach_intervals(value: Any, replicates: list[Any], freedom: float) -> None:
    others = [_children(replicate) for replicate in replicates]
    for key, child in _children(value).items():
        if isinstance(child, BaseModel | dict | list):
            attach_intervals(child, [other.get(key) for other in others], freedom)
    if isinstance(value, Estimates) and all(others):
        value.judge(replicates)
        value.intervals = {
            name: _interval(getattr(value, name), [other[name] for other in others], freedom, _range_of(name))
            for name in value.estimated
        }


def _range_of(name: str) -> tuple[float, float]:
    if name.startswith(("share", "undefined")):
        return 0.0, 1.0
    return (0.0 if name == "sd" else -math.inf), math.inf


def _interval(value: Any, replicates: list[Any], freedom: float, limits: tuple[float, float]) -> Any:
    """Null where the estimate or any replicate is."""
    if value is None or None in replicates:
        return None
    if isinstance(value, BaseModel | dict):
        others = [dict(replicate) for replicate in replicates]
        return {
            key: _interval(part, [one.get(key) for one in others], freedom, limits) for key, part in dict(value).items()
        }
    reach = float(half_width(value, replicates, freedom))
    return [max(value - reach, limits[0]), min(value + reach, limits[1])]
