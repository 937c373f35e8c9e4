"""Evaluate a model on draws that its fit never used: person by person, or choice by choice."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..families.base import Family
from ..kernel.draws import Draws
from ..kernel.panel import Block, Panel
from .adapted.placement import Placement
from .choice_model import ChoiceModel

_FRESH_STREAM = 1  # With the seed, it picks draws that the fit did not use.
_NEGLIGIBLE = 0.15
_NEGLIGIBLE_PER_ROOT_PERSON = 0.005
_RATE = 0.7  # The error falls about as this power of the number of draws.
_MOST_DOUBLINGS = 3  # An error that is far too large is badly measured, so draws grow by no more than this at once.
_LOG_UNDERFLOW = -60  # A log-probability below this is found again in logarithms, since float32 may have lost it.
_TIE = 1e-6  # Probabilities that differ by less than this share count as equal.


class Marginals(NamedTuple):
    """Each choice taken alone, as it would be predicted for a stranger."""

    observations: np.ndarray  # [N]
    copies: np.ndarray  # [N], how many choices each stands for
    log_chosen: np.ndarray  # [N], the log-probability of the chosen alternative
    likeliest_slot: np.ndarray  # [N]


@torch.no_grad()
def log_likelihoods(
    model: ChoiceModel, panel: Panel, placement: Placement, draw_count: int, seed: int, twin: bool = False
) -> np.ndarray:
    """Return each person's panel log-likelihood [P], without their weight. A twin has other draws again."""
    source = _source(model.family, panel, draw_count, (seed, _FRESH_STREAM, twin))
    by_person = np.empty(panel.people)  # Many small arrays between the large ones would fragment the heap.
    start = 0
    for block in _blocks(model, panel, source, holds_utilities=False):
        draws = placement.draws(model.family, block, source)
        stop = start + len(block.people)
        by_person[start:stop] = model(block.batch, draws, _precision(model.family, block)).cpu().numpy()
        start = stop
    return by_person


def pooled(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return people's log-likelihoods [P] on both of two twin sets of draws, and the error of their weighted total."""
    error = log_likelihood_error((first - second) / math.sqrt(2), weights)  # Pooling halves the variance.
    return np.logaddexp(first, second) - math.log(2), error


def log_likelihood_error(twin_gaps: np.ndarray, weights: np.ndarray) -> float:
    """Return the root mean square error of a weighted total, from the gaps [P] between people's twin results.

    The logarithm of an unbiased estimate falls short by half its variance.
    """
    variances = twin_gaps**2 / 2
    return math.hypot(math.sqrt(weights**2 @ variances), weights @ variances / 2)


def negligible_log_likelihood(panel: Panel) -> float:
    """Return an error that changes no comparison of models. Their chance differences grow as the root of the people."""
    return max(_NEGLIGIBLE, _NEGLIGIBLE_PER_ROOT_PERSON * math.sqrt(panel.counted_people))


def growth(excess: float) -> int:
    """Return the power of 2 by which draws must grow, where their error is this many times the negligible one."""
    if not excess > 1:
        return 1
    return 2 ** math.ceil(min(math.log2(excess) / _RATE, _MOST_DOUBLINGS))


@torch.no_grad()
def marginals(model: ChoiceModel, panel: Panel, draw_count: int, seed: int) -> Marginals:
    observations = np.empty(panel.task_count, int)
    copies = np.empty(panel.task_count, int)
    log_chosen = np.empty(panel.task_count, float)
    likeliest_slot = np.empty(panel.task_count, int)
    start = 0
    source = _source(model.family, panel, draw_count, (seed, _FRESH_STREAM))
    for block in _blocks(model, panel, source, holds_utilities=True):
        batch = model.with_terms(block.batch)
        utility = model.family(batch, source.noise(block.people))
        log_weights = utility.log_weights
        if log_weights is None:
            log_weights = torch.zeros_like(utility.factors[:1, 0]).log_softmax(dim=1)
        utilities = model.adjusted_utilities(batch, utility)
        probabilities, block_log_chosen = _average_over_draws(utilities, log_weights)

        is_real = block.observations >= 0  # The other tasks are padding.
        stop = start + int(is_real.sum())
        observations[start:stop] = block.observations[is_real].cpu().numpy()
        copies[start:stop] = block.copies[:, None].expand_as(is_real)[is_real].cpu().numpy()
        log_chosen[start:stop] = block_log_chosen[is_real].cpu().numpy()
        likeliest_slot[start:stop] = _likeliest_slot(probabilities, block.slots)[is_real].cpu().numpy()
        start = stop
    return Marginals(observations, copies, log_chosen, likeliest_slot)


def _source(family: Family, panel: Panel, draw_count: int, seed: tuple[int, ...]) -> Draws:
    return Draws(family.noise_kinds, draw_count if family.noise_kinds else 1, panel.people_in_table, seed, panel.device)


def _blocks(model: ChoiceModel, panel: Panel, source: Draws, *, holds_utilities: bool) -> Iterator[Block]:
    """Blocks are smaller for a caller that holds the utilities of every draw."""
    per_person = 2 * (source.dimensions + model.family.numbers_per_draw) * source.count
    per_cell = panel.buckets[0].batch.terms.shape[-1] + model.numbers_per_cell(source.count, panel.device)
    if holds_utilities:
        per_cell += source.count
    return panel.chunks(per_person, per_cell)


def _precision(family: Family, block: Block) -> torch.dtype:
    return torch.float32 if family.noise_kinds else block.batch.terms.dtype


def _average_over_draws(utilities: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probabilities [P,T,J] and the logarithm of the chosen one's [P,T]. It shifts `utilities` in place."""
    utilities.sub_(utilities.amax(dim=2, keepdim=True))
    odds = utilities.mul(math.log2(math.e)).exp2_()  # [P,T,J,R]
    total = odds.sum(dim=2)  # [P,T,R]
    weight_over_total = log_weights.exp()[:, None] / total  # [P,T,R]
    probabilities = (odds @ weight_over_total[..., None].to(odds.dtype))[..., 0]
    log_chosen = probabilities[:, :, 0].double().log()
    if log_chosen.min() < _LOG_UNDERFLOW:
        log_chosen = (utilities[:, :, 0] - total.log() + log_weights[:, None]).logsumexp(dim=-1)
    return probabilities, log_chosen


def _likeliest_slot(probabilities: Tensor, slots: Tensor) -> Tensor:
    """Ties go to the earliest slot of the table, not to the chosen alternative, which stands first in a block."""
    is_likeliest = probabilities >= probabilities.amax(dim=2, keepdim=True) * (1 - _TIE)
    return torch.where(is_likeliest, slots, slots.max()).amin(dim=2)
