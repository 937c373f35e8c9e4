"""Split the held-out gain over the multinomial logit into its three sources."""

from itertools import pairwise

import numpy as np

from ..stored.manifest import Record
from .candidates import LADDER, Rung
from .paired import Difference, paired

_HETEROGENEITY = ("none", "systematic", "random")
_LEAST_GAIN_SHARE = 0.01  # In the weights, a gain counts as at least this share of the total.

Gains = dict[str, np.ndarray]  # Each source's gain by cluster, in the order in which they are added.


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


def decompose(log_likelihoods: dict[str, np.ndarray], copies: np.ndarray, level: float) -> Decomposition:
    """Share out the gain, given the test log-likelihood by cluster of each model on the ladder."""
    bottom = LADDER[Rung("none", non_linear=False)]
    top = LADDER[Rung("random", non_linear=True)]
    total = paired(log_likelihoods[top] - log_likelihoods[bottom], copies, level)

    orders = [_gains_in_order(log_likelihoods, place) for place in range(len(_HETEROGENEITY))]
    weights = _order_weights(orders, total.estimate)
    mean_gains = {source: paired(weights @ [gains[source] for gains in orders], copies, level) for source in orders[0]}

    lowest_total, _ = total.interval
    positive_total = sum(max(gain.estimate, 0) for gain in mean_gains.values())
    sources = {}
    for source, gain in mean_gains.items():
        share = max(gain.estimate, 0) / positive_total if lowest_total > 0 else None
        by_order = [gains[source].sum() for gains in orders]
        sources[source] = Source(gain=gain, share=share, by_order=by_order)
    return Decomposition(
        total=total,
        systematic=sources["systematic"],
        random=sources["random"],
        non_linear=sources["non_linear"],
        order_weights=weights.tolist(),
    )


def _gains_in_order(log_likelihoods: dict[str, np.ndarray], place: int) -> Gains:
    """Return what each source adds when non-linearity comes after `place` of the others."""
    linear_rungs = [Rung(level, non_linear=False) for level in _HETEROGENEITY[: place + 1]]
    non_linear_rungs = [Rung(level, non_linear=True) for level in _HETEROGENEITY[place:]]
    gains = {}
    for before, after in pairwise(linear_rungs + non_linear_rungs):
        source = "non_linear" if after.non_linear != before.non_linear else after.heterogeneity
        gains[source] = log_likelihoods[LADDER[after]] - log_likelihoods[LADDER[before]]
    return gains


def _order_weights(orders: list[Gains], total_gain: float) -> np.ndarray:
    """Return Feldman's weights, which are proportional to 1 / (gain of the last step x gain of the last two)."""
    least_gain = max(_LEAST_GAIN_SHARE * abs(total_gain), np.finfo(float).eps)
    weights = np.empty(len(orders))
    for place, gains in enumerate(orders):
        _, second, last = (gain.sum() for gain in gains.values())
        weights[place] = 1 / (max(last, least_gain) * max(last + second, least_gain))
    return weights / weights.sum()
