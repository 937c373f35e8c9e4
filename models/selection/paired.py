"""The difference between two models' log-likelihoods on the same people."""

import numpy as np
import scipy

from ..stored.manifest import Record
from ..summaries.intervals import LEVEL


class Difference(Record):
    estimate: float
    interval: tuple[float, float]
    """90%, from how the difference varies between the test people or clusters."""


def paired(by_cluster: np.ndarray) -> Difference:
    count, total = len(by_cluster), float(by_cluster.sum())
    reach = scipy.special.stdtrit(count - 1, (1 + LEVEL) / 2) * by_cluster.std(ddof=1) * np.sqrt(count)
    return Difference(estimate=total, interval=(total - reach, total + reach))
