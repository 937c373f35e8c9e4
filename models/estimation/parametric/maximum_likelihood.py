"""Fit a parametric family by maximum likelihood, on rising numbers of draws, and judge whether it has converged."""

import numpy as np
import torch

from ...errors import FitError, Problem, some
from ...families.logit_mixed import LogitMixed
from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Panel
from ...stored.manifest import Diagnostics
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from ..outcome import Outcome
from ..progress import STANDARD_ERRORS, Progress
from .curvature import first_point, refine_by_newton
from .grid import GridLikelihood
from .inference import standard_errors
from .likelihood import KernelLikelihood, Likelihood
from .logit import LogitLikelihood
from .multistart import FINE_TOLERANCE, ROUGH_TOLERANCE, best_of, multistart
from .quasi_newton import bfgs

START_CHOICES = 20_000  # A sample of this many choices is enough to find starting values.
_EARLY_DRAWS = (64, 256)  # A search goes through stages with these numbers of draws before it uses them all.
_LEAST_SAVING = 1.5  # An early stage is worth running if the last has at least this many times its draws.
_ROUGH_ITERATIONS = 25  # A mixed logit that needs more is weakly identified, and no better a start for them.
_CONVERGED = 0.01  # The estimates must be within this many standard errors of the maximum.
_AT_BEST = 0.1  # A start has reached the best optimum if its log-likelihood is within this of it.


def rough_estimates(
    model: ChoiceModel[ParametricFamily], panel: Panel, seed: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """Return a `theta` that is good enough to start another model from, and its log-likelihood."""
    family = model.family
    draw_count = _EARLY_DRAWS[0] if family.noise_kinds else 1
    draws = Draws(family.noise_kinds, draw_count, panel.people_in_table, seed, panel.device)
    likelihood = _likelihood(model.to(panel.device), panel, draws, draw_count, progress)
    start = first_point(likelihood, family.start)
    if family.noise_kinds:
        point = bfgs(likelihood, start, ROUGH_TOLERANCE, _ROUGH_ITERATIONS)
    else:
        point = bfgs(likelihood, start, FINE_TOLERANCE)
    return likelihood.theta(point.values), point.log_likelihood


def maximise(
    model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress
) -> tuple[Outcome, Likelihood]:
    """Set the model's parameters to their estimates. Return the outcome, and a likelihood to check replicates on."""
    family = model.family
    estimation = training.spec.estimation
    draw_count = 1
    if family.noise_kinds:
        draw_count = estimation.draws or training.spec.model.default_draws
    draws = Draws(
        family.noise_kinds, draw_count, panel.people_in_table, estimation.seed, panel.device, estimation.draw_type
    )
    model.to(panel.device)
    early_stages = _early_stages(model, panel, draws, estimation.seed, progress)
    likelihood = _likelihood(model, panel, draws, draw_count, progress)

    ends = multistart([*early_stages, likelihood], training, progress)
    best = best_of(ends)
    if not np.isfinite(best.log_likelihood):
        raise FitError("not_finite", "The likelihood is not finite at the start. Check 'start' and 'fixed'.")

    progress.begin(STANDARD_ERRORS, expected_ticks=len(best.values))
    optimum = refine_by_newton(likelihood, best)
    theta = likelihood.theta(optimum.values)
    with torch.no_grad():
        family.theta.copy_(torch.as_tensor(theta * family.signs(theta)))
    parameters, covariance = standard_errors(likelihood, optimum, training)

    undetermined = np.array(family.parameter_names)[likelihood.free][optimum.undetermined].tolist()
    diagnostics = Diagnostics(
        converged=optimum.distance < _CONVERGED and set(undetermined) <= family.may_diverge,
        draws=draw_count if family.noise_kinds else None,
        distance_to_optimum=optimum.distance,
        starts=len(ends),
        starts_at_best=sum(end.log_likelihood > best.log_likelihood - _AT_BEST for end in ends),
    )
    outcome = Outcome(
        parameters=parameters,
        covariance=covariance,
        free_parameters=len(optimum.values),
        maximum=optimum.log_likelihood * panel.weight_scale,
        diagnostics=diagnostics,
        warnings=_warnings(undetermined, family.may_diverge, diagnostics),
    )
    if family.may_diverge and draw_count > _EARLY_DRAWS[-1]:  # Its replicates will be checked, which needs few draws.
        return outcome, _likelihood(model, panel, draws, _EARLY_DRAWS[-1], progress)
    return outcome, likelihood


def _early_stages(
    model: ChoiceModel[ParametricFamily], panel: Panel, draws: Draws, seed: int, progress: Progress
) -> list[Likelihood]:
    """Return cheaper likelihoods, on fewer draws and a sample of the people, that bring a search near the maximum."""
    sample = panel.sample(START_CHOICES, seed)
    draw_counts = [count for count in _EARLY_DRAWS if _LEAST_SAVING * count <= draws.count]
    if not draw_counts and sample is not panel:
        draw_counts = [draws.count]  # The sample still saves passes over everybody.
    return [_likelihood(model, sample, draws, count, progress) for count in draw_counts]


def _likelihood(
    model: ChoiceModel[ParametricFamily], panel: Panel, draws: Draws, draw_count: int, progress: Progress
) -> Likelihood:
    """Choose the fastest form of the likelihood. The closed forms hold only under the logit link."""
    if model.link.is_logit and model.family.is_plain_logit:
        return LogitLikelihood(model.family, panel, progress.tick)
    if model.link.is_logit and isinstance(model.family, LogitMixed):
        return GridLikelihood(model, panel, draws, draw_count, progress.tick)
    return KernelLikelihood(model, panel, draws, draw_count, progress.tick)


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
