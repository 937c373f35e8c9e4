"""Intervals for any answer: ask again with each stored replicate of the parameters, and see how far it moves."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy
from pydantic import BaseModel

from ..errors import InputError
from ..stored.manifest import Record
from .engine import Engine

LEVEL = 0.9

T = TypeVar("T")


class Estimates(Record):
    estimated: ClassVar[tuple[str, ...]] = ()

    intervals: dict[str, Any] | None = None
    """With `uncertainty`: the 90% interval of each estimate beside it, as [low, high], in the same shape."""

    def judge(self, replicates: Sequence[Any]) -> None:
        """Fill in whatever else only replicates can tell."""


def replicated(engine: Engine, ask: Callable[[Engine], T]) -> list[T]:
    if engine.replicates is None:
        reason = "did not converge" if engine.manifest.diagnostics.converged is False else "has no replicates"
        raise InputError("no_uncertainty", f"This model {reason}, so it has no intervals. See estimation.replicates.")
    return [ask(engine.replicate(number)) for number in range(len(engine.replicates))]


def half_width(estimate: Any, replicates: Any, degrees_of_freedom: float, level: float = LEVEL) -> Any:
    """Along the first axis of `replicates`."""
    return scipy.special.stdtrit(degrees_of_freedom, (1 + level) / 2) * np.std(
        np.subtract(replicates, estimate), axis=0, ddof=1
    )


def with_intervals(engine: Engine, ask: Callable[[Engine], T], wanted: bool) -> T:
    answer = ask(engine)
    if wanted:
        _attach(answer, replicated(engine, ask), engine.degrees_of_freedom)
    return answer


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel | dict):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list) and value and isinstance(value[0], BaseModel) else {}


def _attach(value: Any, replicates: list[Any], freedom: float) -> None:
    others = [_children(replicate) for replicate in replicates]
    for key, child in _children(value).items():
        if isinstance(child, BaseModel | dict | list):
            _attach(child, [other.get(key) for other in others], freedom)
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
