"""A weighted distribution that is built piece by piece, in bounded memory."""

import numpy as np

from ..manifest import Record

LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_MOST_KEPT = 2**19
_DROPPED_BITS = 12  # of a float32: values within 0.05% of each other share a bin


class Spread(Record):
    """How a quantity differs across the population. This is not the uncertainty of an estimate."""

    mean: float | None = None
    sd: float | None = None
    median: float | None = None
    quantiles: dict[str, float] | None = None
    share_positive: float | None = None
    note: str | None = None
    """Why a figure is null."""


class Distribution:
    """Exact up to half a million values. Past that, near neighbours merge into their weighted mean."""

    def __init__(self) -> None:
        self._values: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._unmerged = 0
        self.weight = 0.0

    def add(self, values: np.ndarray, weights: np.ndarray) -> None:
        counted = weights > 0
        self._values.append(values[counted])
        self._weights.append(weights[counted])
        self._unmerged += len(self._values[-1])
        self.weight += float(self._weights[-1].sum())
        if self._unmerged > _MOST_KEPT:
            self._merge()

    def _merge(self) -> None:
        values, weights = np.concatenate(self._values), np.concatenate(self._weights)
        with np.errstate(over="ignore"):
            bins = (values.astype(np.float32).view(np.uint32) >> _DROPPED_BITS).astype(np.intp)
        mass, moment = np.bincount(bins, weights), np.bincount(bins, weights * values)
        filled = np.flatnonzero(mass)
        self._values, self._weights, self._unmerged = [moment[filled] / mass[filled]], [mass[filled]], 0

    def spread(self, if_empty: str) -> Spread:
        if not self.weight:
            return Spread(note=if_empty)
        if self._unmerged < sum(map(len, self._values)):
            self._merge()
        values, weights = np.concatenate(self._values), np.concatenate(self._weights) / self.weight
        mean = values[0] + weights @ (values - values[0])  # exact where all values agree
        quantiles = dict(zip(map(str, LEVELS), weighted_quantiles(values, weights, np.array(LEVELS)), strict=True))
        return Spread(
            mean=mean,
            sd=np.sqrt(weights @ (values - mean) ** 2),
            median=quantiles["0.5"],
            quantiles=quantiles,
            share_positive=weights[values > 0].sum() / weights.sum(),
        )


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The value at which the weight passes each level; halfway between two where it falls exactly between them."""
    order = np.argsort(values)
    passed = np.cumsum(weights[order])
    below, above = (np.searchsorted(passed, passed[-1] * (levels + slack)) for slack in (-1e-10, 1e-10))
    return (values[order[below]] + values[order[above]]) / 2
