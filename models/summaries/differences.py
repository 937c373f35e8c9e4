"""How a coefficient's distribution differs between the segments of a population."""

from typing import ClassVar

import numpy as np

from .distribution import Distribution
from .intervals import Estimates

_BINS = 100
_UNSEEN = 1e-5  # the mass given to a bin in which a segment has no draw
_MOST_COMPARED = 50


class Differences(Estimates):
    estimated: ClassVar = ("share_between",)

    variance_between: float
    """Of the segments' means: systematic heterogeneity."""
    variance_within: float
    """The mean variance inside a segment: random heterogeneity, and any characteristic that `by` leaves out."""
    share_between: float | None
    """Null where the coefficient does not vary."""
    kl_divergence: list[list[float]] | None
    """[i][j] is KL(segment i || segment j), on 100 bins. Null for over 50 segments, or where it does not vary."""


def differences(everybody: Distribution, segments: list[Distribution]) -> Differences | None:
    """None unless the coefficient applies in every segment."""
    if not all(segment.total for segment in segments):
        return None
    shares = np.array([segment.total for segment in segments]) / sum(segment.total for segment in segments)
    means = np.array([segment.mean for segment in segments])
    within = shares @ [segment.sd**2 for segment in segments]
    between, varies, divergence = shares @ (means - shares @ means) ** 2, everybody.body() is not None, None
    if varies and len(segments) <= _MOST_COMPARED:
        edges = np.unique(everybody.quantiles(np.arange(1, _BINS) / _BINS))
        masses = np.array([np.diff([0, *segment.share_up_to(edges), 1]) for segment in segments]).clip(min=_UNSEEN)
        masses /= masses.sum(axis=1, keepdims=True)
        divergence = (masses[:, None] * np.log(masses[:, None] / masses)).sum(axis=2).tolist()
    return Differences(
        variance_between=float(between),
        variance_within=float(within),
        share_between=float(between / (between + within)) if varies else None,
        kl_divergence=divergence,
    )
