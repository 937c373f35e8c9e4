"""Estimate the difference between two models' log-likelihoods on the same people."""

import numpy as np
import scipy

from ..stored.manifest import Record
from ..summaries.sums import squared_deviations


class Difference(Record):
    estimate: float
    interval: tuple[float, float]
    """From how the difference varies between the test people or clusters."""


def paired(by_cluster: np.ndarray, copies: np.ndarray, level: float) -> Difference:
    """Sum the clusters' differences in log-likelihood, with Student's t interval for a sum of independent terms.

    `copies` says how many clusters each stands for.
    """
    clusters = copies.sum()
    total = float(by_cluster.sum())
    t_quantile = scipy.special.stdtrit(clusters - 1, (1 + level) / 2)
    half_width = t_quantile * np.sqrt(squared_deviations(by_cluster, copies) * clusters / (clusters - 1))
    return Difference(estimate=total, interval=(total - half_width, total + half_width))
