"""What a scenario is worth to a group of tasks, and who gains and loses. `effects.py` finds each task's part."""

from typing import ClassVar, Self

import numpy as np

from ...summaries.distribution import Ranked, Spread
from ...summaries.intervals import NON_NEGATIVE, NON_POSITIVE, SHARE, UNBOUNDED, Estimates
from .effects import Effects, MoneyEffects

_NO_MEAN = "With a threshold of 0 no mean or total exists, since dV/dcost comes arbitrarily near 0."
_NOBODY = "Money has a value for nobody here; see 'undefined'."


class Welfare(Estimates):
    """In the unit of cost. A gain is positive."""

    estimated: ClassVar = {
        "total": UNBOUNDED,
        "mean": UNBOUNDED,
        "gains": NON_NEGATIVE,
        "losses": NON_POSITIVE,
        "revenue_change": UNBOUNDED,
        "share_defined": SHARE,
        "undefined": SHARE,
    }
    ratios: ClassVar = {"total", "mean", "gains", "losses"}

    total: float | None
    """Over the weight for which money has a value."""
    mean: float | None
    """Per unit of that weight."""
    gains: float | None
    losses: float | None
    """With `gains`, it makes up the total."""
    revenue_change: float
    """Over that same weight, to set beside the total."""
    share_defined: float
    """It is 1 where only prices change."""
    weight_left_out: float
    undefined: dict[str, float]
    """The share of the weight that is left out, by reason."""
    cost_slope: float | None
    """The mean dV/dcost that changes were divided by. Null where none was."""
    by_task: Spread
    """How a task's expected change differs between tasks."""
    note: str | None = None

    @property
    def denominator(self) -> float | None:
        return self.cost_slope

    @classmethod
    def of(cls, money: MoneyEffects, weight: np.ndarray, tasks: np.ndarray, *, mean_exists: bool) -> Self:
        """Add up the effects in these tasks. `weight` [N] covers the whole population, as the effects do."""
        task_weights = weight[tasks]

        def weighted_sum(values: np.ndarray) -> float:
            return float((task_weights * values[tasks]).sum())

        defined = weighted_sum(money.share_defined)
        left_out = {reason: weighted_sum(shares) for reason, shares in money.shares_undefined.items()}
        weight_left_out = sum(left_out.values())
        whole = defined + weight_left_out
        coverage = {
            "revenue_change": weighted_sum(money.revenue_change),
            "cost_slope": weighted_sum(money.cost_slope) / whole or None,
            "share_defined": defined / whole,
            "weight_left_out": weight_left_out,
            "undefined": {reason: part / whole for reason, part in left_out.items()},
        }
        if not mean_exists or not defined:
            note = _NOBODY if mean_exists else _NO_MEAN
            return cls(total=None, mean=None, gains=None, losses=None, by_task=Spread(note=note), note=note, **coverage)

        gains = weighted_sum(money.gains)
        losses = weighted_sum(money.losses)
        with np.errstate(invalid="ignore"):
            expected_changes = (money.gains[tasks] + money.losses[tasks]) / money.share_defined[tasks]
        by_task = Ranked(expected_changes).weighted(task_weights * money.share_defined[tasks])
        return cls(
            total=gains + losses,
            mean=(gains + losses) / defined,
            gains=gains,
            losses=losses,
            by_task=by_task.spread(if_empty=""),
            **coverage,
        )


class Outcomes(Estimates):
    """Shares of the whole weight, by the sign of the change in the logsum. Nobody is left out."""

    estimated: ClassVar = {"share_gaining": SHARE, "share_losing": SHARE}

    share_gaining: float
    share_losing: float
    share_unchanged: float

    @classmethod
    def of(cls, effects: Effects, weight: np.ndarray, tasks: np.ndarray) -> Self:
        gaining = np.average(effects.share_gaining[tasks], weights=weight[tasks])
        losing = np.average(effects.share_losing[tasks], weights=weight[tasks])
        return cls(share_gaining=gaining, share_losing=losing, share_unchanged=max(1 - gaining - losing, 0))
