"""Climb from one point to a maximum, keeping the conventional signs, and keeping adapted draws where they serve."""

import numpy as np

from .likelihood import Likelihood
from .quasi_newton import MOST_ITERATIONS, Point, bfgs

ROUGH_TOLERANCE = 0.3  # A search on few draws stops within this many standard errors of its maximum.
FINE_TOLERANCE = 0.005  # Any other search stops within this many.

_ITERATIONS_PER_PLACING = 12
_LITTLE_GAIN = 0.002  # A search that gains less than 1, and this much for each person, has hardly moved any posterior.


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
    little = 1 + _LITTLE_GAIN * likelihood.panel.people
    at_placing = -np.inf
    while iterations > 0:
        likelihood.adapt(point.values)
        at_last_placing = at_placing
        at_placing = likelihood(point.values).log_likelihood
        if not at_placing - at_last_placing > little:
            break  # Any larger gain in between was luck with the draws.
        point = bfgs(likelihood, point, tolerance, _ITERATIONS_PER_PLACING)
        iterations -= _ITERATIONS_PER_PLACING

        # Draws that stay can be left behind by a move that gains nothing, as when a small spread halves.
        if not (point.log_likelihood - at_placing > little or likelihood.draws_stay):
            break
        point = _with_conventional_signs(likelihood, point)
    return bfgs(likelihood, point, tolerance, iterations)


def _with_conventional_signs(likelihood: Likelihood, point: Point) -> Point:
    """Return the same model as it is usually written, with a positive standard deviation for example."""
    signs = likelihood.family.signs(likelihood.theta(point.values))[likelihood.free]
    return point._replace(values=point.values * signs, sqrt_covariance=point.sqrt_covariance * signs[:, None])
