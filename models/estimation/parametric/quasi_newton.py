"""Climb a likelihood by BFGS. Distances are in standard errors, so the units of the data change nothing.

SciPy's search starts with a step of length 1 and trusts small changes of the value. On large data the first is far
too short and the second are float32 rounding, and both cost it many passes over the data.
"""

from typing import NamedTuple

import numpy as np
import torch

from .likelihood import Likelihood

_MOST_ITERATIONS = 500
_MOST_TRIALS = 20  # of a line search
_FLATTER = 0.7  # a step ends where the slope is at most this share of what it was


class Point(NamedTuple):
    values: np.ndarray  # the free parameters
    log_likelihood: float
    root: np.ndarray  # root @ root.T approximates the inverse of the negative Hessian


@np.errstate(all="ignore")
def climb(
    likelihood: Likelihood, values: np.ndarray, root: np.ndarray, tolerance: float, iterations: int = _MOST_ITERATIONS
) -> Point:
    """Until the maximum seems to be within `tolerance`. The log-likelihood is -inf where it has no finite value."""
    value, gradient = likelihood(values)
    for _ in range(iterations):
        slope = gradient @ root  # in the coordinates that `root` makes round, it is also the Newton step
        if not tolerance < np.linalg.norm(slope) < np.inf:
            break
        if (length := _step_length(likelihood, values, root @ slope)) is None:
            break
        step = length * slope
        values = values + length * (root @ slope)
        value, gradient = likelihood(values)
        fall = slope - gradient @ root
        curvature = step @ fall
        root = root + np.outer(root @ step, step / np.sqrt(curvature * (step @ step)) - fall / curvature)
    return Point(values, value if np.isfinite(value) else -np.inf, root)


def _step_length(likelihood: Likelihood, values: np.ndarray, direction: np.ndarray) -> float | None:
    """One that flattens the slope and loses no more than rounding can hide (after Hager and Zhang, 2005)."""
    value, gradient = likelihood(values)
    slope, lowest = gradient @ direction, value - abs(value) * torch.finfo(likelihood.precision).eps
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(_MOST_TRIALS):
        value, gradient = likelihood(values + length * direction)
        left = gradient @ direction / slope
        if value >= lowest and abs(left) <= _FLATTER:
            return float(length)
        short, long = (length, long) if value >= lowest and left > 0 else (short, length)
        level = length / (1 - left) if left < 1 and np.isfinite(value) else 0  # where a parabola would be level
        if long == np.inf:
            length = np.clip(level or np.inf, 2 * length, 8 * length)
        else:
            length = np.clip(level, short + 0.1 * (long - short), short + 0.6 * (long - short))
    return None
