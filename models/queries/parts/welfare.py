"""What a scenario is worth to the people who face it: the change in the logsum, in money (Small and Rosen, 1981).

    change = (logsum after - logsum before) / (-dV/dcost)        for each task and draw

Where dV/dcost differs between alternatives, the change in the logsum is first split among those whose utility
moved, and each part is divided by its own alternative's slope. Where the slope moves with the
scenario, it is the mean of the slopes before and after.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from ...data.choices import Choices
from ...serving.engine import Engine, joined
from ...serving.slopes import per_draw
from ...summaries.distribution import Ranked, Spread
from ...summaries.intervals import Estimates
from .money import CostSlope, why_undefined

_UNMOVED = 1e-11  # in utility; a smaller change is rounding
_SAME_SLOPE = 1e-6  # relative


class Welfare(Estimates):
    """In the unit of cost. A gain is positive."""

    estimated: ClassVar = ("total", "mean", "gains", "losses", "share_defined", "undefined")

    total: float | None
    """Over the weight for which money has a value."""
    mean: float | None
    """Per unit of that weight."""
    gains: float | None
    losses: float | None
    """With `gains`, it makes up the total."""
    share_defined: float
    weight_left_out: float
    undefined: dict[str, float]
    """The share of the weight that is left out, by reason."""
    by_task: Spread
    """How a task's expected change differs between tasks."""
    note: str | None = None


class Outcomes(Estimates):
    """Shares of the whole weight, by the sign of the change in the logsum. Nobody is left out."""

    estimated: ClassVar = ("share_gaining", "share_losing")

    share_gaining: float
    share_losing: float
    share_unchanged: float


class Effects(NamedTuple):
    """Each is a mean over a task's draws."""

    gaining: np.ndarray
    losing: np.ndarray
    money: dict[str, np.ndarray]  # `gains`, `losses`, `defined` and each reason for not; empty with no cost

    def outcomes(self, weight: np.ndarray, tasks: np.ndarray) -> Outcomes:
        gaining, losing = (np.average(part[tasks], weights=weight[tasks]) for part in (self.gaining, self.losing))
        return Outcomes(share_gaining=gaining, share_losing=losing, share_unchanged=max(1 - gaining - losing, 0))

    def welfare(self, weight: np.ndarray, tasks: np.ndarray, mean_exists: bool) -> Welfare:
        weight, money = weight[tasks], {name: values[tasks] for name, values in self.money.items()}
        sums = {name: float((weight * values).sum()) for name, values in money.items()}
        gains, losses, defined = (sums.pop(name) for name in ("gains", "losses", "defined"))
        whole, note = defined + sum(sums.values()), None
        if not mean_exists:
            note = "With a threshold of 0 no mean or total exists, since dV/dcost comes arbitrarily near 0."
        elif not defined:
            note = "Money has a value for nobody here; see 'undefined'."
        with np.errstate(invalid="ignore"):
            each = Ranked((money["gains"] + money["losses"]) / money["defined"]).weighted(weight * money["defined"])
        return Welfare(
            total=None if note else gains + losses,
            mean=None if note else (gains + losses) / defined,
            gains=None if note else gains,
            losses=None if note else losses,
            share_defined=defined / whole,
            weight_left_out=sum(sums.values()),
            undefined={reason: part / whole for reason, part in sums.items()},
            by_task=Spread(note=note) if note else each.spread(""),
            note=note,
        )


def compare_states(
    engine: Engine, states: tuple[Choices, Choices], costs: list[CostSlope]
) -> tuple[np.ndarray, np.ndarray, Effects]:
    """Both states' probabilities, and the effects of going from the first to the second on the same draws."""
    slopes = _cost_slopes(engine, costs) if costs else None
    by_alternative = slopes is not None and slopes.shape[1] > 1
    outputs = (
        "probabilities",
        "logsums_by_draw",
        *["probabilities_by_draw", "base", "loadings", "factors"] * by_alternative,
    )
    names: list[str] = []

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        before = engine.run(outputs, states[0], tasks)
        *after, factors, log_weights = engine.run((*outputs, "factors", "log_weights"), states[1], tasks)
        for state, found in zip(states, (before, after), strict=True):
            engine.check_finite(state, tasks, found[0])
        change, money = after[1] - before[1], {}
        if slopes is not None:
            cost = per_draw(slopes[tasks], factors)
            if by_alternative:
                rises = _utility_rises(states, tasks, before[3:], after[3:])
                value, cost = _split(change, before[2], after[2], rises, cost)
            else:
                value, cost = _whole(change, cost[:, 0])
            defined = cost < -costs[0].threshold
            value = np.where(defined, value, 0.0)
            money = {"gains": np.maximum(value, 0), "losses": np.minimum(value, 0), "defined": defined}
            money |= why_undefined(cost, costs[0].threshold, np.isfinite(cost))
            names[:] = money
        by_draw = [change > _UNMOVED, change < -_UNMOVED, *money.values()]
        if engine.capabilities.equal_weights:
            return [before[0], after[0], *(values.mean(axis=1) for values in by_draw)]
        weights = np.exp(log_weights)
        return [before[0], after[0], *(np.einsum("nr,nr->n", values, weights) for values in by_draw)]

    size = 2 * engine.elements(states[1].available.shape[1])
    before, after, gaining, losing, *money = joined(work, np.arange(len(states[0])), size)
    return before, after, Effects(gaining, losing, dict(zip(names, money, strict=True)))


