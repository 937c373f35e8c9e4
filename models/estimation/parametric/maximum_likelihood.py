"""Fit a parametric family by maximum likelihood, on rising numbers of draws, and judge whether it has converged."""

import numpy as np

from ...errors import FitError, Problem, some
from ...families.logit_mixed import LogitMixed
from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Panel
from ...stored.manifest import Diagnostics
from ...training.prepare import Training
from ..adapted.placement import can_adapt, enough_for_moments
from ..adapted.searching import ROUGH_DRAWS
from ..choice_model import ChoiceModel
from ..outcome import Outcome
from ..progress import STANDARD_ERRORS, Progress
from .curvature import first_point, refine_by_newton
from .enough_draws import with_enough_draws
from .grid import GridLikelihood
from .inference import standard_errors
from .kernel_likelihood import KernelLikelihood
from .likelihood import Likelihood
from .logit import LogitLikelihood
from .multistart import best_of, multistart
from .quasi_newton import bfgs
from .search import FINE_TOLERANCE, ROUGH_TOLERANCE, search
from .simulation_report import with_simulation_error

START_CHOICES = 20_000  # A sample of this many choices is enough to find starting values.
_EARLY_DRAWS = (ROUGH_DRAWS, 256)  # A search goes through stages with these numbers of draws before it uses them all.
_LEAST_SAVING = 1.5  # An early stage is worth running if the last has at least this many times its draws.
_ROUGH_ITERATIONS = 25  # A mixed logit that needs more is weakly identified, and no better a start for them.
_REPLICATE_DRAWS = 256  # Replicates are checked on this many draws.
_AMPLE_FIRST_DRAWS = 512  # A fit starts with this many where they cannot be adapted, or cost next to nothing.
_CHEAP_UTILITIES = 2**22
_AT_BEST = 0.1  # A start has reached the best optimum if its log-likelihood is within this of it.


def rough_estimates(
    model: ChoiceModel[ParametricFamily], panel: Panel, seed: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """Return a `theta` that is good enough to start another model from, and its log-likelihood."""
    family = model.family
    draw_count = ROUGH_DRAWS if family.noise_kinds else 1
    draws = Draws(family.noise_kinds, draw_count, panel.people_in_table, seed, panel.device)
    likelihood = _likelihood(model.to(panel.device), panel, draws, draw_count, progress, adapting_seed=seed)
    start = first_point(likelihood, family.start)
    if family.noise_kinds:
        point = search(likelihood, start, ROUGH_TOLERANCE, _ROUGH_ITERATIONS)
    else:
        point = bfgs(likelihood, start, FINE_TOLERANCE)
    return likelihood.theta(point.values), point.log_likelihood


def maximise(
    model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress
) -> tuple[Outcome, Likelihood]:
    """Set the model's parameters to their estimates. Return the outcome, and a likelihood to check replicates on."""
    family = model.family
    estimation = training.spec.estimation
    stages = _stages(model.to(panel.device), training, panel, progress)
    likelihood = stages[-1]
    ends = multistart(stages, training, progress)
    best = best_of(ends)
    if not np.isfinite(best.log_likelihood):
        raise FitError("not_finite", "The likelihood is not finite at the start. Check 'start' and 'fixed'.")

    progress.begin(STANDARD_ERRORS, expected_ticks=len(best.values))
    if len(ends) > 1:
        likelihood.adapt(best.values)  # The draws are where the last start left them.
    simulation = None
    if family.noise_kinds:
        assert isinstance(likelihood, KernelLikelihood)
        likelihood, optimum, simulation = with_enough_draws(likelihood, best, estimation)
    else:
        optimum = refine_by_newton(likelihood, best)
    theta = likelihood.theta(optimum.values)
    parameters, covariance = standard_errors(likelihood, optimum, training)
    family.set_theta(theta * family.signs(theta))

    undetermined = np.array(family.parameter_names)[likelihood.free][optimum.curvature.undetermined].tolist()
    diagnostics = Diagnostics(
        converged=optimum.is_converged(likelihood),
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
    if simulation is None:
        return outcome, likelihood
    assert isinstance(likelihood, KernelLikelihood)
    outcome = with_simulation_error(outcome, likelihood, optimum, simulation, training)
    if family.may_diverge:
        return outcome, likelihood.on_draws(min(_REPLICATE_DRAWS, likelihood.draw_count), estimation.seed)
    return outcome, likelihood


def _stages(
    model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress
) -> list[Likelihood]:
    """Return cheap likelihoods, on fewer draws and a sample of the people, and then the one to maximise."""
    kinds = model.family.noise_kinds
    estimation = training.spec.estimation
    seed = estimation.seed
    all_draws = (estimation.draws or _first_draws(model.family, training, panel)) if kinds else 1
    draws = Draws(kinds, all_draws, panel.people_in_table, seed, panel.device, estimation.draw_type)
    adapting_seed = None if estimation.has_plain_draws else seed

    sample = panel.sample(START_CHOICES, seed)
    early_draws = [count for count in _EARLY_DRAWS if _LEAST_SAVING * count <= all_draws]
    if not early_draws and sample is not panel:
        early_draws = [all_draws]  # The sample still saves passes over everybody.
    early_stages = [_likelihood(model, sample, draws, count, progress, adapting_seed) for count in early_draws]
    return [*early_stages, _likelihood(model, panel, draws, all_draws, progress, adapting_seed)]


def _first_draws(family: ParametricFamily, training: Training, panel: Panel) -> int:
    draws = max(training.spec.model.default_draws, enough_for_moments(len(family.noise_kinds)))
    if not can_adapt(family, panel):
        return max(draws, _AMPLE_FIRST_DRAWS)
    while draws < _AMPLE_FIRST_DRAWS and 2 * draws * panel.cells <= _CHEAP_UTILITIES:
        draws *= 2
    return draws


def _likelihood(
    model: ChoiceModel[ParametricFamily],
    panel: Panel,
    draws: Draws,
    draw_count: int,
    progress: Progress,
    adapting_seed: int | None,
) -> Likelihood:
    """Choose the fastest form of the likelihood. The closed forms hold only under the logit link."""
    if model.link.is_logit and model.family.is_plain_logit:
        return LogitLikelihood(model.family, panel, progress.tick)
    is_grid = model.link.is_logit and isinstance(model.family, LogitMixed)
    likelihood_class = GridLikelihood if is_grid else KernelLikelihood
    return likelihood_class(model, panel, draws, draw_count, progress.tick, adapting_seed)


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
