"""What a scenario does in each task: how demand moves, who gains and loses by the logsum, and how much in money."""

from typing import Any, NamedTuple

import numpy as np

from ...serving.engine import Engine, in_chunks
from .cost_evidence import CostEvidence
from .legs import UNMOVED, Outputs, Value, run_state
from .money import CostSlope, why_undefined
from .path import Path
from .states import States
from .valuation import Valuation


class Pricing(NamedTuple):
    """How a scenario is turned into money. It is the same for every replicate."""

    cost: CostSlope
    path: Path
    evidence: CostEvidence

    @property
    def mean_exists(self) -> bool:
        return self.cost.mean_exists or self.path.moves_only_prices


class MoneyEffects(NamedTuple):
    """Each array [N] is a mean over a task's draws. A draw at which money has no value counts as 0."""

    gains: np.ndarray
    losses: np.ndarray
    revenue_change: np.ndarray
    cost_slope: np.ndarray  # Over all the draws, and 0 where no change was divided by it.
    share_defined: np.ndarray
    shares_undefined: dict[str, np.ndarray]  # By the reason why money has no value.


class Effects(NamedTuple):
    probabilities_before: np.ndarray  # [N,J]
    probabilities_after: np.ndarray  # [N,J], with the slots of new alternatives
    share_gaining: np.ndarray  # [N], of each task's draws
    share_losing: np.ndarray  # [N]
    money: MoneyEffects | None  # None where the model has no cost.


def compare_states(engine: Engine, states: States, pricing: Pricing | None) -> Effects:
    """Find the effects on each task of going from one state to the other, on the same draws."""
    comparison = _Comparison(engine, states, pricing)
    after = states.scenario.choices
    elements_each = 2 * engine.elements(after.available.shape[1])
    chunks = list(in_chunks(comparison.effects, np.arange(len(after)), elements_each))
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
        revenue_change=np.concatenate([chunk.revenue_change for chunk in chunks]),
        cost_slope=np.concatenate([chunk.cost_slope for chunk in chunks]),
        share_defined=np.concatenate([chunk.share_defined for chunk in chunks]),
        shares_undefined={
            reason: np.concatenate([chunk.shares_undefined[reason] for chunk in chunks])
            for reason in chunks[0].shares_undefined
        },
    )


class _Comparison:
    """Two states of one population, which are compared a chunk of tasks at a time."""

    def __init__(self, engine: Engine, states: States, pricing: Pricing | None) -> None:
        self._engine = engine
        self._states = states
        self._valuation = None if pricing is None else Valuation(engine, pricing.path, pricing.cost)
        self._threshold = 0.0 if pricing is None else pricing.cost.threshold
        classes = engine.classes_of(engine.prediction_noise())
        self._is_apart = np.False_ if pricing is None else pricing.evidence.is_apart(classes)
        self._has_revenue = pricing is not None and (states.base.revenue.any() or states.scenario.revenue.any())

    def effects(self, tasks: np.ndarray) -> Effects:
        more = ("probabilities_by_draw",) if self._has_revenue else ()
        before = run_state(self._engine, self._states.base.choices, tasks, more)
        after = run_state(self._engine, self._states.scenario.choices, tasks, more)
        draw_weights = None if self._engine.capabilities.equal_weights else np.exp(after["log_weights"])
        logsum_change = after["logsums_by_draw"] - before["logsums_by_draw"]  # [N,R]

        money = None
        if self._valuation is not None:
            value = self._valuation.value(tasks, before, after)
            revenue_change = self._revenue_change(tasks, before, after)
            money = _money_effects(value, revenue_change, self._threshold, self._is_apart, draw_weights)
        return Effects(
            probabilities_before=before["probabilities"],
            probabilities_after=after["probabilities"],
            share_gaining=_mean_over_draws(logsum_change > UNMOVED, draw_weights),
            share_losing=_mean_over_draws(logsum_change < -UNMOVED, draw_weights),
            money=money,
        )

    def _revenue_change(self, tasks: np.ndarray, before: Outputs, after: Outputs) -> np.ndarray:
        """Return the change at each draw [N,R], or 0 [N,1] where the scenario names no revenue."""
        if not self._has_revenue:
            return np.zeros((len(tasks), 1))
        old = self._states.base.revenue[tasks, None] @ before["probabilities_by_draw"]
        new = self._states.scenario.revenue[tasks, None] @ after["probabilities_by_draw"]
        return (new - old)[:, 0]


def _money_effects(
    value: Value, revenue_change: np.ndarray, threshold: float, is_apart: Any, draw_weights: np.ndarray | None
) -> MoneyEffects:
    """Average over the draws. Money has a value only at those whose dV/dcost is below minus the threshold."""
    is_defined = (value.cost_slope < -threshold) & ~is_apart
    change = np.where(is_defined, value.change, 0.0)
    undefined = why_undefined(value.cost_slope, threshold, has_derivative=value.cost_slope < np.inf, is_apart=is_apart)
    return MoneyEffects(
        gains=_mean_over_draws(np.maximum(change, 0), draw_weights),
        losses=_mean_over_draws(np.minimum(change, 0), draw_weights),
        revenue_change=_mean_over_draws(is_defined * revenue_change, draw_weights),
        cost_slope=_mean_over_draws(np.nan_to_num(value.cost_slope, posinf=0, neginf=0) * ~is_apart, draw_weights),
        share_defined=_mean_over_draws(is_defined, draw_weights),
        shares_undefined={reason: _mean_over_draws(holds, draw_weights) for reason, holds in undefined.items()},
    )


def _mean_over_draws(values: np.ndarray, draw_weights: np.ndarray | None) -> np.ndarray:
    """Average [N,R] to [N]. With no weights, the draws weigh the same."""
    if draw_weights is None:
        return values.mean(axis=1)
    return np.einsum("nr,nr->n", values, draw_weights)
