"""Split the held-out gain over the multinomial logit into its three sources."""

from itertools import pairwise

import numpy as np

from ..stored.manifest import Record
from .candidates import LADDER
from .paired import Difference, paired

_HETEROGENEITY = ("none", "systematic", "random")


class Source(Record):
    gain: Difference
    share: float | None
    """Of the sum of the positive gains. Null where there is no clear gain to share."""
    by_order: list[float]
    """The gain when non-linearity is added first, second and last."""


class Decomposition(Record):
    total: Difference
    systematic: Source
    random: Source
    non_linear: Source
    order_weights: list[float]
    method: str = (
        "Each gain is in held-out panel log-likelihood, averaged over the three places at which non-linearity can "
        "be added. One source can imitate another, so an order counts for more the less its last steps add "
        "(Feldman's proportional marginal decomposition): a source that adds nothing once the others are in gets "
        "nothing. Intervals take these weights as given."
    )


def decompose(scores: dict[str, np.ndarray]) -> Decomposition:
    """`scores` has each ladder model's test log-likelihood, by cluster."""
    orders = [_steps(scores, place) for place in range(3)]
    total = paired(scores[LADDER["random", True]] - scores[LADDER["none", False]])
    floor = max(0.01 * abs(total.estimate), np.finfo(float).eps)
    tails = (np.cumsum([gain.sum() for gain in reversed(steps.values())])[:2] for steps in orders)
    weights = np.array([1 / tail.clip(min=floor).prod() for tail in tails])
    weights /= weights.sum()
    gains = {name: paired(weights @ [steps[name] for steps in orders]) for name in orders[0]}
    positive = sum(max(gain.estimate, 0) for gain in gains.values())
    sources = {
        name: Source(
            gain=gain,
            share=max(gain.estimate, 0) / positive if total.interval[0] > 0 else None,
            by_order=[steps[name].sum() for steps in orders],
        )
        for name, gain in gains.items()
    }
    return Decomposition.model_validate({"total": total, "order_weights": weights.tolist()} | sources)


def _steps(scores: dict[str, np.ndarray], place: int) -> dict[str, np.ndarray]:
    """What each source adds, in order, when non-linearity comes after `place` of the others."""
    path = [(level, False) for level in _HETEROGENEITY[: place + 1]] + [
        (level, True) for level in _HETEROGENEITY[place:]
    ]
    return {
        "non_linear" if before[0] == after[0] else after[0]: scores[LADDER[after]] - scores[LADDER[before]]
        for before, after in pairwise(path)
    }
