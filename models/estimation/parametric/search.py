"""Climb from one point to a maximum, keeping the conventional signs, and keeping adapted draws where they serve."""

import numpy as np

from .likelihood import Likelihood
from .quasi_newton import MOST_ITERATIONS, Point, bfgs, distance

ROUGH_TOLERANCE = 0.3  # A search on few draws stops within this many standard errors of its maximum.
FINE_TOLERANCE = 0.005  # Any other search stops within this many.

_ITERATIONS_PER_PLACING = 12
_LITTLE_GAIN = 0.002  # A search that gains less than 1, and this much for each person, has hardly moved any posterior.
_LITTLE_REACH = 0.4
_STALLED = 0.02  # A placing has stalled if it starts no higher than any before, by this share of a little gain.
_MOST_STALLS = 2


def search(likelihood: Likelihood, start: Point, tolerance: float, iterations: int = MOST_ITERATIONS) -> Point:
    point = _with_conventional_signs(likelihood, start)
    if likelihood.is_adapted:
        return _search_and_adapt(likelihood, point, tolerance, iterations)
    return bfgs(likelihood, point, tolerance, iterations)


def local_maximum(likelihood: Likelihood, start: Point) -> Point:
    """Search once more if a sign must change at the end, since a set of plain draws is not quite symmetric."""
    point = search(likelihood, start, FINE_TOLERANCE)
    conventional = _with_conventional_signs(likelihood, point)
    if likelihood.is_adapted or np.array_equal(conventional.values, point.values):
        return point
    return bfgs(likelihood, conventional, FINE_TOLERANCE)


def _search_and_adapt(likelihood: Likelihood, point: Point, tolerance: float, iterations: int) -> Point:
    """Adapted draws serve only near where they were placed, so place them again until little is gained."""
    little = 1 + _LITTLE_GAIN * likelihood.panel.counted_people
    best_at_placing = -np.inf
    stalls = 0
    for _ in range(0, iterations, _ITERATIONS_PER_PLACING):
        likelihood.adapt(point.values)
        at_placing = likelihood(point.values).log_likelihood
        stalls = 0 if at_placing > best_at_placing + _STALLED * little else stalls + 1
        best_at_placing = max(best_at_placing, at_placing)
        if stalls == _MOST_STALLS:  # What each search gains is only luck with its draws.
            return bfgs(likelihood, point, tolerance, iterations)

        point = bfgs(likelihood, point, tolerance, _ITERATIONS_PER_PLACING)
        has_hardly_moved = point.log_likelihood - at_placing < little and likelihood.reach(point.values) < _LITTLE_REACH
        if has_hardly_moved and distance(likelihood, point) <= tolerance:
            break
        point = _with_conventional_signs(likelihood, point)
    return point


def _with_conventional_signs(likelihood: Likelihood, point: Point) -> Point:
    """Return the same model as it is usually written, with a positive standard deviation for example."""
    signs = likelihood.parameters.signs(likelihood.theta(point.values))[likelihood.free]
    return point._replace(values=point.values * signs, sqrt_covariance=point.sqrt_covariance * signs[:, None])
