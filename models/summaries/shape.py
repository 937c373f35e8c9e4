"""The peaks of a distribution, and whether the data supports them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import scipy
from pydantic import PrivateAttr

from ..stored.manifest import Record
from .distribution import Distribution
from .intervals import LEVEL, Estimates

_POINTS = 240
_SMOOTHING = 4  # in points
_PROMINENCE = 0.03  # of the highest peak
_DIP = 0.15  # a valley lies this share below the lower of the highest points on its two sides
_FEWEST_REPLICATES = 5


class Mode(Record):
    value: float
    density: float
    frequency: float | None = None
    """With `uncertainty`: the share of the replicates that have a peak here too."""


class Polarisation(Estimates):
    estimated: ClassVar = ("index",)

    index: float | None
    """Wolfson's (1994): 0 where all agree, 1 for two equal camps at 0 and twice the median. It grows with
    spread as well as with peaks. Null unless the median is positive."""
    modes: list[Mode]
    """Of the fitted distribution. They are findings only as far as `peaks_supported` says."""
    peaks_supported: int | None = None
    """One more than the valleys that recur in 90% of the replicates. Null where no claim can be made."""
    polarised: bool | None = None
    verdict: str
    _grid: list[float] = PrivateAttr([])
    _density: list[float] = PrivateAttr([])
    _testable: bool = PrivateAttr(False)

    @classmethod
    def of(cls, distribution: Distribution, no_claim: str | None) -> Self:
        """`no_claim` says why the model cannot speak to shape, if it cannot."""
        median = distribution.quantiles((0.5,))[0]
        gap = 2 * distribution.top_total(0.5) - distribution.mean  # half the distance between the halves' means
        found = cls(
            index=max(0, (2 * gap - distribution.mean_difference()) / median) if median > 0 else None,
            modes=[Mode(value=median, density=0)],
            verdict=no_claim or 'Ask with "uncertainty": true to test these peaks. Until then they are no finding.',
        )
        if body := distribution.body():
            edges = np.linspace(*body, _POINTS + 1)
            grid = (edges[1:] + edges[:-1]) / 2
            density = scipy.ndimage.gaussian_filter1d(
                np.diff(distribution.share_up_to(edges)) / np.diff(edges), _SMOOTHING
            )
            peaks = scipy.signal.find_peaks(np.pad(density, 1), prominence=_PROMINENCE * density.max())[0] - 1
            found.modes = [Mode(value=float(grid[peak]), density=float(density[peak])) for peak in peaks]
            found._grid, found._density, found._testable = grid.tolist(), density.tolist(), no_claim is None
        return found

    def judge(self, replicates: Sequence[Self]) -> None:
        if not self._grid or not all(one._grid for one in replicates):
            return
        grid, density = np.array(self._grid), np.array(self._density)
        others = np.array([np.interp(grid, one._grid, one._density, left=0, right=0) for one in replicates])
        peaks = np.searchsorted(grid, [mode.value for mode in self.modes])
        valleys = [left + density[left:right].argmin() for left, right in pairwise(peaks)]
        for mode, (start, end) in zip(self.modes, pairwise([-np.inf, *grid[valleys], np.inf]), strict=True):
            mode.frequency = float(np.mean([any(start < m.value < end for m in one.modes) for one in replicates]))
        if not self._testable:
            return
        if len(replicates) < _FEWEST_REPLICATES:
            self.verdict = f"Testing peaks takes at least {_FEWEST_REPLICATES} replicates, so these are no finding."
            return

        count, start, curves = 1, 0, np.vstack([density, others])
        for valley in valleys:
            rim = np.minimum(curves[:, start:valley].max(axis=1), curves[:, valley:].max(axis=1))
            dips = rim - curves[:, valley] > np.maximum(_DIP * rim, _PROMINENCE * density.max())
            if dips[0] and dips[1:].mean() >= LEVEL:
                count, start = count + 1, valley
        self.peaks_supported, self.polarised = count, count > 1
        self.verdict = (
            f"The replicates confirm {count} separate peaks." if count > 1 else "The replicates confirm only one peak."
        )
        if count < len(peaks):
            self.verdict += f" The fit shows {len(peaks)}, but the other valleys come and go between replicates."
