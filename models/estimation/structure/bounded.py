"""Parameters with bounds, for optimisers that know of none (after James and Roos, 1975).

    value = low + (high - low) sin(raw)^2        between two bounds
    value = low + raw^2, or high - raw^2         with one
    raw   = origin + unit x theta

A bound is reached at a finite `raw`, where the likelihood has an ordinary maximum if the data press against it. With
a logistic or an exponential, the search would run on for ever and leave no curvature.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...families.parts.tensors import constant

_INSIDE = 0.1  # A start on a bound moves in by this share of the range, or of 1, since no slope leads off a bound.
_AT_BOUND = 5e-3  # A value is at a bound once it has less than this share of the way from its start left to go.
_LONGEST_ANGLE = 0.5
_DIFFERENCE = 1e-6


class Range(NamedTuple):
    low: float
    high: float
    start: float


class Bounded(nn.Module):
    """`theta` [B,D] starts at 0. One row per person gives per-person scores."""

    def __init__(self, ranges: dict[str, Range]) -> None:
        super().__init__()
        self.names = list(ranges)
        self.theta = nn.Parameter(torch.zeros(1, len(ranges), dtype=torch.float64))

        self._low, self._high, starts = np.array(list(ranges.values())).T
        self._has_low = np.isfinite(self._low)
        self._has_high = np.isfinite(self._high)
        has_both = self._has_low & self._has_high
        self._width = np.where(has_both, self._high - self._low, 0)
        self._anchor = np.select([self._has_low, self._has_high], [self._low, self._high], 0)
        self.anchor = constant(self._anchor)
        self.of_sine = constant(self._width)
        self.of_square = constant(1.0 * self._has_low - self._has_high)
        self.of_raw = constant(~self._has_low & ~self._has_high)

        inside = _INSIDE * np.minimum(self._high - self._low, np.maximum(np.abs(starts), 1))
        starts = starts + inside * (starts <= self._low) - inside * (starts >= self._high)
        self._near_low = self._low * (1 - _AT_BOUND) + starts * _AT_BOUND
        self._near_high = self._high * (1 - _AT_BOUND) + starts * _AT_BOUND

        origin = self._raw_of(starts)
        self.origin = constant(origin)
        self.unit = constant(np.where(self._has_low | self._has_high, np.minimum(origin, 1), 1))

    def forward(self, theta: Tensor) -> Tensor:
        """Return the values [B,D], in float64."""
        raw = self.origin + self.unit * theta.to(torch.float64)
        sine = raw.sin()
        return self.anchor + self.of_sine * sine * sine + (self.of_square * raw + self.of_raw) * raw

    def _raw_of(self, values: np.ndarray) -> np.ndarray:
        distance = np.abs(values - self._anchor)
        share = distance / np.where(self._width > 0, self._width, np.inf)
        return np.select(
            [self._width > 0, self._has_low | self._has_high], [np.arcsin(np.sqrt(share)), np.sqrt(distance)], values
        )

    @torch.no_grad()
    def set_units(self, effects: np.ndarray) -> None:
        """Make each unit the change that moves utility by about 1, given how far the present one moves it.

        The values stay as they are. A unit never reaches much further than a bound, since `raw` would turn back there.
        """
        origin = _array(self.origin)
        travelled = _array(self.unit * self.theta[0])
        longest = np.select(
            [self._width > 0, self._has_low | self._has_high],
            [_LONGEST_ANGLE, np.maximum(origin, np.abs(origin + travelled))],
            np.inf,
        )
        units = np.minimum(_array(self.unit) / np.where(effects > 0, effects, 1), longest)
        self.unit.copy_(torch.as_tensor(units))
        self.theta.copy_(torch.as_tensor(travelled / units))

    def at_bounds(self, theta: np.ndarray) -> np.ndarray:
        """Return -1 for each parameter [D] that is at its lower bound, 1 at its upper, and else 0."""
        values = self._values_of(theta)
        return 1 * (values > self._near_high) - (values < self._near_low)

    @torch.no_grad()
    def leave_bounds(self) -> None:
        """Put what is at a bound back to its start. Under another model, the data may not press against it."""
        is_at_bound = self.at_bounds(_array(self.theta)[0]) != 0
        self.theta.masked_fill_(torch.as_tensor(is_at_bound, device=self.theta.device), 0)

    def stepped(self, theta: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Take steps [n,D] from `theta` along the tangent, so that the values are normal, and stop at bounds."""
        values = self._values_of(theta)
        slopes = (self._values_of(theta + _DIFFERENCE) - self._values_of(theta - _DIFFERENCE)) / (2 * _DIFFERENCE)
        moved = np.clip(
            values + slopes * steps, np.minimum(self._near_low, values), np.maximum(self._near_high, values)
        )
        return (self._raw_of(moved) - _array(self.origin)) / _array(self.unit)

    @torch.no_grad()
    def _values_of(self, theta: np.ndarray) -> np.ndarray:
        return _array(self(torch.as_tensor(theta, device=self.origin.device)))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
