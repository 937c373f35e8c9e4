"""The peaks of a distribution, and whether the data supports them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy
from pydantic import PrivateAttr

from ..stored.manifest import Record
from .distribution import Distribution
from .intervals import UNBOUNDED, Estimates

_GRID_POINTS = 240
_SMOOTHING = 4  # The density is smoothed by a normal with this standard deviation, in grid points.
_PROMINENCE = 0.03  # A peak stands out by at least this share of the highest one.
_DIP = 0.15  # A valley lies at least this share below the lower of the highest points on its two sides.
_FEWEST_REPLICATES = 5
_RECURRING = 0.9  # A valley counts if this share of the replicates have it too.
_UNTESTED = 'Ask with "uncertainty": true to test these peaks. Until then they are no finding.'


class Mode(Record):
    value: float
    density: float
    frequency: float | None = None
    """With `uncertainty`: the share of the replicates that have a peak here too."""


class _Curve(NamedTuple):
    """A smoothed density on a grid. It holds lists, since pydantic cannot compare records that hold arrays."""

    grid: list[float]
    density: list[float]


class Polarisation(Estimates):
    estimated: ClassVar = {"index": UNBOUNDED}

    index: float | None
    """Wolfson's (1994): 0 where all agree, 1 for two equal camps at 0 and twice the median. It grows with
    spread as well as with peaks. Null unless the median is positive."""
    modes: list[Mode]
    """Of the fitted distribution. They are findings only as far as `peaks_supported` says."""
    peaks_supported: int | None = None
    """One more than the valleys that recur in 90% of the replicates. Null where no claim can be made."""
    polarised: bool | None = None
    verdict: str
    _curve: _Curve | None = PrivateAttr(None)  # None where everybody has the same value.
    _is_testable: bool = PrivateAttr(False)

    @classmethod
    def of(cls, distribution: Distribution, no_claim: str | None) -> Self:
        """Describe the fitted shape. `no_claim` says why the model cannot speak to shape, if it cannot."""
        median = distribution.quantiles((0.5,))[0]
        curve = _smoothed_density(distribution)
        polarisation = cls(
            index=_wolfson_index(distribution, median),
            modes=[Mode(value=median, density=0)] if curve is None else _modes(curve),
            verdict=_UNTESTED if no_claim is None else no_claim,
        )
        polarisation._curve = curve  # Pydantic's constructor takes no private attribute.
        polarisation._is_testable = no_claim is None
        return polarisation

    def judged_by(self, replicates: Sequence[Self]) -> Self:
        """Say how often each peak recurs and, where the model can speak to shape, how many the replicates confirm."""
        curves = [replicate._curve for replicate in replicates if replicate._curve is not None]
        if self._curve is None or len(curves) < len(replicates):
            return self
        grid = np.array(self._curve.grid)
        density = np.array(self._curve.density)
        peaks = np.searchsorted(grid, [mode.value for mode in self.modes])
        valleys = [left + density[left:right].argmin() for left, right in pairwise(peaks)]

        replicate_modes = [replicate.modes for replicate in replicates]
        judged: dict[str, Any] = {"modes": _with_frequencies(self.modes, grid[valleys], replicate_modes)}
        if self._is_testable and len(replicates) < _FEWEST_REPLICATES:
            judged["verdict"] = (
                f"Testing peaks takes at least {_FEWEST_REPLICATES} replicates, so these are no finding."
            )
        elif self._is_testable:
            replicate_densities = [np.interp(grid, curve.grid, curve.density, left=0, right=0) for curve in curves]
            supported = _supported_peaks(density, replicate_densities, valleys)
            judged["peaks_supported"] = supported
            judged["polarised"] = supported > 1
            judged["verdict"] = _verdict(supported, fitted=len(peaks))
        return self.model_copy(update=judged)


def _wolfson_index(distribution: Distribution, median: float) -> float | None:
    if median <= 0:
        return None
    half_gap = 2 * distribution.top_total(0.5) - distribution.mean  # Half the gap between the two halves' means.
    return max(0, (2 * half_gap - distribution.mean_difference()) / median)


def _smoothed_density(distribution: Distribution) -> _Curve | None:
    body = distribution.body()
    if body is None:
        return None
    edges = np.linspace(*body, _GRID_POINTS + 1)
    midpoints = (edges[1:] + edges[:-1]) / 2
    histogram = np.diff(distribution.share_up_to(edges)) / np.diff(edges)
    density = scipy.ndimage.gaussian_filter1d(histogram, _SMOOTHING)
    return _Curve(midpoints.tolist(), density.tolist())


def _modes(curve: _Curve) -> list[Mode]:
    padded = np.pad(curve.density, 1)  # A zero at each end lets the first or last point be a peak.
    padded_peaks, _ = scipy.signal.find_peaks(padded, prominence=_PROMINENCE * padded.max())
    return [Mode(value=curve.grid[peak], density=curve.density[peak]) for peak in padded_peaks - 1]


def _with_frequencies(modes: list[Mode], valley_values: np.ndarray, replicate_modes: list[list[Mode]]) -> list[Mode]:
    """Give each mode the share of the replicates that have one between the same two valleys."""
    judged = []
    for mode, (start, end) in zip(modes, pairwise([-np.inf, *valley_values, np.inf]), strict=True):
        recurs = [any(start < other.value < end for other in others) for others in replicate_modes]
        judged.append(mode.model_copy(update={"frequency": float(np.mean(recurs))}))
    return judged


def _supported_peaks(density: np.ndarray, replicate_densities: list[np.ndarray], valleys: list[Any]) -> int:
    """Count the peaks that are parted by valleys which the fit and nearly all replicates have."""
    densities = np.vstack([density, *replicate_densities])  # [1 + replicates, grid points]
    supported = 1
    last_confirmed = 0
    for valley in valleys:
        highest_left = densities[:, last_confirmed:valley].max(axis=1)
        highest_right = densities[:, valley:].max(axis=1)
        rim = np.minimum(highest_left, highest_right)
        depth = rim - densities[:, valley]
        in_fit, *in_replicates = depth > np.maximum(_DIP * rim, _PROMINENCE * density.max())
        if in_fit and np.mean(in_replicates) >= _RECURRING:
            supported += 1
            last_confirmed = valley
    return supported


def _verdict(supported: int, fitted: int) -> str:
    confirmed = f"{supported} separate peaks" if supported > 1 else "only one peak"
    verdict = f"The replicates confirm {confirmed}."
    if supported < fitted:
        verdict += f" The fit shows {fitted}, but the other valleys come and go between replicates."
    return verdict
