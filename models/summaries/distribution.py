"""Summaries of weighted values."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from ..stored.manifest import Record
from .intervals import Estimates

LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_BINS = 40
_FENCE = 3  # a histogram reaches at most this many interquartile ranges beyond the quartiles
_ROUNDING = 1e-7  # values this close, relative to their size, are one value


class Histogram(Record):
    edges: list[float]
    shares: list[float]
    below: float
    above: float


class Spread(Estimates):
    """How a quantity differs across the population. This is not the uncertainty of an estimate."""

    estimated: ClassVar = ("mean", "sd", "median", "quantiles", "share_positive", "share_negative")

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


class Distribution:
    """Values in rising order, with weights that sum to 1."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        if not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        self.values, self.total = values, float(weights.sum())
        self.weights = weights / (self.total or 1)
        self._passed = np.concatenate([[0], np.cumsum(self.weights)])

    def average(self, values: np.ndarray) -> float:
        return float(np.einsum("v,v", self.weights, values))  # `@` would wake BLAS threads for a tiny job

    @cached_property
    def sd(self) -> float:
        return self.average((self.values - self.mean) ** 2) ** 0.5

    @cached_property
    def mean(self) -> float:
        return float(self.values[0] + self.average(self.values - self.values[0]))  # exact where all agree

    def quantiles(self, levels: np.ndarray | tuple[float, ...]) -> np.ndarray:
        """Where the weight passes each level; halfway between two values if it falls exactly between them."""
        below, above = (np.searchsorted(self._passed, np.add(levels, slack)) - 1 for slack in (-1e-10, 1e-10))
        return (self.values[below] + self.values[above]) / 2

    def share_up_to(self, points: np.ndarray | float) -> np.ndarray:
        return self._passed[np.searchsorted(self.values, points, side="right")]

    def top_total(self, share: float) -> float:
        """What the highest `share` of the weight adds to the mean."""
        first = np.searchsorted(self._passed, 1 - share) - 1
        return float((np.diff(np.maximum(self._passed[first:], 1 - share)) * self.values[first:]).sum())

    def mean_difference(self) -> float:
        """The mean absolute difference between two people."""
        return 2 * self.average(self.values * (self._passed[1:] + self._passed[:-1] - 1))

    def body(self) -> tuple[float, float] | None:
        """The range that holds all but the tails, or None where there is just one value."""
        low, first, third, high = self.quantiles((0.002, 0.25, 0.75, 0.998))
        size = _ROUNDING * max(abs(low), abs(high))
        if third - first > size:
            low, high = max(low, first - _FENCE * (third - first)), min(high, third + _FENCE * (third - first))
        margin = (high - low) / _BINS
        return (low - margin, high + margin) if high - low > size else None

    def spread(self, if_empty: str) -> Spread:
        if not self.total:
            return Spread(note=if_empty)
        mean, quantiles = self.mean, dict(zip(map(str, LEVELS), self.quantiles(LEVELS).tolist(), strict=True))
        histogram, whole = None, self._passed[-1]
        if body := self.body():
            edges = np.linspace(*body, _BINS + 1)
            passed = self.share_up_to(edges)
            shares = np.diff(passed).tolist()
            histogram = Histogram(edges=edges.tolist(), shares=shares, below=passed[0], above=whole - passed[-1])
        return Spread(
            mean=mean,
            sd=self.sd,
            median=quantiles["0.5"],
            quantiles=quantiles,
            share_positive=float(1 - self.share_up_to(0.0) / whole),
            share_negative=float(self._passed[np.searchsorted(self.values, 0.0)] / whole),
            histogram=histogram,
        )


class Ranked:
    """Values sorted once, for several sets of weights. Those that are not finite are left out."""

    def __init__(self, values: np.ndarray) -> None:
        finite = np.flatnonzero(np.isfinite(values))
        self._order = finite[np.argsort(values[finite])]
        self._values = values[self._order]

    def weighted(self, weights: np.ndarray) -> Distribution:
        return Distribution(self._values, weights[self._order])
