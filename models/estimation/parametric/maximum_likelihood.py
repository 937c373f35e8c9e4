"""Fit a parametric family: rising numbers of draws, and several starts where they help."""

from itertools import pairwise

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
from ..outcome import Outcome, Progress
from .curvature import carried_over, finish, first_root
from .grid import GridLikelihood
from .inference import standard_errors
from .likelihood import KernelLikelihood, Likelihood
from .logit import LogitLikelihood
from .quasi_newton import Point, climb

START_CHOICES = 20_000  # a start needs no more
_EARLY_STAGES = (64, 256)
_ROUGH = 0.3  # the tolerance of an early stage, in standard errors
_ROUGH_ITERATIONS = 25  # a mixed logit that needs more is weakly identified, and no better a start for them
_CLOSE = 0.005  # and of the last
_CONVERGED = 0.01  # in standard errors
_LONG_HISTORY = 50  # tasks
_HOPS, _HOP_LENGTH = 8, 3  # further starts, and their distance from the best so far in standard errors
_TRIAL_HOPS, _SAME_PEAK = 2, 0.01
_MERGED, _SAME_OPTIMUM = 1e-3, 0.1  # in log-likelihood


def rough_estimates(
    model: ChoiceModel[ParametricFamily], panel: Panel, seed: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """Parameters and a log-likelihood that are good enough to start another model from."""
    family = model.family
    count = _EARLY_STAGES[0] if family.noise else 1
    draws = Draws(family.noise, count, panel.units, seed, panel.device)
    likelihood = _likelihood(model.to(panel.device), panel, draws, count, progress)
    values, _, root = _starting_point(likelihood, family.start)
    if family.noise:
        point = climb(likelihood, values, root, _ROUGH, _ROUGH_ITERATIONS)
    else:
        point = climb(likelihood, values, root, _CLOSE)
    return likelihood.theta(point.values), point.log_likelihood


def maximise(model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress) -> Outcome:
    family = model.family
    spec, estimation = training.spec, training.spec.estimation
    count = (estimation.draws or spec.model.default_draws) if family.noise else 1
    draws = Draws(family.noise, count, panel.units, estimation.seed, panel.device, estimation.draw_type)
    model.to(panel.device)
    sample = panel.sample(START_CHOICES, estimation.seed)
    early = [stage for stage in _EARLY_STAGES if stage * 3 // 2 <= count] or [count] * (sample is not panel)
    stages = [_likelihood(model, sample, draws, stage, progress) for stage in early]
    stages.append(_likelihood(model, panel, draws, count, progress))

    points = _search(stages, training, progress)
    best = max(points, key=_height)
    if not np.isfinite(best.log_likelihood):
        raise FitError("not_finite", "The likelihood is not finite at the start. Check 'start' and 'fixed'.")

    progress.begin("standard errors", 0.7, 0.85, ticks=len(best.values))
    likelihood = stages[-1]
    optimum = finish(likelihood, best)
    theta = likelihood.theta(optimum.values)
    with torch.no_grad():
        family.theta.copy_(torch.as_tensor(theta * family.signs(theta)))
    parameters, covariance = standard_errors(likelihood, optimum, training)
    undetermined = np.array(family.names)[likelihood.free][optimum.undetermined].tolist()
    diagnostics = Diagnostics(
        converged=optimum.distance < _CONVERGED and set(undetermined) <= family.may_diverge,
        draws=count if family.noise else None,
        distance_to_optimum=optimum.distance,
        starts=len(points),
        starts_at_best=sum(point.log_likelihood > best.log_likelihood - _SAME_OPTIMUM for point in points),
    )
    warnings = _warnings(undetermined, family.may_diverge, diagnostics)
    maximum = optimum.log_likelihood * panel.weight_scale
    if family.may_diverge and count > _EARLY_STAGES[-1]:  # its replicates will be checked, which needs few draws
        likelihood = _likelihood(model, panel, draws, _EARLY_STAGES[-1], progress)
    return Outcome(parameters, covariance, len(optimum.values), maximum, diagnostics, warnings, likelihood)


def _search(stages: list[Likelihood], training: Training, progress: Progress) -> list[Point]:
    """Where each start ends."""
    spec, last = training.spec, stages[-1]
    family = last.family
    random, starts = np.random.default_rng(spec.estimation.seed), spec.estimation.starts or spec.model.default_starts
    # A few draws decide the likelihood of a long history, which leaves several small peaks close together.
    lumpy = family.noise and np.bincount(training.person[training.parts["train"]]).max() > _LONG_HISTORY
    total = starts + (_HOPS if lumpy and not spec.estimation.starts and last.free.any() else 0)
    points: list[Point] = []
    ends: list[tuple[float, Point]] = []  # with heights after the early stages; starts that meet there go on as one
    for number in range(total):
        progress.begin("estimating", 0.05 + 0.65 * number / total, 0.05 + 0.65 * (number + 1) / total, ticks=60)
        if number < starts:
            start = family.another_start(random) if number else family.start | spec.start
            point = _through_early(stages, _starting_point(stages[0], start))
            met = next((end for height, end in ends if abs(height - _height(point)) < _MERGED), None)
            points.append(met or _to_the_top(last, point))
            ends.append((_height(point), points[-1]))
        elif number == starts + _TRIAL_HOPS and np.ptp(list(map(_height, points))) < _SAME_PEAK:
            break  # they all came back to one peak, so this likelihood is smooth
        else:
            best = max(points, key=_height)
            hop = _HOP_LENGTH * best.root @ random.normal(size=len(best.values))
            points.append(_to_the_top(last, best._replace(values=best.values + hop)))
    return points


def _height(point: Point) -> float:
    return point.log_likelihood


def _likelihood(
    model: ChoiceModel[ParametricFamily], panel: Panel, draws: Draws, count: int, progress: Progress
) -> Likelihood:
    if model.link.is_logit and model.family.is_plain_logit:
        return LogitLikelihood(model.family, panel, progress.tick)
    if model.link.is_logit and isinstance(model.family, LogitMixed):
        return GridLikelihood(model, panel, draws, count, progress.tick)
    return KernelLikelihood(model, panel, draws, count, progress.tick)


def _starting_point(likelihood: Likelihood, start: dict[str, float]) -> Point:
    values = likelihood.family.vector(start, 0.0)[likelihood.free]
    return Point(values, np.nan, first_root(likelihood, values))


def _through_early(stages: list[Likelihood], point: Point) -> Point:
    """With no early stage, its height stays NaN, which meets no other."""
    for stage, following in pairwise(stages):
        point = climb(stage, *_conventional(stage, point), _ROUGH if stage.family.noise else _CLOSE)
        point = carried_over(point, stage, following)
    return point


def _to_the_top(likelihood: Likelihood, point: Point) -> Point:
    point = climb(likelihood, *_conventional(likelihood, point), _CLOSE)
    values, root = _conventional(likelihood, point)
    return point if np.array_equal(values, point.values) else climb(likelihood, values, root, _CLOSE)


def _conventional(likelihood: Likelihood, point: Point) -> tuple[np.ndarray, np.ndarray]:
    signs = likelihood.family.signs(likelihood.theta(point.values))[likelihood.free]
    return point.values * signs, point.root * signs[:, None]


def _warnings(undetermined: list[str], may_diverge: set[str], diagnostics: Diagnostics) -> list[Problem]:
    warnings = []
    if harmful := [name for name in undetermined if name not in may_diverge]:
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
