"""Report a fit's simulation error, warn of a large one, and take away standard errors that are mostly noise."""

from ...display.text import simulation_error
from ...errors import Problem
from ...spec.estimation import Estimation
from ...stored.manifest import Parameter, SimulationError
from ...training.prepare import Training
from ..outcome import Outcome
from .curvature import Optimum, measure_curvature
from .inference import standard_errors
from .kernel_likelihood import KernelLikelihood
from .simulation_error import DOUBTFUL, Measured, twin_of

_MOST_NOISE = 1.5  # A standard error is mostly noise if the twin draws change it by more than this factor.
_NOTE = "Its error would be mostly simulation noise."


def with_simulation_error(
    outcome: Outcome, likelihood: KernelLikelihood, optimum: Optimum, measured: Measured, training: Training
) -> Outcome:
    """Plain draws keep their standard errors, since they are there to reproduce those of other packages."""
    estimation = training.spec.estimation
    diagnostics = {"draws": likelihood.draw_count, "simulation_error": measured.error}
    outcome = outcome._replace(
        maximum=measured.log_likelihood,
        fresh_by_person=measured.twin_by_person,
        diagnostics=outcome.diagnostics.model_copy(update=diagnostics),
    )
    if max(measured.excess_of_maximum, measured.excess_of_hessian) <= DOUBTFUL:
        return outcome

    warning = _too_few_draws(measured.error, likelihood.draw_count, estimation)
    outcome = outcome._replace(warnings=[*outcome.warnings, warning])
    if likelihood.is_plain:
        return outcome
    noisy = _with_noisy_errors(outcome.parameters, likelihood, optimum, measured, training)
    if not noisy:
        return outcome
    without_errors = {name: Parameter(estimate=outcome.parameters[name].estimate, note=_NOTE) for name in noisy}
    return outcome._replace(parameters=outcome.parameters | without_errors, covariance=None, theta_covariance=None)


def _with_noisy_errors(
    parameters: dict[str, Parameter],
    likelihood: KernelLikelihood,
    optimum: Optimum,
    measured: Measured,
    training: Training,
) -> list[str]:
    """Name the parameters whose errors the twin draws do not confirm, or all where noise outweighs the errors."""
    errors = {name: one.robust_std_error for name, one in parameters.items() if one.robust_std_error is not None}
    if measured.error.estimates > 1:
        return list(errors)
    twin = twin_of(likelihood, training.spec.estimation.seed)
    curvature = measure_curvature(twin, optimum.values, optimum.curvature.sqrt_covariance)
    by_twin = standard_errors(twin, optimum._replace(curvature=curvature), training).parameters
    return [
        name
        for name, error in errors.items()
        if not error / _MOST_NOISE <= (by_twin[name].robust_std_error or 0) <= error * _MOST_NOISE
    ]


def _too_few_draws(error: SimulationError, draw_count: int, estimation: Estimation) -> Problem:
    if estimation.has_plain_draws:
        remedy = "Leave out estimation.draws and estimation.draw_type, and the fit adapts its draws until it is exact."
    elif estimation.draws is not None:
        remedy = "Leave out estimation.draws, and the fit adds draws until it is exact."
    else:
        remedy = "Simplify the model, or set estimation.draws higher."
    detail = f"The fit depends on its draws. {simulation_error(error.model_dump(), draw_count)} {remedy}"
    return Problem("too_few_draws", detail)
