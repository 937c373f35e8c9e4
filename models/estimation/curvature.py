"""Measure the curvature at the end of a search. It closes the last gap, judges convergence and gives the errors."""

from typing import NamedTuple

import numpy as np
import torch

from .likelihood import Likelihood
from .quasi_newton import Point, climb

_NEWTON_STEPS = 8
_FLAT = 1e-3  # curvature, in units of utility, below which a standard error would exceed about 30 of them
_LONGEST_DIFFERENCE = 0.02  # in units of utility
_STALE_HESSIAN = 0.05  # a step longer than this, in standard errors or in utility, calls for a new Hessian
_LOPSIDED = 3e-3  # as a share of the curvature; errors are then within about 0.2% of the central ones


class _Accuracy(NamedTuple):
    tolerance: float  # in standard errors
    difference: float  # the step for the Hessian; with simulation, wide enough to span the kinks of extreme draws


_ACCURACY = {torch.float64: _Accuracy(2e-6, 1e-4), torch.float32: _Accuracy(1e-3, 2e-2)}


class Optimum(NamedTuple):
    values: np.ndarray
    log_likelihood: float
    covariance: np.ndarray  # the inverse of the negative Hessian, along the directions that have curvature
    undetermined: np.ndarray  # which parameters lie along the other directions
    distance: float  # from the maximum, in standard errors


def finish(likelihood: Likelihood, point: Point) -> Optimum:
    """Get close enough for the Hessian to be that of the maximum, and then take Newton steps."""
    tolerance = _ACCURACY[likelihood.precision].tolerance
    values, _, root = climb(likelihood, point.values, point.root, 5 * tolerance)
    value, gradient = likelihood(values)
    covariance, root, undetermined = _curvature(likelihood, values, root)
    for _ in range(_NEWTON_STEPS):
        step = covariance @ gradient
        distance = np.sqrt(abs(gradient @ step))
        if distance < tolerance:
            break
        next_value, next_gradient = likelihood(values + step)
        if not (next_value > value - 0.01 and abs(next_gradient @ covariance @ next_gradient) < distance**2):
            break
        values, value, gradient = values + step, next_value, next_gradient
        if max(distance, np.abs(step / likelihood.units).max()) > _STALE_HESSIAN:
            covariance, root, undetermined = _curvature(likelihood, values, root)
    return Optimum(values, value, covariance, undetermined, float(np.sqrt(abs(gradient @ covariance @ gradient))))


def _curvature(likelihood: Likelihood, values: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, ...]:
    units, exact = likelihood.units, likelihood.information(values)
    in_units = _differenced(likelihood, values, root) if exact is None else exact * np.outer(units, units)
    sizes, directions = np.linalg.eigh(in_units)
    curved = sizes > _FLAT
    root = units[:, None] * directions / np.sqrt(np.maximum(sizes, _FLAT))
    undetermined = (directions[:, ~curved] ** 2).sum(axis=1) > 1e-3
    return root[:, curved] @ root[:, curved].T, root, undetermined


def _differenced(likelihood: Likelihood, values: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Differences of the gradient along the columns of `root`, where all curvatures are alike.

    Forward differences take half the time of central ones. Their error shows as a lack of symmetry.
    """
    units, gradient = likelihood.units, likelihood(values)[1]
    steps = root * _ACCURACY[likelihood.precision].difference
    steps /= np.maximum(1, np.abs(steps / units[:, None]).max(axis=0, initial=0) / _LONGEST_DIFFERENCE)

    def along(steps: np.ndarray) -> np.ndarray:
        falls = np.reshape([gradient - likelihood(values + step)[1] for step in steps.T], steps.shape)
        return np.nan_to_num(falls @ steps, posinf=0, neginf=0)

    found = along(steps)
    sizes = np.sqrt(np.abs(np.outer(found.diagonal(), found.diagonal())))
    if len(values) < 3 or (np.abs(found - found.T) > _LOPSIDED * sizes).any():
        found = (found + along(-steps)) / 2
    to_units = np.linalg.pinv(steps / units[:, None])
    return to_units.T @ (found + found.T) / 2 @ to_units
