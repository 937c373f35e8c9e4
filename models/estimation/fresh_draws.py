"""Evaluate a model on draws that its fit never used: person by person, or choice by choice."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..families.base import Family, Utility
from ..kernel.draws import Draws
from ..kernel.panel import Batch, Block, Panel
from ..links.base import Link
from .choice_model import ChoiceModel

_FRESH_STREAM = 1  # With the seed, it picks draws that the fit did not use.
_LOG_UNDERFLOW = -60  # A log-probability below this is found again in logarithms, since float32 may have lost it.
_TIE = 1e-6  # Probabilities that differ by less than this share count as equal.


class Marginals(NamedTuple):
    """Each choice taken alone, as it would be predicted for a stranger."""

    tasks: np.ndarray  # [N]
    log_chosen: np.ndarray  # [N], the log-probability of the chosen alternative
    likeliest_slot: np.ndarray  # [N]


@torch.no_grad()
def log_likelihoods(model: ChoiceModel, panel: Panel, draw_count: int, seed: int) -> np.ndarray:
    """Return each person's panel log-likelihood [P], times their weight on a scale that averages 1."""
    by_person = np.empty(panel.people)  # Many small arrays between the large ones would fragment the heap.
    start = 0
    for block, noise in _blocks(model, panel, draw_count, seed, holds_utilities=False):
        weighted = model(block.batch, noise, _precision(model.family, block)) * block.weight
        stop = start + len(weighted)
        by_person[start:stop] = weighted.cpu().numpy()
        start = stop
    return by_person


@torch.no_grad()
def marginals(model: ChoiceModel, panel: Panel, draw_count: int, seed: int) -> Marginals:
    tasks = np.empty(panel.task_count, int)
    log_chosen = np.empty(panel.task_count, float)
    likeliest_slot = np.empty(panel.task_count, int)
    start = 0
    for block, noise in _blocks(model, panel, draw_count, seed, holds_utilities=True):
        utility = model.family(block.batch, noise)
        log_weights = utility.log_weights
        if log_weights is None:
            log_weights = torch.zeros_like(utility.factors[:1, 0]).log_softmax(dim=1)
        utilities = _adjusted_utilities(model.link, utility, block.batch)
        probabilities, block_log_chosen = _average_over_draws(utilities, log_weights)

        is_real = block.task_index >= 0  # The other tasks are padding.
        stop = start + int(is_real.sum())
        tasks[start:stop] = block.task_index[is_real].cpu().numpy()
        log_chosen[start:stop] = block_log_chosen[is_real].cpu().numpy()
        likeliest_slot[start:stop] = _likeliest_slot(probabilities, block.slots)[is_real].cpu().numpy()
        start = stop
    return Marginals(tasks, log_chosen, likeliest_slot)


def _blocks(
    model: ChoiceModel, panel: Panel, draw_count: int, seed: int, *, holds_utilities: bool
) -> Iterator[tuple[Block, Tensor]]:
    """Yield each block with its noise. Blocks are smaller for a caller that holds the utilities of every draw."""
    family = model.family
    if not family.noise_kinds:
        draw_count = 1
    draws = Draws(family.noise_kinds, draw_count, panel.people_in_table, (seed, _FRESH_STREAM), panel.device)
    per_person = 2 * (draws.dimensions + family.numbers_per_draw) * draw_count
    per_cell = panel.buckets[0].batch.terms.shape[-1] + model.numbers_per_cell(draw_count, panel.device)
    if holds_utilities:
        per_cell += draw_count
    for block in panel.chunks(per_person, per_cell):
        yield block, draws.noise(block.people).to(_precision(family, block))


def _precision(family: Family, block: Block) -> torch.dtype:
    return torch.float32 if family.noise_kinds else block.batch.terms.dtype


def _adjusted_utilities(link: Link, utility: Utility, batch: Batch) -> Tensor:
    """Return utilities [P,T,J,R] whose softmax gives the probabilities. They have the precision of the factors."""
    by_task = (batch.tasks, -1)
    precision = utility.factors.dtype
    base = utility.base.masked_fill(~batch.available, -math.inf).unflatten(1, by_task)  # [P,T,J]
    base = base - base.amax(dim=2, keepdim=True)  # A large level would cost float32 its digits.
    base = base.flatten(1)[..., None].to(precision)  # [P,M,1]
    utilities = (utility.loadings.to(precision) @ utility.factors).add_(base).unflatten(1, by_task)
    codes = batch.codes.unflatten(1, by_task)
    return link.adjusted(utilities.flatten(0, 1), codes.flatten(0, 1)).view_as(utilities)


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
