"""A likelihood's curvature: a guess for each search to start with, and at the end a measure that judges convergence.

Eigenvalues of the information are taken in the likelihood's basis, so the constants suit any data.
"""

from typing import NamedTuple

import numpy as np
import torch

from .basis import Basis
from .likelihood import Likelihood
from .quasi_newton import Point, bfgs

_FLAT = 1e-3  # With less curvature than this, a standard error would exceed about 30 units of utility.
_FIRST_RIDGE = 1  # Added to every curvature at the start, so that no first step is much over a unit of utility.
_LATER_RIDGE = 0.05  # A search that goes on from an earlier one assumes at least this curvature.
_LEAST_FLAT_SHARE = 1e-3  # A parameter is undetermined if more than this share of it lies along flat directions.

_CONVERGED = 0.01  # The estimates must be within this many standard errors of the maximum.
_BFGS_SLACK = 5  # BFGS hands over to Newton's method at this multiple of the tolerance.
_NEWTON_STEPS = 8
_MOST_NEWTON_LOSS = 0.01  # A Newton step may lose this much log-likelihood, which can be rounding.
_STALE_HESSIAN = 0.05  # A step longer than this, in standard errors or in utility, calls for a new Hessian.

_MOST_HESSIAN_PASSES = 2  # Between stages, a differenced Hessian may cost this many passes of the following stage.
_LONGEST_DIFFERENCE = 0.02  # No finite difference moves utility by more than this.
_MOST_ASYMMETRY = 3e-3  # Within this share of the curvature, errors are within about 0.2% of the central ones.
_MOST_FORWARD_GAP = 0.09  # A larger gap between two Hessians may be the error of forward differences.
_FEWEST_FOR_SYMMETRY = 3  # With fewer parameters, symmetry is too weak a check of forward differences.


class _Accuracy(NamedTuple):
    """Two lengths, in standard errors, that depend on the precision of the likelihood."""

    tolerance: float  # Newton's method stops this close to the maximum.
    difference: float  # The step for the Hessian. With simulation, it must span the kinks of extreme draws.


_ACCURACY = {
    torch.float64: _Accuracy(tolerance=2e-6, difference=1e-4),
    torch.float32: _Accuracy(tolerance=1e-3, difference=2e-2),
}


class Curvature(NamedTuple):
    covariance: np.ndarray  # [D,D], the inverse of the information along the directions that are not flat
    sqrt_covariance: np.ndarray  # [D,D], along every direction
    undetermined: np.ndarray  # [D], whether each parameter lies along a flat direction


class Optimum(NamedTuple):
    values: np.ndarray  # [D]
    log_likelihood: float
    curvature: Curvature
    distance: float  # The maximum is this many standard errors away.

    def as_point(self) -> Point:
        return Point(self.values, self.log_likelihood, self.curvature.sqrt_covariance)

    def is_converged(self, likelihood: Likelihood) -> bool:
        is_harmful = self.curvature.undetermined & ~likelihood.may_diverge
        return self.distance < _CONVERGED and not is_harmful.any()


def first_point(likelihood: Likelihood, start: dict[str, float]) -> Point:
    """Take the curvature from the Hessian, or else from people's scores (Berndt, Hall, Hall and Hausman, 1974).

    The log-likelihood is left as NaN until a search evaluates it.
    """
    values = likelihood.parameters.vector(start, 0.0)[likelihood.free]
    likelihood.adapt(values)
    information = likelihood.information(values)
    if information is None:
        information = np.zeros((len(values), len(values)))
        for people in likelihood.scores(values):
            information += people._replace(scores=_finite_or_zero(people.scores)).outer_products()
    return Point(values, np.nan, _guess_sqrt_covariance(information, likelihood.basis, _FIRST_RIDGE))


def carry_over(point: Point, stage: Likelihood, following: Likelihood) -> Point:
    """Guess the following stage's curvature. That stage may have more data, which makes a Hessian here worthwhile."""
    share_of_data = stage.panel.task_count / following.panel.task_count
    information = stage.information(point.values)
    hessian_passes = share_of_data * len(point.values)
    if information is None and share_of_data < 1 and hessian_passes < _MOST_HESSIAN_PASSES:
        information = _differenced_information(stage, point.values, point.sqrt_covariance)
    if information is None:
        sqrt_covariance = point.sqrt_covariance
    else:
        sqrt_covariance = _guess_sqrt_covariance(information, stage.basis, _LATER_RIDGE)
    share_of_choices = stage.panel.counted_choices / following.panel.counted_choices
    return point._replace(sqrt_covariance=sqrt_covariance * np.sqrt(share_of_choices))


def refine_by_newton(likelihood: Likelihood, point: Point) -> Optimum:
    """Get close enough for the Hessian to be that of the maximum, and then take Newton steps."""
    tolerance = _ACCURACY[likelihood.precision].tolerance
    point = bfgs(likelihood, point, _BFGS_SLACK * tolerance)
    values = point.values
    current = likelihood(values)
    curvature = measure_curvature(likelihood, values, point.sqrt_covariance)
    for _ in range(_NEWTON_STEPS):
        step = curvature.covariance @ current.gradient
        distance = np.sqrt(abs(current.gradient @ step))
        if distance < tolerance:
            break
        trial = likelihood(values + step)
        is_no_worse = trial.log_likelihood > current.log_likelihood - max(_MOST_NEWTON_LOSS, likelihood.rounding)
        if not (is_no_worse and _squared_distance(trial.gradient, curvature) < distance**2):
            break
        values = values + step
        current = trial
        if max(distance, np.abs(likelihood.basis.inverse @ step).max()) > _STALE_HESSIAN:
            curvature = measure_curvature(likelihood, values, curvature.sqrt_covariance)
    return optimum_at(likelihood, values, curvature)


