"""Add draws to a fit until its simulation error is negligible, or until more would cost too much."""

import math

from ... import limits
from ...spec.estimation import Estimation
from ..fresh_draws import growth
from .curvature import Optimum, keeping_curvature, refine_by_newton
from .kernel_likelihood import KernelLikelihood
from .search import ROUGH_TOLERANCE, search
from .simulation_error import DOUBTFUL, Measured, measure_error

_MOST_NUMBERS = 2**29  # One pass may simulate this many utilities and scores, or else take the draws below.
_ALWAYS_ALLOWED = 2048
_PATIENCE = 8  # A fault that draws may not cure is given this many times the first draws.


def with_enough_draws(
    likelihood: KernelLikelihood, optimum: Optimum, estimation: Estimation
) -> tuple[KernelLikelihood, Optimum, Measured]:
    """Return the likelihood on the draws that were needed, its maximum, and the error that is left."""
    measured = measure_error(likelihood, optimum, estimation.seed)
    most = estimation.draws or _most_draws(likelihood)
    patience = _PATIENCE * likelihood.draw_count
    while likelihood.draw_count < most:
        is_converged = optimum.is_converged(likelihood)
        if likelihood.draw_count < patience:
            needs_more = measured.excess > 1 or not is_converged
        else:
            needs_more = _needs_still_more(optimum, measured)
        if not needs_more:
            break

        count = likelihood.draw_count * (growth(measured.excess) if is_converged else _PATIENCE)
        likelihood = likelihood.on_draws(min(count, most), estimation.seed, estimation.draw_type)
        point = search(likelihood, optimum.as_point(), ROUGH_TOLERANCE)
        if is_converged and measured.excess_of_hessian <= 1:
            optimum = keeping_curvature(likelihood, point, optimum.curvature)
        else:
            optimum = refine_by_newton(likelihood, point)
        measured = measure_error(likelihood, optimum, estimation.seed)
    return likelihood, optimum, measured


def _needs_still_more(optimum: Optimum, measured: Measured) -> bool:
    """No draws settle a parameter that runs off, and few settle the last digits of a curvature near 0."""
    if optimum.curvature.undetermined.any():
        return False
    return measured.excess_of_maximum > 1 or measured.excess_of_hessian > DOUBTFUL


def _most_draws(likelihood: KernelLikelihood) -> int:
    family = likelihood.family
    panel = likelihood.panel
    numbers_per_draw = panel.cells + panel.people * (len(family.noise_kinds) + family.numbers_per_draw)
    affordable = 2 ** math.floor(math.log2(_MOST_NUMBERS / numbers_per_draw))
    return min(max(affordable, _ALWAYS_ALLOWED), limits.DRAWS)
