"""Fit a parametric family by maximum likelihood, and judge whether it has converged."""

import numpy as np

from ...errors import FitError, Problem, some
from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Panel
from ...stored.manifest import Diagnostics
from ...training.prepare import Training
from ..adapted.searching import ROUGH_DRAWS
from ..choice_model import ChoiceModel
from ..outcome import Outcome
from ..progress import STANDARD_ERRORS, Progress
from .curvature import Optimum, first_point, refine_by_newton
from .enough_draws import with_enough_draws
from .inference import standard_errors
from .kernel_likelihood import KernelLikelihood
from .likelihood import Likelihood
from .multistart import best_of, multistart
from .quasi_newton import Point, bfgs
from .search import FINE_TOLERANCE, ROUGH_TOLERANCE, search
from .simulation_report import with_simulation_error
from .stages import fastest_likelihood, stages_for

_ROUGH_ITERATIONS = 25  # A mixed logit that needs more is weakly identified, and no better a start for them.
_REPLICATE_DRAWS = 256  # Replicates are checked on this many draws.
_AT_BEST = 0.1  # A start has reached the best optimum if its log-likelihood is within this of it.


def fit_roughly(model: ChoiceModel[ParametricFamily], panel: Panel, training: Training, progress: Progress) -> float:
    """Set the model's parameters well enough to start another model from, and return its log-likelihood."""
    family = model.family
    seed = training.spec.estimation.seed
    draw_count = ROUGH_DRAWS if family.noise_kinds else 1
    draws = Draws(family.noise_kinds, draw_count, panel.people_in_table, seed, panel.device)
    likelihood = fastest_likelihood(model.to(panel.device), panel, draws, draw_count, progress, adapting_seed=seed)
    start = first_point(likelihood, likelihood.parameters.start({}))
    if family.noise_kinds:
        point = search(likelihood, start, ROUGH_TOLERANCE, _ROUGH_ITERATIONS)
    else:
        point = bfgs(likelihood, start, FINE_TOLERANCE)
    likelihood.parameters.write(likelihood.theta(point.values))
    return point.log_likelihood


def maximise(
    model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress
) -> tuple[Outcome, Likelihood]:
    """Set the model's parameters to their estimates. Return the outcome, and a likelihood to check replicates on."""
    estimation = training.spec.estimation
    stages = stages_for(model.to(panel.device), training, panel, progress)
    likelihood = stages[-1]
    ends = multistart(stages, training, progress)
    best = best_of(ends)
    if not np.isfinite(best.log_likelihood):
        raise FitError("not_finite", "The likelihood is not finite at the start. Check 'start' and 'fixed'.")

    progress.begin(STANDARD_ERRORS, expected_ticks=len(best.values))
    if not (model.family.noise_kinds and isinstance(likelihood, KernelLikelihood)):
        return _conclude(likelihood, refine_by_newton(likelihood, best), ends, training), likelihood

    if len(ends) > 1:
        likelihood.adapt(best.values)  # The draws are where the last start left them.
    likelihood, optimum, measured = with_enough_draws(likelihood, best, estimation)
    outcome = _conclude(likelihood, optimum, ends, training)
    outcome = with_simulation_error(outcome, likelihood, optimum, measured, training)
    if likelihood.may_diverge.any():  # Only then are replicates evaluated.
        likelihood = likelihood.on_draws(min(_REPLICATE_DRAWS, likelihood.draw_count), estimation.seed)
    return outcome, likelihood


def _conclude(likelihood: Likelihood, optimum: Optimum, ends: list[Point], training: Training) -> Outcome:
    """Set the model's parameters to the optimum, and report it."""
    family = likelihood.family
    theta = likelihood.theta(optimum.values)
    inference = standard_errors(likelihood, optimum, training)
    likelihood.parameters.write(theta * likelihood.parameters.signs(theta))

    highest = best_of(ends).log_likelihood
    diagnostics = Diagnostics(
        converged=optimum.is_converged(likelihood),
        distance_to_optimum=optimum.distance,
        starts=len(ends),
        starts_at_best=sum(end.log_likelihood > highest - max(_AT_BEST, likelihood.rounding) for end in ends),
    )
    undetermined = np.array(likelihood.parameters.free_names)[optimum.curvature.undetermined].tolist()
    return Outcome(
        parameters=inference.parameters,
        covariance=inference.covariance,
        theta_covariance=inference.theta_covariance,
        free_parameters=len(optimum.values),
        maximum=optimum.log_likelihood * likelihood.panel.weight_scale,
        diagnostics=diagnostics,
        warnings=_warnings(undetermined, family.may_diverge, diagnostics),
    )


def _warnings(undetermined: list[str], may_diverge: set[str], diagnostics: Diagnostics) -> list[Problem]:
    warnings = []
    harmful = [name for name in undetermined if name not in may_diverge]
    if harmful:
        detail = (
            f"The data do not determine {some(harmful, 10)}: the likelihood is flat or still rising there. "
            "Do not use these estimates. Drop or fix those parameters, or simplify the model."
        )
        warnings.append(Problem("not_converged", detail))
    elif not diagnostics.converged:
        detail = (
            f"The search stopped {diagnostics.distance_to_optimum:.2g} standard errors short of a maximum. Do not "
            "use these estimates. Try more draws, more starts or other starting values."
        )
        warnings.append(Problem("not_converged", detail))
    elif undetermined:
        detail = (
            f"{some(undetermined, 10)} take a probability to 0 or 1, as happens with a rare category or an empty "
            "tail. Their values mean nothing; the other estimates stand."
        )
        warnings.append(Problem("boundary_parameters", detail))
    if diagnostics.starts_at_best == 1 and diagnostics.starts != 1:
        detail = f"Only 1 of {diagnostics.starts} starts reached this optimum, so a better one may exist. Try more."
        warnings.append(Problem("starts_disagree", detail))
    return warnings
