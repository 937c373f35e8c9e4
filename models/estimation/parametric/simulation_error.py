"""Measure a fit's simulation error on a twin set of draws, and report it.

People's draws are independent, so the gaps between their twin results give the error's variance and its bias:

    Var(log L) = sum (l - l')^2 / 2              bias = -Var / 2
    Var(score) = sum (s - s')(s - s')' / 2       bias = -sum (l - l')(s - s') / 2

The covariance of the estimates carries an error in the score over to them. The noisiest estimates then have their
curvature compared with the twin's. A robust standard error is off by as large a share as that is.
"""

from typing import NamedTuple

import numpy as np

from ...display.text import simulation_error
from ...errors import Problem
from ...spec.estimation import Estimation
from ...stored.manifest import Parameter, SimulationError
from ..fresh_draws import log_likelihood_error, negligible_log_likelihood, pooled
from ..outcome import Outcome
from .curvature import Optimum, curvature_gaps
from .kernel_likelihood import KernelLikelihood

_TWIN_STREAM = 5  # With the seed, it picks the twin draws.
_NEGLIGIBLE_ESTIMATES = 0.1  # In standard errors. It adds 1% to an estimate's variance.
_NEGLIGIBLE_STD_ERRORS = 0.06  # As a share of a robust error, which chance alone moves by about as much.
_NEGLIGIBLE_IN_LOGITS = 0.2  # The same for the logits of a grid, whose likelihood is far from quadratic.
_NEGLIGIBLE_PER_PARAMETER = 0.015  # Of log-likelihood, where chance alone gains 0.5 for each parameter.
DOUBTFUL = 3  # An error that is this many times the negligible one is worth a warning.
_MOSTLY_NOISE = 10  # At this many times, standard errors are not shown.
_CHECKED_CURVATURES = 3
_NOISE = "Its error would be mostly simulation noise."


class Measured(NamedTuple):
    error: SimulationError
    log_likelihood: float
    twin_by_person: np.ndarray  # [P], weighted log-likelihoods
    excess_of_maximum: float  # The error of the log-likelihood or of the estimates, over the negligible one.
    excess_of_hessian: float

    @property
    def excess(self) -> float:
        return max(self.excess_of_maximum, self.excess_of_hessian)

    @property
    def errors_are_noise(self) -> bool:
        of_estimates = self.error.estimates / _NEGLIGIBLE_ESTIMATES
        return max(of_estimates, self.excess_of_hessian) > _MOSTLY_NOISE


def rough_excess(likelihood: KernelLikelihood, values: np.ndarray, seed: int) -> float:
    """Return the log-likelihood's error over the negligible one, which needs no Hessian."""
    by_person, twin_by_person = (one.log_likelihoods(values) for one in (likelihood, _twin(likelihood, seed)))
    _, error = _log_likelihood_and_error(likelihood, by_person, twin_by_person)
    return error / _negligible_log_likelihood(likelihood)


def measure_error(likelihood: KernelLikelihood, optimum: Optimum, seed: int) -> Measured:
    twin = _twin(likelihood, seed)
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


def _twin(likelihood: KernelLikelihood, seed: int) -> KernelLikelihood:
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


def with_simulation_error(outcome: Outcome, measured: Measured, draw_count: int, estimation: Estimation) -> Outcome:
    """Report the error, warn of a large one, and take away errors that are mostly noise.

    Plain draws keep their errors, since they are there to reproduce those of other packages.
    """
    diagnostics = outcome.diagnostics.model_copy(update={"draws": draw_count, "simulation_error": measured.error})
    outcome = outcome._replace(
        diagnostics=diagnostics, maximum=measured.log_likelihood, fresh_by_person=measured.twin_by_person
    )
    if measured.excess > DOUBTFUL:
        outcome = outcome._replace(warnings=[*outcome.warnings, _too_few_draws(measured.error, draw_count, estimation)])
    if not measured.errors_are_noise or estimation.has_plain_draws:
        return outcome
    without_errors = {
        name: parameter if parameter.std_error is None else Parameter(estimate=parameter.estimate, note=_NOISE)
        for name, parameter in outcome.parameters.items()
    }
    return outcome._replace(parameters=without_errors, covariance=None)


def _too_few_draws(error: SimulationError, draw_count: int, estimation: Estimation) -> Problem:
    if estimation.has_plain_draws:
        remedy = "Leave out estimation.draws and estimation.draw_type, and the fit adapts its draws until it is exact."
    elif estimation.draws is not None:
        remedy = "Leave out estimation.draws, and the fit adds draws until it is exact."
    else:
        remedy = "Simplify the model, or set estimation.draws higher."
    detail = f"The fit depends on its draws. {simulation_error(error.model_dump(), draw_count)} {remedy}"
    return Problem("too_few_draws", detail)
