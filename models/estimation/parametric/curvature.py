"""A likelihood's curvature: a guess to start each climb with, and at the end a measure that judges convergence."""

from typing import NamedTuple

import numpy as np
import torch

from .likelihood import Likelihood
from .quasi_newton import Point, climb

_NEWTON_STEPS = 8
_FLAT = 1e-3  # curvature, in units of utility, below which a standard error would exceed about 30 of them
_RIDGE = 0.05  # the least curvature that a climb assumes, likewise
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


def first_root(likelihood: Likelihood, values: np.ndarray) -> np.ndarray:
    """From the Hessian, or else from the people's scores (Berndt, Hall, Hall and Hausman, 1974)."""
    information = likelihood.information(values)
    if information is None:
        finite = (np.nan_to_num(scores, posinf=0, neginf=0) for _, scores in likelihood.scores(values))
        information = sum(scores.T @ scores for scores in finite)
    return _guessed_root(np.asarray(information), likelihood.units, ridge=1)  # so no first step is much over a unit


def carried_over(point: Point, stage: Likelihood, following: Likelihood) -> Point:
    """With a root for the following stage. That may have more data, which makes a Hessian here worth its cost."""
    information, share = stage.information(point.values), stage.choices / following.choices
    if information is None and share * len(point.values) < 2 and share < 1:
        information = _differenced(stage, point.values, point.root)
    root = point.root if information is None else _guessed_root(information, stage.units, _RIDGE)
    return point._replace(root=root * np.sqrt(share))


def _guessed_root(information: np.ndarray, units: np.ndarray, ridge: float) -> np.ndarray:
    sizes, directions = np.linalg.eigh(np.nan_to_num(information * np.outer(units, units), posinf=0, neginf=0))
    return units[:, None] * directions / np.sqrt(np.abs(sizes) + ridge)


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
    information = _differenced(likelihood, values, root) if exact is None else exact
    sizes, directions = np.linalg.eigh(information * np.outer(units, units))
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
    return to_units.T @ (found + found.T) / 2 @ to_units / np.outer(units, units)
