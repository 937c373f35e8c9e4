"""Measure a fit's simulation error on a twin set of draws.

People's draws are independent, so the gaps between their twin results give the error's variance and its bias:

    Var(log L) = sum (l - l')^2 / 2              bias = -Var / 2
    Var(score) = sum (s - s')(s - s')' / 2       bias = -sum (l - l')(s - s') / 2

The covariance of the estimates carries an error in the score over to them. The noisiest estimates then have their
curvature compared with the twin's. A robust standard error is off by as large a share as that is.
"""

from typing import NamedTuple

import numpy as np

from ...stored.manifest import SimulationError
from ..fresh_draws import log_likelihood_error, negligible_log_likelihood, pooled
from .curvature import Optimum, curvature_gaps
from .kernel_likelihood import KernelLikelihood

_TWIN_STREAM = 5  # With the seed, it picks the twin draws.
_NEGLIGIBLE_ESTIMATES = 0.1  # In standard errors. It adds 1% to an estimate's variance.
_NEGLIGIBLE_STD_ERRORS = 0.06  # As a share of a robust error, which chance alone moves by about as much.
_NEGLIGIBLE_IN_LOGITS = 0.2  # The same for the logits of a grid, whose likelihood is far from quadratic.
_NEGLIGIBLE_PER_PARAMETER = 0.015  # Of log-likelihood, where chance alone gains 0.5 for each parameter.
DOUBTFUL = 3  # An error that is this many times the negligible one is worth a warning.
_CHECKED_CURVATURES = 3


class Measured(NamedTuple):
    error: SimulationError
    log_likelihood: float
    twin_by_person: np.ndarray  # [P], weighted log-likelihoods
    excess_of_maximum: float  # The error of the log-likelihood or of the estimates, over the negligible one.
    excess_of_hessian: float


def rough_excess(likelihood: KernelLikelihood, values: np.ndarray, seed: int) -> float:
    """Return the log-likelihood's error over the negligible one, which needs no Hessian."""
    by_person, twin_by_person = (one.log_likelihoods(values) for one in (likelihood, twin_of(likelihood, seed)))
    _, error = _log_likelihood_and_error(likelihood, by_person, twin_by_person)
    return error / _negligible_log_likelihood(likelihood)


def measure_error(likelihood: KernelLikelihood, optimum: Optimum, seed: int) -> Measured:
    twin = twin_of(likelihood, seed)
    covariance = optimum.curvature.covariance
    variance = np.zeros(len(covariance))
    bias = np.zeros(len(covariance))
    twin_gradient = np.zeros(len(covariance))
    by_block = []
    for own, other in zip(likelihood.contributions(optimum.values), twin.contributions(optimum.values), strict=True):
        moves = (own.scores - other.scores) @ covariance  # [P,D], of the estimates
        variance += (moves**2).sum(axis=0) / 2
        bias -= (own.log_likelihoods - other.log_likelihoods) @ moves / 2
        twin_gradient += other.scores.sum(axis=0)
        by_block.append([own.log_likelihoods, other.log_likelihoods])
    by_person, twin_by_person = np.concatenate(by_block, axis=1)
    log_likelihood, of_log_likelihood = _log_likelihood_and_error(likelihood, by_person, twin_by_person)

    judged = np.flatnonzero(~optimum.curvature.undetermined)
    of_estimates = np.sqrt((variance + bias**2)[judged] / covariance.diagonal()[judged])
    noisiest = judged[np.argsort(of_estimates)[-_CHECKED_CURVATURES:]]
    of_std_errors = np.abs(curvature_gaps(twin, optimum, twin_gradient, noisiest))

    panel = likelihood.panel
    error = SimulationError(
        log_likelihood=of_log_likelihood * panel.weight_scale,
        estimates=of_estimates.max(initial=0),
        std_errors=of_std_errors.max(initial=0),
    )
    excess_of_log_likelihood = of_log_likelihood / _negligible_log_likelihood(likelihood)
    return Measured(
        error,
        log_likelihood * panel.weight_scale,
        twin_by_person * panel.weights(),
        excess_of_maximum=max(excess_of_log_likelihood, error.estimates / _NEGLIGIBLE_ESTIMATES),
        excess_of_hessian=error.std_errors
        / (_NEGLIGIBLE_IN_LOGITS if likelihood.may_diverge.any() else _NEGLIGIBLE_STD_ERRORS),
    )


def twin_of(likelihood: KernelLikelihood, seed: int) -> KernelLikelihood:
    return likelihood.on_draws(likelihood.draw_count, (seed, _TWIN_STREAM))


def _log_likelihood_and_error(
    likelihood: KernelLikelihood, by_person: np.ndarray, twin_by_person: np.ndarray
) -> tuple[float, float]:
    """Draws are pooled with their twin, unless they are plain ones that must give what other packages do."""
    weights = likelihood.panel.weights()
    if likelihood.is_plain:
        error = log_likelihood_error(by_person - twin_by_person, weights)
    else:
        by_person, error = pooled(by_person, twin_by_person, weights)
    return float(by_person @ weights), error


def _negligible_log_likelihood(likelihood: KernelLikelihood) -> float:
    return max(negligible_log_likelihood(likelihood.panel), _NEGLIGIBLE_PER_PARAMETER * likelihood.free.sum())