def keeping_curvature(likelihood: Likelihood, point: Point, curvature: Curvature) -> Optimum:
    """Move to the maximum with a curvature that was measured on other draws."""
    point = bfgs(likelihood, point._replace(sqrt_covariance=curvature.sqrt_covariance), _CONVERGED / 2)
    return optimum_at(likelihood, point.values, curvature)


def optimum_at(likelihood: Likelihood, values: np.ndarray, curvature: Curvature) -> Optimum:
    log_likelihood, gradient = likelihood(values)
    return Optimum(values, log_likelihood, curvature, distance=float(np.sqrt(_squared_distance(gradient, curvature))))


def curvature_gaps(other: Likelihood, optimum: Optimum, gradient: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Say by what share another likelihood's Hessian would change these parameters' variances.

    Each takes one step, along which the optimum's own information is 1. `gradient` is the other's at the optimum.
    """
    covariance = optimum.curvature.covariance
    directions = covariance[:, parameters] / np.sqrt(covariance.diagonal()[parameters])
    information = other.information(optimum.values)
    if information is not None:
        return ((information @ directions) * directions).sum(axis=0) - 1
    steps = _difference_steps(other, directions)
    lengths = np.linalg.norm(steps, axis=0) / np.linalg.norm(directions, axis=0)

    def gaps(sign: int) -> np.ndarray:
        gradient_falls = _gradient_falls(other, optimum.values, gradient, sign * steps)
        return sign * (gradient_falls * directions.T).sum(axis=1) / lengths - 1

    forward = gaps(1)
    if np.abs(forward).max(initial=0) < _MOST_FORWARD_GAP:
        return forward
    return (forward + gaps(-1)) / 2


def _squared_distance(gradient: np.ndarray, curvature: Curvature) -> float:
    """Return the squared length of the Newton step, in standard errors."""
    return float(abs(gradient @ curvature.covariance @ gradient))


def _guess_sqrt_covariance(information: np.ndarray, basis: Basis, ridge: float) -> np.ndarray:
    """Far from a maximum the information need not be positive, so take the sizes of its eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh(basis.directions.T @ _finite_or_zero(information) @ basis.directions)
    return basis.directions @ eigenvectors / np.sqrt(np.abs(eigenvalues) + ridge)


def measure_curvature(likelihood: Likelihood, values: np.ndarray, guessed_sqrt_covariance: np.ndarray) -> Curvature:
    directions = likelihood.basis.directions
    information = likelihood.information(values)
    if information is None:
        information = _differenced_information(likelihood, values, guessed_sqrt_covariance)
    eigenvalues, eigenvectors = np.linalg.eigh(directions.T @ information @ directions)
    is_curved = eigenvalues > _FLAT
    sqrt_covariance = directions @ eigenvectors / np.sqrt(np.maximum(eigenvalues, _FLAT))
    covariance = sqrt_covariance[:, is_curved] @ sqrt_covariance[:, is_curved].T
    flat_share = likelihood.basis.shares_along(eigenvectors[:, ~is_curved])
    return Curvature(covariance, sqrt_covariance, undetermined=flat_share > _LEAST_FLAT_SHARE)


def _differenced_information(likelihood: Likelihood, values: np.ndarray, sqrt_covariance: np.ndarray) -> np.ndarray:
    """Take differences of the gradient along the columns of `sqrt_covariance`, where all curvatures are alike.

    Forward differences take half the time of central ones. Their error shows as a lack of symmetry.
    """
    gradient = likelihood(values).gradient
    steps = _difference_steps(likelihood, sqrt_covariance)

    def information_along(steps: np.ndarray) -> np.ndarray:
        """Estimate steps.T @ information @ steps."""
        return _finite_or_zero(_gradient_falls(likelihood, values, gradient, steps) @ steps)

    along_steps = information_along(steps)
    if len(values) < _FEWEST_FOR_SYMMETRY or _is_asymmetric(along_steps):
        along_steps = (along_steps + information_along(-steps)) / 2
    to_basis = likelihood.basis.inverse
    to_steps = np.linalg.pinv(to_basis @ steps) @ to_basis
    return to_steps.T @ (along_steps + along_steps.T) / 2 @ to_steps


def _difference_steps(likelihood: Likelihood, directions: np.ndarray) -> np.ndarray:
    """Shorten columns that are each one standard error long to the steps of finite differences.

    Copies narrow the errors but average out no rounding, so the steps are as long as they would be without them.
    """
    mean_copies = likelihood.panel.counted_people / likelihood.panel.people
    steps = directions * (_ACCURACY[likelihood.precision].difference * np.sqrt(mean_copies))
    lengths = np.abs(likelihood.basis.inverse @ steps).max(axis=0, initial=0)
    return steps / np.maximum(1, lengths / _LONGEST_DIFFERENCE)


def _gradient_falls(likelihood: Likelihood, values: np.ndarray, gradient: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return how far the gradient falls over each column of `steps`, with a row for each."""
    return np.reshape([gradient - likelihood(values + step).gradient for step in steps.T], steps.T.shape)


def _is_asymmetric(matrix: np.ndarray) -> bool:
    scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    return bool((np.abs(matrix - matrix.T) > _MOST_ASYMMETRY * scale).any())


def _finite_or_zero(array: np.ndarray) -> np.ndarray:
    return np.nan_to_num(array, posinf=0, neginf=0)
