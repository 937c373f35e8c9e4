"""Maximise a likelihood by BFGS. Distances are in standard errors, so the units of the data change nothing.

SciPy's search starts with a step of length 1 and trusts small changes of the value. On large data the first is far
too short and the second are float32 rounding, and both cost it many passes over the data.
"""

from typing import NamedTuple

import numpy as np
import torch

from .likelihood import Likelihood

MOST_ITERATIONS = 500
_MOST_TRIALS = 20  # A line search gives up after this many.
_MOST_SLOPE_LEFT = 0.7  # A step ends where the slope is at most this share of what it was.
_EXTRAPOLATION = (2, 8)  # After a trial that is too short, the next is between these multiples of it.
_INTERPOLATION = (0.1, 0.6)  # Once the step is bracketed, the next trial is between these shares of the bracket.


class Point(NamedTuple):
    """The state of a search. With S for `sqrt_covariance`, S @ S.T approximates the inverse of the information."""

    values: np.ndarray  # [D]
    log_likelihood: float
    sqrt_covariance: np.ndarray  # [D,D]


@np.errstate(all="ignore")
def bfgs(likelihood: Likelihood, start: Point, tolerance: float, iterations: int = MOST_ITERATIONS) -> Point:
    """Search until the maximum seems to be within `tolerance`. A log-likelihood that is not finite ends as -inf."""
    values = start.values
    sqrt_covariance = start.sqrt_covariance
    log_likelihood, gradient = likelihood(values)
    for _ in range(iterations):
        # Along the columns of `sqrt_covariance` the information is the identity, so the gradient is the Newton step.
        newton_step = gradient @ sqrt_covariance
        if not tolerance < np.linalg.norm(newton_step) < np.inf:
            break
        direction = sqrt_covariance @ newton_step
        length, has_flattened = _line_search(likelihood, values, direction)
        if length:
            values = values + length * direction
        log_likelihood, gradient = likelihood(values)
        if not has_flattened:
            break
        gradient_fall = newton_step - gradient @ sqrt_covariance
        sqrt_covariance = _bfgs_update(sqrt_covariance, length * newton_step, gradient_fall)
    if not np.isfinite(log_likelihood):
        log_likelihood = -np.inf
    return Point(values, log_likelihood, sqrt_covariance)


def distance(likelihood: Likelihood, point: Point) -> float:
    """Return how many standard errors away the maximum seems to be."""
    return float(np.linalg.norm(likelihood(point.values).gradient @ point.sqrt_covariance))


def _bfgs_update(sqrt_covariance: np.ndarray, step: np.ndarray, gradient_fall: np.ndarray) -> np.ndarray:
    """Update the square root itself, so that the covariance stays positive. Both vectors are along its columns."""
    curvature = step @ gradient_fall
    correction = step / np.sqrt(curvature * (step @ step)) - gradient_fall / curvature
    return sqrt_covariance + np.outer(sqrt_covariance @ step, correction)


def _line_search(likelihood: Likelihood, values: np.ndarray, direction: np.ndarray) -> tuple[float, bool]:
    """Find a length that flattens the slope and loses no more than rounding can hide (after Hager and Zhang, 2005).

    Also say whether one was found. If not, as on a slope that ends in a cliff, the length is the longest that rose.
    """
    start = likelihood(values)
    start_slope = start.gradient @ direction
    rounding = abs(start.log_likelihood) * torch.finfo(likelihood.precision).eps
    too_short = 0.0
    too_long = np.inf
    length = 1.0
    for _ in range(_MOST_TRIALS):
        trial = likelihood(values + length * direction)
        slope_left = float(trial.gradient @ direction / start_slope)
        is_no_worse = trial.log_likelihood >= start.log_likelihood - rounding
        if is_no_worse and abs(slope_left) <= _MOST_SLOPE_LEFT:
            return float(length), True
        if is_no_worse and slope_left > 0:
            too_short = length
        else:
            too_long = length
        has_vertex = slope_left < 1 and np.isfinite(trial.log_likelihood)
        vertex = length / (1 - slope_left) if has_vertex else None  # A parabola with both slopes would peak here.
        length = _next_trial(too_short, too_long, vertex)
    return float(too_short), False


def _next_trial(too_short: float, too_long: float, vertex: float | None) -> float:
    """Try the parabola's vertex, within limits that make the search advance."""
    if too_long == np.inf:
        shortest, longest = (multiple * too_short for multiple in _EXTRAPOLATION)
        return longest if vertex is None else np.clip(vertex, shortest, longest)
    shortest, longest = (too_short + share * (too_long - too_short) for share in _INTERPOLATION)
    return shortest if vertex is None else np.clip(vertex, shortest, longest)
