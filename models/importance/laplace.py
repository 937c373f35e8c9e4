"""Laplace's approximation to each person's posterior: a normal at its mode, with its curvature.

The mode is found by Fisher scoring. With x_j for the slopes of an alternative's utility in the scores, less their mean
over the task's choice probabilities,

    gradient  = sum_t x_chosen - z
    precision = sum_t sum_j P_j x_j x_j' + I

The slopes are differences across the posterior's own width. So they need no derivative of the family or the link, and
see through the steps of a grid or of a mixture's components.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from ..spec.conditions import Array
from .proposal import Normal

_MOST_STEPS = 15
_LONGEST_STEP = 1.5  # No score moves further in one step.
_CLOSE = 1.0  # The last step is taken on trust once it is within this many of the posterior's spreads.
_SHORTENING = 1 / 3  # A step that loses is tried again at this share of its length.
_LARGEST = 1e4  # Utilities that overflow, as a lognormal's can, count as this large.
_STEEPEST = 1e3  # With steeper slopes, rounding could leave a covariance that is not positive.

Utilities = Callable[[Array], Array]  # Scores [P,S,R] to utilities [P,T,J,R], with the chosen alternative's first.


class _Expansion(NamedTuple):
    """The quadratic that stands for the log-posterior near one point."""

    point: Array  # [P,S,1]
    height: Array  # [P,1,1]
    covariance: Array  # [P,S,S]
    step: Array  # [P,S,1], towards its maximum
    distance: Array  # [P,1,1], the step's length in the posterior's spreads


def laplace(xp: ModuleType, utilities: Utilities, available: Array, start: Normal) -> Normal:
    """Search from `start`, for everybody at once. `available` is [P,T,J]."""

    def expand(point: Array, covariance: Array) -> _Expansion:
        widths = xp.sqrt(xp.linalg.diagonal(covariance))
        return _expand(xp, point, *_differences(xp, utilities, available, point, widths))

    best = expand(start.mean[..., None], start.covariance)
    length = xp.ones_like(best.height)
    for _ in range(_MOST_STEPS):
        if (length * best.distance).max() < _CLOSE:
            break
        trial = expand(best.point + length * best.step, best.covariance)
        gains = trial.height >= best.height
        best = _Expansion(*(xp.where(gains, new, old) for new, old in zip(trial, best, strict=True)))
        length = xp.where(gains, 1.0, length * _SHORTENING)
    mode = best.point + length * best.step
    return Normal.of(xp, mode[..., 0], best.covariance)


def _differences(
    xp: ModuleType, utilities: Utilities, available: Array, point: Array, widths: Array
) -> tuple[Array, Array]:
    """Return the log-probabilities at the point [P,T,J,1], and the slopes of the utilities [P,T,J,S]."""
    dimensions = widths.shape[1]
    offsets = widths[..., None] * xp.eye(dimensions, dtype=widths.dtype, device=widths.device)  # [P,S,S]
    probed = utilities(xp.concat([point, point + offsets, point - offsets], axis=2))
    probed = xp.nan_to_num(probed).clip(-_LARGEST, _LARGEST)
    above = probed[..., 1 : 1 + dimensions]
    below = probed[..., 1 + dimensions :]
    slopes = ((above - below) / (2 * widths[:, None, None])).clip(-_STEEPEST, _STEEPEST)

    at_point = xp.where(available[..., None], probed[..., :1], -xp.inf)
    at_point = at_point - xp.amax(at_point, axis=2, keepdims=True)
    return at_point - xp.log(xp.exp(at_point).sum(axis=2, keepdims=True)), slopes


def _expand(xp: ModuleType, point: Array, log_probabilities: Array, slopes: Array) -> _Expansion:
    people, dimensions, _ = point.shape
    probabilities = xp.exp(log_probabilities)
    x = slopes - (probabilities * slopes).sum(axis=2, keepdims=True)  # [P,T,J,S]
    weighted_x = (x * xp.sqrt(probabilities)).reshape(people, -1, dimensions)  # [P,M,S]

    height = log_probabilities[:, :, 0].sum(axis=1, keepdims=True) - point.mT @ point / 2
    gradient = x[:, :, 0].sum(axis=1)[..., None] - point
    covariance = xp.linalg.inv(weighted_x.mT @ weighted_x + xp.eye(dimensions, dtype=x.dtype, device=x.device))

    step = covariance @ gradient
    shortening = 1 / (xp.amax(abs(step), axis=1, keepdims=True) / _LONGEST_STEP).clip(min=1)
    distance = xp.sqrt(abs(gradient.mT @ step))
    return _Expansion(point, height, covariance, shortening * step, shortening * distance)
