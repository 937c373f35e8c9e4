"""Add draws to a fit until its simulation error is negligible, or until more would cost too much."""

import math
from typing import NamedTuple

from ... import limits
from ...spec.estimation import Estimation
from ..fresh_draws import growth
from .curvature import Optimum, keeping_curvature, measure_curvature, refine_by_newton
from .kernel_likelihood import KernelLikelihood
from .search import ROUGH_TOLERANCE, search
from .simulation_error import DOUBTFUL, Measured, measure_error

_MOST_NUMBERS = 2**29  # One pass may simulate this many utilities and scores, or else take the draws below.
_ALWAYS_ALLOWED = 2048
_PATIENCE = 8  # A fault that draws may not cure is given this many times the first draws.


class _Counts(NamedTuple):
    """The Hessian takes many passes over the data, and seldom needs as many draws as the maximum does."""

    maximum: int
    hessian: int


def with_enough_draws(
    likelihood: KernelLikelihood, optimum: Optimum, estimation: Estimation
) -> tuple[KernelLikelihood, Optimum, Measured]:
    """Return the likelihood on the draws that were needed, its maximum, and the error that is left."""
    first = likelihood.draw_count
    most = estimation.draws or max(_most_draws(likelihood), first)
    counts = _Counts(maximum=first, hessian=first)
    while True:
        measured = measure_error(likelihood, optimum, estimation.seed)
        needed = _needed(counts, measured, optimum, optimum.is_converged(likelihood), patience=_PATIENCE * first)
        needed = _Counts(maximum=min(max(needed), most), hessian=min(needed.hessian, most))
        if needed == counts:
            return likelihood, optimum, measured

        if needed.maximum > counts.maximum:
            likelihood = likelihood.on_draws(needed.maximum, estimation.seed, estimation.draw_type)
        point = search(likelihood, optimum.as_point(), ROUGH_TOLERANCE)
        if needed.hessian == needed.maximum:
            optimum = refine_by_newton(likelihood, point)
        elif needed.hessian == counts.hessian:
            optimum = keeping_curvature(likelihood, point, optimum.curvature)
        else:
            near = keeping_curvature(likelihood, point, optimum.curvature).as_point()
            on_fewer = likelihood.on_draws(needed.hessian, estimation.seed, estimation.draw_type)
            optimum = keeping_curvature(
                likelihood, near, measure_curvature(on_fewer, near.values, near.sqrt_covariance)
            )
        counts = needed


def _needed(counts: _Counts, measured: Measured, optimum: Optimum, is_converged: bool, patience: int) -> _Counts:
    is_patient = counts.hessian < patience
    if is_patient and not is_converged:
        return counts._replace(hessian=max(patience, counts.maximum))
    if optimum.curvature.undetermined.any() and counts.maximum >= patience:
        return counts  # No draws settle a parameter that runs off.

    maximum, hessian = counts
    if measured.excess_of_maximum > 1:
        maximum *= growth(measured.excess_of_maximum)
    if measured.excess_of_hessian > (1 if is_patient else DOUBTFUL):  # Few draws settle a curvature that is near 0.
        hessian *= growth(measured.excess_of_hessian)
    return _Counts(maximum, hessian)


def _most_draws(likelihood: KernelLikelihood) -> int:
    family = likelihood.family
    panel = likelihood.panel
    numbers_per_draw = panel.cells + panel.people * (len(family.noise_kinds) + family.numbers_per_draw)
    affordable = 2 ** math.floor(math.log2(_MOST_NUMBERS / numbers_per_draw))
    return min(max(affordable, _ALWAYS_ALLOWED), limits.DRAWS)
