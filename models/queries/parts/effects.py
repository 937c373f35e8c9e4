"""What a scenario is worth in each task: the change in the logsum, in money (Small and Rosen, 1981).

    change = (logsum after - logsum before) / (-dV/dcost)        for each task and draw

Where dV/dcost differs between alternatives, the change in the logsum is first split among those whose utility
moved, and each part is divided by its own alternative's slope. Where the slope moves with the scenario, it is the
mean of the slopes before and after.
"""

from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine, in_chunks
from ...serving.slopes import per_draw
from .logsum_split import StateByDraw, logsum_parts
from .money import CostSlope, why_undefined

_UNMOVED = 1e-11  # A smaller change in utility is rounding.
_SAME_SLOPE = 1e-6  # Slopes this close, relative to their size, are one slope.

_OUTPUTS = ("probabilities", "logsums_by_draw", "factors")
_OUTPUTS_TO_SPLIT = ("probabilities_by_draw", "base", "loadings")

_Outputs = dict[str, np.ndarray]  # By their names in the graph.


class Costs(NamedTuple):
    """dV/dcost in each of the two states."""

    before: CostSlope
    after: CostSlope


class MoneyEffects(NamedTuple):
    """Each array [N] is a mean over a task's draws. A draw at which money has no value gains and loses 0."""

    gains: np.ndarray
    losses: np.ndarray
    share_defined: np.ndarray
    shares_undefined: dict[str, np.ndarray]  # By the reason why money has no value.


class Effects(NamedTuple):
    probabilities_before: np.ndarray  # [N,J]
    probabilities_after: np.ndarray  # [N,J], with the slots of new alternatives
    share_gaining: np.ndarray  # [N], of each task's draws
    share_losing: np.ndarray  # [N]
    money: MoneyEffects | None  # None where the model has no cost.


def compare_states(engine: Engine, before: Choices, after: Choices, costs: Costs | None) -> Effects:
    """Find the effects on each task of going from one state to the other, on the same draws."""
    comparison = _Comparison(engine, before, after, costs)
    elements_each = 2 * engine.elements(after.available.shape[1])
    chunks = list(in_chunks(comparison.effects, np.arange(len(before)), elements_each))
    return Effects(
        probabilities_before=np.concatenate([chunk.probabilities_before for chunk in chunks]),
        probabilities_after=np.concatenate([chunk.probabilities_after for chunk in chunks]),
        share_gaining=np.concatenate([chunk.share_gaining for chunk in chunks]),
        share_losing=np.concatenate([chunk.share_losing for chunk in chunks]),
        money=_joined_money([chunk.money for chunk in chunks if chunk.money is not None]),
    )


def _joined_money(chunks: list[MoneyEffects]) -> MoneyEffects | None:
    if not chunks:
        return None
    return MoneyEffects(
        gains=np.concatenate([chunk.gains for chunk in chunks]),
        losses=np.concatenate([chunk.losses for chunk in chunks]),
        share_defined=np.concatenate([chunk.share_defined for chunk in chunks]),
        shares_undefined={
            reason: np.concatenate([chunk.shares_undefined[reason] for chunk in chunks])
            for reason in chunks[0].shares_undefined
        },
    )


class _Comparison:
    """Two states of one population, which are compared a chunk of tasks at a time."""

    def __init__(self, engine: Engine, before: Choices, after: Choices, costs: Costs | None) -> None:
        self._engine = engine
        self._before = before
        self._after = after
        self._cost_slopes = None if costs is None else _mean_cost_slopes(engine, costs)
        self._threshold = 0.0 if costs is None else costs.before.threshold
        # The logsum's change must be split among the alternatives if their cost slopes differ.
        self._must_split = self._cost_slopes is not None and self._cost_slopes.shape[1] > 1

    def effects(self, tasks: np.ndarray) -> Effects:
        names = _OUTPUTS + _OUTPUTS_TO_SPLIT if self._must_split else _OUTPUTS
        before = self._run(names, self._before, tasks)
        after = self._run((*names, "log_weights"), self._after, tasks)
        draw_weights = None if self._engine.capabilities.equal_weights else np.exp(after["log_weights"])
        logsum_change = after["logsums_by_draw"] - before["logsums_by_draw"]  # [N,R]

        money = None
        if self._cost_slopes is not None:
            cost_slopes = per_draw(self._cost_slopes[tasks], after["factors"])  # [N,J,R], or [N,1,R]
            if self._must_split:
                state_before = self._by_draw(before, self._before.available[tasks])
                state_after = self._by_draw(after, self._after.available[tasks])
                value = _value_of_parts(logsum_change, state_before, state_after, cost_slopes)
            else:
                value = _value_of_whole(logsum_change, cost_slopes[:, 0])
            money = _money_effects(value, self._threshold, draw_weights)

        return Effects(
            probabilities_before=before["probabilities"],
            probabilities_after=after["probabilities"],
            share_gaining=_mean_over_draws(logsum_change > _UNMOVED, draw_weights),
            share_losing=_mean_over_draws(logsum_change < -_UNMOVED, draw_weights),
            money=money,
        )

    def _run(self, names: tuple[str, ...], choices: Choices, tasks: np.ndarray) -> _Outputs:
        outputs = dict(zip(names, self._engine.run(names, choices, tasks), strict=True))
        self._engine.check_finite(choices, tasks, outputs["probabilities"])
        return outputs

    def _by_draw(self, outputs: _Outputs, available: np.ndarray) -> StateByDraw:
        """Lay a state out on the scenario's slots. In the base, a new alternative is unavailable."""
        slots = self._after.available.shape[1]
        utilities = outputs["base"][..., None] + outputs["loadings"] @ outputs["factors"]
        utilities = np.where(available[..., None], utilities, -np.inf)
        return StateByDraw(
            probabilities=_widened(outputs["probabilities_by_draw"], slots, fill=0.0),
            utilities=_widened(utilities, slots, fill=-np.inf),
        )


