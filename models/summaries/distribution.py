"""The moments, quantiles and histogram of weighted values."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ..stored.manifest import Record
from .intervals import NON_NEGATIVE, SHARE, UNBOUNDED, Estimates

LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_BINS = 40
_BODY_LEVELS = (0.002, 0.25, 0.75, 0.998)  # The ends of the tails, and the quartiles.
_FENCE = 3  # A histogram reaches at most this many interquartile ranges beyond the quartiles.
_SAME_VALUE = 1e-7  # Values this close, relative to their size, are one value.
_SAME_LEVEL = 1e-10  # A cumulative weight this close to a level is at that level.


class Histogram(Record):
    edges: list[float]
    shares: list[float]
    below: float
    above: float


class Spread(Estimates):
    """How a quantity differs across the population. This is not the uncertainty of an estimate."""

    estimated: ClassVar = {
        "mean": UNBOUNDED,
        "sd": NON_NEGATIVE,
        "median": UNBOUNDED,
        "quantiles": UNBOUNDED,
        "share_positive": SHARE,
        "share_negative": SHARE,
    }

    mean: float | None = None
    sd: float | None = None
    median: float | None = None
    quantiles: dict[str, float] | None = None
    share_positive: float | None = None
    share_negative: float | None = None
    histogram: Histogram | None = None
    """Null where everybody has the same value."""
    note: str | None = None
    """Why a figure is null."""

    def judged_by(self, replicates: Sequence[Self]) -> Self:
        """Where everybody has one value, a share is 0 or 1, and is unknown unless that value's sign is known."""
        if self.histogram is not None or self.mean is None or self.intervals is None:
            return self
        low, high = self.intervals["mean"] or (-np.inf, np.inf)
        if not low < 0 < high:
            return self
        unknown = {"share_positive": [0.0, 1.0], "share_negative": [0.0, 1.0]}
        return self.model_copy(update={"intervals": self.intervals | unknown})


class Distribution:
    """Values in rising order, with weights that are scaled to sum to 1. `total` is their sum as they were given."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        if not weights.all():
            has_weight = weights > 0
            values = values[has_weight]
            weights = weights[has_weight]
        self.values = values
        self.total = float(weights.sum())
        self.weights = weights / self.total if self.total else weights
        self._cumulative = np.concatenate([[0], np.cumsum(self.weights)])  # Item i is the weight before value i.

    def average(self, values: np.ndarray) -> float:
        return float(np.einsum("v,v", self.weights, values))  # `@` would wake BLAS threads for a tiny job.

    @cached_property
    def mean(self) -> float:
        """The mean is measured from the lowest value, which makes it exact where all values agree."""
        lowest = self.values[0]
        return float(lowest + self.average(self.values - lowest))

    @cached_property
    def sd(self) -> float:
        return self.average((self.values - self.mean) ** 2) ** 0.5

    def quantiles(self, levels: np.ndarray | tuple[float, ...]) -> np.ndarray:
        """Return the value at which the weight passes each level, or the midpoint of two that it falls between."""
        below = np.searchsorted(self._cumulative, np.subtract(levels, _SAME_LEVEL)) - 1
        above = np.searchsorted(self._cumulative, np.add(levels, _SAME_LEVEL)) - 1
        return (self.values[below] + self.values[above]) / 2

    def share_up_to(self, points: np.ndarray | float) -> np.ndarray:
        """Return the share of the weight at or below each point."""
        return self._cumulative[np.searchsorted(self.values, points, side="right")]

    def top_total(self, share: float) -> float:
        """Return what the highest `share` of the weight adds to the mean."""
        level = 1 - share
        first = np.searchsorted(self._cumulative, level) - 1
        weights_above_level = np.diff(np.maximum(self._cumulative[first:], level))
        return float((weights_above_level * self.values[first:]).sum())

    def mean_difference(self) -> float:
        """Return the mean absolute difference between two people."""
        weight_below_less_above = self._cumulative[1:] + self._cumulative[:-1] - 1
        return 2 * self.average(self.values * weight_below_less_above)

    def body(self) -> tuple[float, float] | None:
        """Return the range that holds all but the tails, or None where there is just one value."""
        low, first_quartile, third_quartile, high = self.quantiles(_BODY_LEVELS)
        rounding = _SAME_VALUE * max(abs(low), abs(high))
        interquartile = third_quartile - first_quartile
        if interquartile > rounding:
            low = max(low, first_quartile - _FENCE * interquartile)
            high = min(high, third_quartile + _FENCE * interquartile)
        if high - low > rounding:
            margin = (high - low) / _BINS
            return low - margin, high + margin
        return None

    def spread(self, if_empty: str) -> Spread:
        """Summarise the values. Where there is no weight, the summary is only the note `if_empty`."""
        if not self.total:
            return Spread(note=if_empty)
        quantiles = dict(zip(map(str, LEVELS), self.quantiles(LEVELS).tolist(), strict=True))
        whole = self._cumulative[-1]  # 1, but for rounding.
        below_zero = self._cumulative[np.searchsorted(self.values, 0.0)]
        return Spread(
            mean=self.mean,
            sd=self.sd,
            median=quantiles["0.5"],
            quantiles=quantiles,
            share_positive=float(1 - self.share_up_to(0.0) / whole),
            share_negative=float(below_zero / whole),
            histogram=self._histogram(),
        )

    def _histogram(self) -> Histogram | None:
        body = self.body()
        if body is None:
            return None
        edges = np.linspace(*body, _BINS + 1)
        up_to_edge = self.share_up_to(edges)
        return Histogram(
            edges=edges.tolist(),
            shares=np.diff(up_to_edge).tolist(),
            below=up_to_edge[0],
            above=self._cumulative[-1] - up_to_edge[-1],
        )


class Ranked:
    """Values sorted once, for several sets of weights. Those that are not finite are left out."""

    def __init__(self, values: np.ndarray) -> None:
        finite = np.flatnonzero(np.isfinite(values))
        self._order = finite[np.argsort(values[finite])]
        self._values = values[self._order]

    def weighted(self, weights: np.ndarray) -> Distribution:
        return Distribution(self._values, weights[self._order])
