"""What a step between two states is worth by the logsum (Small and Rosen, 1981).

    change = (logsum after - logsum before) / (-dV/dcost)        for each task and draw

Where dV/dcost differs between alternatives, the change in the logsum is first split among those whose utility
moved, and each part is divided by its own alternative's slope. A slope is the mean of those at the two ends, so a
step must be short if they differ.
"""

from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.slopes import per_draw
from .logsum_split import StateByDraw, logsum_parts
from .money import CostSlope

UNMOVED = 1e-11  # A smaller change in utility is rounding.
_SAME_SLOPE = 1e-6  # Slopes this close, relative to their size, are one slope.

_OUTPUTS = ("probabilities", "logsums_by_draw", "factors", "log_weights")
_OUTPUTS_TO_SPLIT = ("probabilities_by_draw", "base", "loadings")

Outputs = dict[str, np.ndarray]  # By their names in the graph.


class Value(NamedTuple):
    """A change in money, and the least negative dV/dcost that went into it."""

    change: np.ndarray  # [N,R]
    cost_slope: np.ndarray  # [N,R]


def run_state(engine: Engine, choices: Choices, tasks: np.ndarray, more: tuple[str, ...] = ()) -> Outputs:
    names = _OUTPUTS + more
    outputs = dict(zip(names, engine.run(names, choices, tasks), strict=True))
    engine.check_finite(choices, tasks, outputs["probabilities"])
    return outputs


class Leg:
    slopes: np.ndarray  # dV/dcost, [N,J,F+1]; J is 1 where, in every task, all alternatives with a cost share it
    has_one_slope: bool  # Whether they do, and it is the same at both ends.
    drift: float  # How much the slopes differ between the ends, as a share of their size.

    def __init__(self, engine: Engine, before: Choices, after: Choices, cost: CostSlope) -> None:
        self._engine = engine
        self._before = before
        self._after = after

        slopes_after = cost.of(engine, after).slopes(engine)
        slopes_before = _widened(cost.of(engine, before).slopes(engine), slopes_after.shape[1], fill=0.0)
        at_ends = np.stack([slopes_before, slopes_after])
        by_alternative = _mean_of_known(at_ends, axis=0)
        common = _mean_of_known(by_alternative, axis=1)[:, None]  # [N,1,F+1]
        self.slopes = common if _are_all(by_alternative, common) else by_alternative
        self.has_one_slope = _are_all(at_ends, common)
        gaps = 2 * np.abs(_mean_of_known(slopes_after[None], axis=0) - by_alternative).sum()
        self.drift = float(gaps / max(np.abs(by_alternative).sum(), np.finfo(float).tiny))

    def value(self, tasks: np.ndarray) -> Value:
        must_split = self.slopes.shape[1] > 1
        more = _OUTPUTS_TO_SPLIT if must_split else ()
        before = run_state(self._engine, self._before, tasks, more)
        after = run_state(self._engine, self._after, tasks, more)
        if not must_split:
            return self.value_of_whole(tasks, before, after)

        return _value_of_parts(
            logsum_change=after["logsums_by_draw"] - before["logsums_by_draw"],
            before=self._by_draw(before, self._before.available[tasks]),
            after=self._by_draw(after, self._after.available[tasks]),
            cost_slopes=per_draw(self.slopes[tasks], after["factors"]),
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def value_of_whole(self, tasks: np.ndarray, before: Outputs, after: Outputs) -> Value:
        """Divide the whole change in the logsum by the slope that all alternatives share."""
        cost_slope = per_draw(self.slopes[tasks], after["factors"])[:, 0]
        return Value((after["logsums_by_draw"] - before["logsums_by_draw"]) / -cost_slope, cost_slope)

    def _by_draw(self, outputs: Outputs, available: np.ndarray) -> StateByDraw:
        """Lay a state out on the scenario's slots. In the base, a new alternative is unavailable."""
        slots = self._after.available.shape[1]
        utilities = outputs["base"][..., None] + outputs["loadings"] @ outputs["factors"]
        utilities = np.where(available[..., None], utilities, -np.inf)
        return StateByDraw(
            probabilities=_widened(outputs["probabilities_by_draw"], slots, fill=0.0),
            utilities=_widened(utilities, slots, fill=-np.inf),
        )


def _are_all(slopes: np.ndarray, common: np.ndarray) -> bool:
    """Say whether each of the slopes [...,N,J,F+1] is its task's common one [N,1,F+1], or 0."""
    tolerance = _SAME_SLOPE * np.abs(common).max(axis=-1, keepdims=True)
    is_common = (np.abs(slopes - common) <= tolerance).all(axis=-1)
    return bool((is_common | ~slopes.any(axis=-1)).all())


def _value_of_parts(
    logsum_change: np.ndarray, before: StateByDraw, after: StateByDraw, cost_slopes: np.ndarray
) -> Value:
    """Divide each alternative's part of the change by its own dV/dcost [N,J,R].

    An alternative with no cost takes the others' mean slope, weighted by probability.
    """
    has_cost = cost_slopes != 0
    weights = (before.probabilities + after.probabilities + np.finfo(float).eps) * has_cost
    mean_slope = (weights * cost_slopes).sum(axis=1) / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
    cost_slopes = np.where(has_cost, cost_slopes, mean_slope[:, None])

    parts = logsum_parts(logsum_change, before, after)
    has_moved = np.abs(parts) > UNMOVED
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.where(has_moved, parts / -cost_slopes, 0.0).sum(axis=1)
    least_negative = np.where(has_moved, cost_slopes, -np.inf).max(axis=1)
    return Value(change, np.where(has_moved.any(axis=1), least_negative, mean_slope))


def _mean_of_known(slopes: np.ndarray, axis: int) -> np.ndarray:
    """Average the slopes that are finite and not 0. Where there are none, the mean is 0."""
    is_known = np.isfinite(slopes).all(axis=-1, keepdims=True) & slopes.any(axis=-1, keepdims=True)
    return np.where(is_known, slopes, 0.0).sum(axis=axis) / np.maximum(is_known.sum(axis=axis), 1)


def _widened(values: np.ndarray, slots: int, fill: float) -> np.ndarray:
    """Pad the second of three axes to this many slots."""
    missing = slots - values.shape[1]
    if not missing:
        return values
    return np.pad(values, [(0, 0), (0, missing), (0, 0)], constant_values=fill)
