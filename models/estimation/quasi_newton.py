"""Maximise a likelihood: BFGS to get close, then Newton steps on a measured Hessian.

Distances are in standard errors, so the units of the data change nothing.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from .likelihood import Likelihood

_MOST_ITERATIONS = 500
_NEWTON_STEPS = 6
_FLAT = 1e-3  # curvature, in units of utility, below which a standard error would exceed about 30 of them
_LONGEST_DIFFERENCE = 0.02  # in units of utility
_STALE_HESSIAN = 0.05  # a step longer than this calls for a new Hessian


class Accuracy(NamedTuple):
    tolerance: float  # of BFGS
    difference: float  # the step for the Hessian; with simulation, wide enough to span the kinks of extreme draws


ACCURACY = {torch.float64: Accuracy(1e-5, 1e-3), torch.float32: Accuracy(1.5e-3, 2e-2)}


class Point(NamedTuple):
    values: np.ndarray  # the free parameters
    log_likelihood: float
    root: np.ndarray  # root @ root.T approximates the inverse of the negative Hessian


class Optimum(NamedTuple):
    values: np.ndarray
    log_likelihood: float
    covariance: np.ndarray  # the inverse of the negative Hessian, along the directions that have curvature
    undetermined: np.ndarray  # which parameters lie along the other directions
    distance: float  # from the maximum, in standard errors


def outer_product_root(likelihood: Likelihood, values: np.ndarray) -> np.ndarray:
    """A first guess at the curvature, from the people's scores (Berndt, Hall, Hall and Hausman, 1974)."""
    units = likelihood.units
    information = np.eye(len(units))  # so that no first step is much longer than a unit
    for _, scores in likelihood.scores(values):
        scaled = np.nan_to_num(scores * units, posinf=0, neginf=0)
        information += scaled.T @ scaled
    return units[:, None] * _root(information, power=-0.5)


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    sizes, directions = np.linalg.eigh(matrix)
    return directions * np.maximum(sizes, 1e-12 * sizes.max(initial=0)) ** power


def climb(
    likelihood: Likelihood, values: np.ndarray, root: np.ndarray, tolerance: float, iterations: int = _MOST_ITERATIONS
) -> Point:
    """BFGS in the coordinates that `root` makes round."""
    if not len(values):
        return Point(values, likelihood(values)[0], root)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = likelihood(values + root @ step)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return np.inf, np.zeros_like(step)
        return -value, -gradient @ root

    options = {"gtol": tolerance, "maxiter": iterations}
    with np.errstate(all="ignore"):
        result = minimize(loss, np.zeros_like(values), jac=True, method="BFGS", options=options)
    learned = _root(result.hess_inv, power=0.5) if np.isfinite(result.hess_inv).all() else np.eye(len(values))
    return Point(values + root @ result.x, -result.fun, root @ learned)


def finish(likelihood: Likelihood, point: Point) -> Optimum:
    """Measure the curvature, and use it both to close the last gap and to judge convergence."""
    values, root = point.values, point.root
    value, gradient = likelihood(values)
    covariance, root, undetermined = _curvature(likelihood, values, root)
    for _ in range(_NEWTON_STEPS):
        step = covariance @ gradient
        distance = np.sqrt(abs(gradient @ step))
        if distance < ACCURACY[likelihood.precision].tolerance / 5:
            break
        next_value, next_gradient = likelihood(values + step)
        if not (next_value > value - 0.01 and abs(next_gradient @ covariance @ next_gradient) < distance**2):
            break
        values, value, gradient = values + step, next_value, next_gradient
        if distance > _STALE_HESSIAN:
            covariance, root, undetermined = _curvature(likelihood, values, root)
    return Optimum(values, value, covariance, undetermined, float(np.sqrt(abs(gradient @ covariance @ gradient))))


def _differenced(likelihood: Likelihood, values: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Central differences of the gradient along the columns of `root`, where all curvatures are alike."""
    units = likelihood.units
    steps = root * ACCURACY[likelihood.precision].difference
    steps /= np.maximum(1, np.abs(steps / units[:, None]).max(axis=0, initial=0) / _LONGEST_DIFFERENCE)
    changes = [(likelihood(values - step)[1] - likelihood(values + step)[1]) / 2 for step in steps.T]
    along_steps = np.nan_to_num(np.reshape(changes, steps.shape) @ steps, posinf=0, neginf=0)
    to_units = np.linalg.pinv(steps / units[:, None])
    return to_units.T @ (along_steps + along_steps.T) / 2 @ to_units


def _curvature(likelihood: Likelihood, values: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, ...]:
    units, exact = likelihood.units, likelihood.information(values)
    in_units = _differenced(likelihood, values, root) if exact is None else exact * np.outer(units, units)
    sizes, directions = np.linalg.eigh(in_units)
    curved = sizes > _FLAT
    root = units[:, None] * directions / np.sqrt(np.maximum(sizes, _FLAT))
    undetermined = (directions[:, ~curved] ** 2).sum(axis=1) > 1e-3
    return root[:, curved] @ root[:, curved].T, root, undetermined
