"""Add draws to a fit until its simulation error is negligible, or until more would cost too much."""

import math
from typing import NamedTuple

from ... import limits
from ...spec.estimation import Estimation
from ..fresh_draws import growth
from .curvature import Curvature, Optimum, keeping_curvature, measure_curvature, optimum_at, refine_by_newton
from .kernel_likelihood import KernelLikelihood
from .quasi_newton import Point
from .search import search
from .simulation_error import DOUBTFUL, Measured, measure_error, rough_excess

_MOST_NUMBERS = 2**28  # One pass may simulate this many utilities and scores, or else take the draws below.
_ALWAYS_ALLOWED = 2048
_HESSIAN_SAVING = 4  # The Hessian may take this many times fewer.
_NEAR = 0.02  # Within this many standard errors of the maximum, the Hessian is that of the maximum.
_SLACK = 1.5  # An error is itself measured with error, so missing the aim by less is not worth another fit.
_PATIENCE = 8  # A fault that draws may not cure is given this many times the first draws.


class _Counts(NamedTuple):
    """The Hessian takes many passes over the data, and seldom needs as many draws as the maximum does."""

    maximum: int
    hessian: int


def with_enough_draws(
    likelihood: KernelLikelihood, point: Point, estimation: Estimation
) -> tuple[KernelLikelihood, Optimum, Measured]:
    """Go on from a point near the maximum. Return the likelihood on the draws that it needed, and the error left."""
    first = likelihood.draw_count
    most = estimation.draws or max(_most_draws(likelihood), first)
    most_for_hessian = max(most // _HESSIAN_SAVING, first)
    counts = _Counts(maximum=first, hessian=first)
    if first < most:  # A first look at the error saves a Hessian on draws that are far too few.
        needed = min(first * growth(rough_excess(likelihood, point.values, estimation.seed)), most)
        counts = _Counts(maximum=needed, hessian=min(max(needed // 2, first), most_for_hessian))

    curvature = None
    while True:
        if counts.maximum > likelihood.draw_count:
            likelihood = likelihood.on_draws(counts.maximum, estimation.seed, estimation.draw_type)
            point = search(likelihood, point, _NEAR)
        optimum = _finish(likelihood, point, curvature, counts.hessian, estimation)
        if likelihood.reach(optimum.values) > 1:  # The draws held the search back, so judge its end on new ones.
            likelihood.adapt(optimum.values)
            curvature = measure_curvature(likelihood, optimum.values, optimum.curvature.sqrt_covariance)
            optimum = optimum_at(likelihood, optimum.values, curvature)
        measured = measure_error(likelihood, optimum, estimation.seed)
        needed = _needed(counts, measured, optimum, optimum.is_converged(likelihood), patience=_PATIENCE * first)
        needed = _Counts(maximum=min(max(needed), most), hessian=min(needed.hessian, most_for_hessian))
        if needed == counts:
            return likelihood, optimum, measured
        point = optimum.as_point()
        curvature = optimum.curvature if needed.hessian == counts.hessian else None
        counts = needed


def _finish(
    likelihood: KernelLikelihood, point: Point, curvature: Curvature | None, hessian_draws: int, estimation: Estimation
) -> Optimum:
    """Reach the maximum with an earlier curvature, or else with one that is measured on this many draws."""
    if curvature is None and hessian_draws == likelihood.draw_count:
        return refine_by_newton(likelihood, point)
    if curvature is None:
        on_fewer = likelihood.on_draws(hessian_draws, estimation.seed, estimation.draw_type)
        curvature = measure_curvature(on_fewer, point.values, point.sqrt_covariance)
    return keeping_curvature(likelihood, point, curvature)


def _needed(counts: _Counts, measured: Measured, optimum: Optimum, is_converged: bool, patience: int) -> _Counts:
    is_patient = counts.hessian < patience
    if is_patient and not is_converged:
        return counts._replace(hessian=max(patience, counts.maximum))
    if optimum.curvature.undetermined.any() and counts.maximum >= patience:
        return counts  # No draws settle a parameter that runs off.

    maximum, hessian = counts
    if measured.excess_of_maximum > _SLACK:
        maximum *= growth(measured.excess_of_maximum)
    can_settle = is_patient or measured.error.std_errors < 1  # Draws hardly settle a curvature that is near 0.
    if can_settle and measured.excess_of_hessian > (_SLACK if is_patient else DOUBTFUL):
        hessian *= growth(measured.excess_of_hessian)
    return _Counts(maximum, hessian)


def _most_draws(likelihood: KernelLikelihood) -> int:
    family = likelihood.family
    panel = likelihood.panel
    numbers_per_draw = panel.cells + panel.people * (len(family.noise_kinds) + family.numbers_per_draw)
    affordable = 2 ** math.floor(math.log2(_MOST_NUMBERS / numbers_per_draw))
    return min(max(affordable, _ALWAYS_ALLOWED), limits.DRAWS)