def _cost_slopes(engine: Engine, costs: list[CostSlope]) -> np.ndarray:
    """[N,J,F+1], and 0 where cost does not enter. J is 1 where each task's alternatives all have one slope."""
    before, after = (cost.slopes(engine) for cost in costs)
    slopes = _mean_of_known(np.stack([_widened(before, after.shape[1]), after]), axis=0)
    common = _mean_of_known(slopes, axis=1)[:, None]
    tolerance = _SAME_SLOPE * np.abs(common).max(axis=2, keepdims=True)
    return common if ((np.abs(slopes - common) <= tolerance).all(axis=2) | ~slopes.any(axis=2)).all() else slopes


def _mean_of_known(slopes: np.ndarray, axis: int) -> np.ndarray:
    known = np.isfinite(slopes).all(axis=-1, keepdims=True) & slopes.any(axis=-1, keepdims=True)
    return np.where(known, slopes, 0.0).sum(axis=axis) / np.maximum(known.sum(axis=axis), 1)


def _widened(values: np.ndarray, slots: int) -> np.ndarray:
    return np.pad(values, [(0, 0), (0, slots - values.shape[1]), (0, 0)])


def _whole(change: np.ndarray, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return change / -cost, cost


def _utility_rises(
    states: tuple[Choices, Choices], tasks: np.ndarray, before: list[np.ndarray], after: list[np.ndarray]
) -> np.ndarray:
    """Return each utility's change [N,J,R]. It is infinite for an alternative that opens or closes."""
    slots = states[1].available.shape[1]
    utilities = []
    for state, (base, loadings, factors) in zip(states, (before, after), strict=True):
        own = np.where(state.available[tasks, :, None], base[..., None] + loadings @ factors, -np.inf)
        utilities.append(np.pad(own, [(0, 0), (0, slots - own.shape[1]), (0, 0)], constant_values=-np.inf))
    with np.errstate(invalid="ignore"):
        return np.where(utilities[0] == utilities[1], 0.0, utilities[1] - utilities[0])


def _parts(change: np.ndarray, before: np.ndarray, after: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Split the change in the logsum [N,R] among the alternatives whose utility moved, as [N,J,R].

    A part is the integral of P_j dV_j along the path that is straight in exp(V). The formula is exact for a logit,
    and right to first order for any link. What it misses is shared out by size, so the parts always add up.
    """
    change = change[:, None]
    distance = -np.expm1(-np.abs(rises))
    gains = after * distance / scipy.special.exprel(-change)
    losses = before * distance / scipy.special.exprel(change)
    parts = np.where(rises > 0, gains, -losses)
    sizes = np.abs(parts)
    missed = change - parts.sum(axis=1, keepdims=True)
    return parts + missed * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _split(
    change: np.ndarray, before: np.ndarray, after: np.ndarray, rises: np.ndarray, cost: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The change in money, and the least negative slope that it was divided by. Both are [N,R].

    An alternative with no cost takes the others' mean slope, weighted by probability.
    """
    before, priced = _widened(before, after.shape[1]), cost != 0
    parts = _parts(change, before, after, rises)
    weights = (before + after + np.finfo(float).eps) * priced
    usual = (weights * cost).sum(axis=1) / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
    cost, moved = np.where(priced, cost, usual[:, None]), np.abs(parts) > _UNMOVED
    with np.errstate(divide="ignore", invalid="ignore"):
        value = np.where(moved, parts / -cost, 0.0).sum(axis=1)
    return value, np.where(moved.any(axis=1), np.where(moved, cost, -np.inf).max(axis=1), usual)
