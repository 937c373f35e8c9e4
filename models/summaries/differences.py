"""How a coefficient's distribution differs between the segments of a population."""

from typing import ClassVar

import numpy as np

from .distribution import Distribution
from .intervals import SHARE, Estimates

_BINS = 100
_EMPTY_BIN_MASS = 1e-5  # A bin in which a segment has no draw gets this much, so that the divergence is finite.
_MOST_COMPARED = 50


class Differences(Estimates):
    estimated: ClassVar = {"share_between": SHARE}

    variance_between: float
    """Of the segments' means: systematic heterogeneity."""
    variance_within: float
    """The mean variance inside a segment: random heterogeneity, and any characteristic that `by` leaves out."""
    share_between: float | None
    """Null where the coefficient does not vary."""
    kl_divergence: list[list[float]] | None
    """[i][j] is KL(segment i || segment j), on 100 bins. Null for over 50 segments, or where it does not vary."""


def differences(everybody: Distribution, segments: list[Distribution]) -> Differences | None:
    """Split the variance between and within segments. Return None unless the coefficient applies in them all."""
    totals = [segment.total for segment in segments]
    if not all(totals):
        return None
    shares = np.array(totals) / sum(totals)
    means = np.array([segment.mean for segment in segments])
    within = shares @ [segment.sd**2 for segment in segments]
    between = shares @ (means - shares @ means) ** 2

    varies = everybody.body() is not None
    is_compared = varies and len(segments) <= _MOST_COMPARED
    return Differences(
        variance_between=float(between),
        variance_within=float(within),
        share_between=float(between / (between + within)) if varies else None,
        kl_divergence=_kl_divergences(everybody, segments).tolist() if is_compared else None,
    )


def _kl_divergences(everybody: Distribution, segments: list[Distribution]) -> np.ndarray:
    """Return the Kullback-Leibler divergence of each pair of segments, on bins that cut everybody into equal parts."""
    edges = np.unique(everybody.quantiles(np.arange(1, _BINS) / _BINS))
    masses = np.array([np.diff([0, *segment.share_up_to(edges), 1]) for segment in segments])  # [segments,bins]
    masses = masses.clip(min=_EMPTY_BIN_MASS)
    masses /= masses.sum(axis=1, keepdims=True)
    return (masses[:, None] * np.log(masses[:, None] / masses)).sum(axis=2)