class _Value(NamedTuple):
    """A change in money, and the least negative dV/dcost that went into it."""

    change: np.ndarray  # [N,R]
    cost_slope: np.ndarray  # [N,R]


def _value_of_whole(logsum_change: np.ndarray, cost_slope: np.ndarray) -> _Value:
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Value(logsum_change / -cost_slope, cost_slope)


def _value_of_parts(
    logsum_change: np.ndarray, before: StateByDraw, after: StateByDraw, cost_slopes: np.ndarray
) -> _Value:
    """Divide each alternative's part of the change by its own dV/dcost [N,J,R].

    An alternative with no cost takes the others' mean slope, weighted by probability.
    """
    has_cost = cost_slopes != 0
    weights = (before.probabilities + after.probabilities + np.finfo(float).eps) * has_cost
    mean_slope = (weights * cost_slopes).sum(axis=1) / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
    cost_slopes = np.where(has_cost, cost_slopes, mean_slope[:, None])

    parts = logsum_parts(logsum_change, before, after)
    has_moved = np.abs(parts) > _UNMOVED
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.where(has_moved, parts / -cost_slopes, 0.0).sum(axis=1)
    least_negative = np.where(has_moved, cost_slopes, -np.inf).max(axis=1)
    return _Value(change, np.where(has_moved.any(axis=1), least_negative, mean_slope))


def _money_effects(value: _Value, threshold: float, draw_weights: np.ndarray | None) -> MoneyEffects:
    """Average over the draws. Money has a value only at those whose dV/dcost is below minus the threshold."""
    is_defined = value.cost_slope < -threshold
    change = np.where(is_defined, value.change, 0.0)
    undefined = why_undefined(value.cost_slope, threshold, has_derivative=np.isfinite(value.cost_slope))
    return MoneyEffects(
        gains=_mean_over_draws(np.maximum(change, 0), draw_weights),
        losses=_mean_over_draws(np.minimum(change, 0), draw_weights),
        share_defined=_mean_over_draws(is_defined, draw_weights),
        shares_undefined={reason: _mean_over_draws(holds, draw_weights) for reason, holds in undefined.items()},
    )


def _mean_over_draws(values: np.ndarray, draw_weights: np.ndarray | None) -> np.ndarray:
    """Average [N,R] to [N]. With no weights, the draws weigh the same."""
    if draw_weights is None:
        return values.mean(axis=1)
    return np.einsum("nr,nr->n", values, draw_weights)


def _mean_cost_slopes(engine: Engine, costs: Costs) -> np.ndarray:
    """Return dV/dcost [N,J,F+1] as a mean over the two states, and 0 where cost does not enter.

    J is 1 where, in every task, the alternatives with a cost all have one slope.
    """
    before = costs.before.slopes(engine)
    after = costs.after.slopes(engine)
    slopes = _mean_of_known(np.stack([_widened(before, after.shape[1], fill=0.0), after]), axis=0)

    common = _mean_of_known(slopes, axis=1)[:, None]  # [N,1,F+1]
    tolerance = _SAME_SLOPE * np.abs(common).max(axis=2, keepdims=True)
    is_common = (np.abs(slopes - common) <= tolerance).all(axis=2)
    has_no_cost = ~slopes.any(axis=2)
    return common if (is_common | has_no_cost).all() else slopes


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
