"""Scores of a fitted family, on fresh draws and many more of them than training used."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..data.counting import count_distinct
from ..families.base import Family
from ..kernel.draws import Draws
from ..kernel.panel import Block, Panel
from ..stored.manifest import Metrics
from ..training.prepare import Training
from .choice_model import ChoiceModel

_FRESH = 1  # with the seed, picks draws that training did not use
_FEWEST_DRAWS, _MOST_DRAWS = 1024, 16384
_BUDGET = {"train": 2**26, "validation": 2**27, "test": 2**28}  # simulated utilities
_LOG_UNDERFLOW = -60
_FEWEST_MARGINAL = 128
_MARGINAL_SAVING = 8  # one choice alone needs far fewer draws than a person's whole sequence


def _blocks(model: ChoiceModel, panel: Panel, count: int, seed: int, dense: bool) -> Iterator[tuple[Block, Tensor]]:
    """Yield each block with its noise."""
    family = model.family
    count = count if family.noise else 1
    draws = Draws(family.noise, count, panel.units, (seed, _FRESH), panel.device)
    per_cell = panel.buckets[0].batch.terms.shape[-1] + model.numbers_per_cell(count) + count * dense
    for block in panel.chunks(2 * (draws.dimensions + family.draw_width) * count, per_cell):
        yield block, draws.noise(block.people).to(_precision(family, block))


def _precision(family: Family, block: Block) -> torch.dtype:
    return torch.float32 if family.noise else block.batch.terms.dtype


@torch.no_grad()
def log_likelihoods(model: ChoiceModel, panel: Panel, count: int, seed: int) -> np.ndarray:
    """Each person's panel log-likelihood, times their weight on a scale that averages 1."""
    each, done = np.empty(panel.people), 0  # many small arrays between the large ones would fragment the heap
    for block, noise in _blocks(model, panel, count, seed, dense=False):
        values = model(block.batch, noise, _precision(model.family, block)) * block.weight
        each[done : (done := done + len(values))] = values.cpu().numpy()
    return each


@torch.no_grad()
def _marginals(model: ChoiceModel, panel: Panel, count: int, seed: int) -> tuple[np.ndarray, ...]:
    """The tasks, the log-probability of each one's choice alone, and the likeliest slot."""
    found, done = tuple(np.empty(panel.choices, dtype) for dtype in (int, float, int)), 0
    for block, noise in _blocks(model, panel, count, seed, dense=True):
        base, loadings, draws, log_weights, _ = model.family(block.batch, noise)
        by_task = (block.batch.tasks, -1)
        base = base.masked_fill(~block.batch.available, -math.inf).unflatten(1, by_task)
        base = (base - base.amax(dim=2, keepdim=True)).flatten(1)[..., None].to(draws.dtype)
        utilities = (loadings.to(draws.dtype) @ draws).add_(base).unflatten(1, by_task)
        codes = block.batch.codes.unflatten(1, by_task).flatten(0, 1)
        utilities = model.link.adjusted(utilities.flatten(0, 1), codes).view_as(utilities)
        if log_weights is None:
            log_weights = torch.zeros_like(draws[:1, 0]).log_softmax(dim=1)
        odds = utilities.sub_(utilities.amax(dim=2, keepdim=True)).mul(math.log2(math.e)).exp2_()
        total = odds.sum(dim=2)
        probabilities = (odds @ (log_weights.exp()[:, None] / total)[..., None].to(odds.dtype))[..., 0]
        log_chosen = probabilities[:, :, 0].double().log()
        if log_chosen.min() < _LOG_UNDERFLOW:
            log_chosen = (utilities[:, :, 0] - total.log() + log_weights[:, None]).logsumexp(dim=-1)
        # Ties go to the earliest slot of the table, not to the chosen one, which now stands first.
        tied = probabilities >= probabilities.amax(dim=2, keepdim=True) * (1 - 1e-6)
        likeliest = torch.where(tied, block.slots, block.slots.max()).amin(dim=2)
        real = block.task_index >= 0
        filled = slice(done, done := done + int(real.sum()))
        for array, values in zip(found, (block.task_index, log_chosen, likeliest), strict=True):
            array[filled] = values[real].cpu().numpy()
    return found


def scoring_draws(part: str, panel: Panel, trained_with: int) -> int:
    affordable = 2 ** int(math.log2(max(_BUDGET[part] / panel.cells, 1)))
    most = panel.enough_draws(panel.enough_draws(_MOST_DRAWS))
    return max(min(affordable, most), panel.enough_draws(_FEWEST_DRAWS), 2 * trained_with)


def score(
    model: ChoiceModel, training: Training, panel: Panel, count: int, panel_log_likelihood: float, parameters: int
) -> Metrics:
    count = max(count // _MARGINAL_SAVING, _FEWEST_MARGINAL) if model.family.has_equal_weights else count
    tasks, log_chosen, likeliest = _marginals(model, panel, count, training.spec.estimation.seed)
    choices = training.choices
    weight = choices.weight[tasks]
    chosen, predicted = (choices.grid.alternative[tasks, slots] for slots in (training.chosen[tasks], likeliest))
    null = -weight @ np.log(choices.available[tasks].sum(axis=1))
    alone = panel.people == panel.choices  # then the two likelihoods are one
    deviance = -2 * panel_log_likelihood / panel.weight_scale
    return Metrics(
        choices=len(tasks),
        people=count_distinct(training.person[tasks]),
        weight=weight.sum(),
        log_likelihood=panel_log_likelihood,
        marginal_log_likelihood=panel_log_likelihood if alone else float(weight @ log_chosen),
        null_log_likelihood=null,
        rho_squared=1 - panel_log_likelihood / null if null else 0.0,
        accuracy=np.average(chosen == predicted, weights=weight),
        f1=_macro_f1(chosen, predicted, weight),
        aic=deviance + 2 * parameters,
        bic=deviance + math.log(len(tasks)) * parameters,
    )


def _macro_f1(chosen: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """The mean over the alternatives that were ever chosen or predicted."""
    size = max(chosen.max(), predicted.max()) + 1
    hits = np.bincount(chosen, weight * (chosen == predicted), size)
    either = np.bincount(chosen, weight, size) + np.bincount(predicted, weight, size)
    return float(np.mean(2 * hits[either > 0] / either[either > 0]))
