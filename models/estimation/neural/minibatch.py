"""Train a neural family: Adam on minibatches of people, one cycle of the learning rate, early stopping."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from ...errors import FitError
from ...families.parts.network import NeuralFamily
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ...kernel.transfer import send
from ...spec.options.neural import NeuralOptions
from ...stored.manifest import CurvePoint, Diagnostics, Parameter
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from ..metrics import log_likelihoods
from ..outcome import Outcome, Progress

_CHECKS = 20  # of the validation loss
_VALIDATION_DRAWS = 512
_LONGEST_GRADIENT = 1.0
_PENALTY_RISE = 0.4  # of the steps; at full strength from the start, a penalty would hold a network at zero
_CLEARLY = 1.5  # standard errors of the paired difference
_MOST_SHORTFALL = 0.01  # of the loss; a few people's large losses must not excuse overfitting as noise
_NO_ERRORS = "A neural family's errors come from the bootstrap, which estimation.replicates turned off."


class _Checkpoint(NamedTuple):
    point: CurvePoint
    scores: np.ndarray  # each validation person's log-likelihood
    parameters: dict[str, torch.nn.Parameter]


class _Adam:
    """torch's Adam without its `Optimizer` class, whose first use spends seconds importing the compiler."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._states = [(one, torch.zeros_like(one), torch.zeros_like(one), one.new_zeros(())) for one in parameters]

    @torch.no_grad()
    def step(self, rate: float, skip: Tensor) -> None:
        """`skip` is read on the device, so that the host need not wait for it."""
        used = [(one, one.grad, *state) for one, *state in self._states if one.grad is not None]
        parameters, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        defaults = {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": 1e-8, "maximize": False}
        adam(parameters, gradients, means, squares, [], steps, fused=True, lr=rate, found_inf=skip.float(), **defaults)


def train(
    model: ChoiceModel[NeuralFamily], training: Training, panels: dict[str, Panel], progress: Progress
) -> Outcome:
    family = model.family
    options, estimation = training.spec.model, training.spec.estimation
    assert isinstance(options, NeuralOptions)
    panel, held_out = panels["train"], panels.get("validation")
    size, steps = _plan(panel, options)
    learner = deepcopy(model).to(panel.device, torch.float32).train()
    count = (estimation.draws or panel.enough_draws(options.default_draws)) if learner.family.noise else 1
    draws = Draws(learner.family.noise, count, panel.units, estimation.seed, panel.device, estimation.draw_type)
    penalised = learner.family.penalised()
    optimiser = _Adam(list(learner.parameters()))

    progress.begin("training", 0.05, 0.85)
    choices_per_batch = size * panel.choices / panel.people
    losses, checkpoints = [], []
    for step, block in enumerate(islice(_batches(panel, size, draws), steps), start=1):
        each = learner(block.batch, draws.noise(block.people), torch.float32)
        loss = -(each @ block.weight) / choices_per_batch
        learner.zero_grad()
        loss.backward()
        _add_penalties(penalised, options, min(step / steps / _PENALTY_RISE, 1) / panel.choices)
        length = torch.nn.utils.clip_grad_norm_(learner.parameters(), _LONGEST_GRADIENT, foreach=True)
        optimiser.step(options.learning_rate * _one_cycle(step / (steps + 1)), skip=~length.isfinite())
        losses.append(loss.detach())
        if step * _CHECKS // steps > (step - 1) * _CHECKS // steps:
            scores = np.zeros(1)
            if held_out:
                scores = log_likelihoods(
                    learner.eval(), held_out, held_out.enough_draws(_VALIDATION_DRAWS), estimation.seed
                )
                learner.train()
            point = CurvePoint(
                step=step,
                train=torch.stack(losses).nanmean().item(),
                validation=-scores.sum() / held_out.choices if held_out else None,
            )
            if math.isfinite(point.train + scores.sum()):
                checkpoints.append(_Checkpoint(point, scores, deepcopy(dict(learner.named_parameters()))))
            losses = []
            progress.report(step / steps)

    kept = _choose(checkpoints)
    model.load_state_dict(kept.parameters, strict=False)
    parameters = {
        name: Parameter(estimate=value, note="Fixed." if name in training.spec.fixed else _NO_ERRORS)
        for name, value in family.estimates().items()
    }
    curve = [checkpoint.point for checkpoint in checkpoints]
    diagnostics = Diagnostics(draws=count if learner.family.noise else None, best_step=kept.point.step, curve=curve)
    return Outcome(parameters, None, sum(map(torch.numel, family.parameters())), None, diagnostics, [])


def _choose(checkpoints: list[_Checkpoint]) -> _Checkpoint:
    """The last one that the validation people do not clearly find worse than the best.

    An early checkpoint can win by luck, and it misses the detail that only a low learning rate brings out.
    """
    if not checkpoints:
        raise FitError("not_finite", "Training diverged. Lower model.learning_rate, or check for extreme values.")
    best = max(checkpoints, key=lambda checkpoint: checkpoint.scores.sum())
    for checkpoint in reversed(checkpoints):
        shortfall = best.scores - checkpoint.scores
        noise = _CLEARLY * shortfall.std() * math.sqrt(len(shortfall))
        if shortfall.sum() <= min(noise, _MOST_SHORTFALL * abs(best.scores.sum())):
            return checkpoint
    return best


def _plan(panel: Panel, options: NeuralOptions) -> tuple[int, int]:
    """People per batch and the number of steps. Both grow with the data, and more slowly than it."""
    choices_per_batch = min(max(8 * math.sqrt(panel.choices), 512), 8192)
    size = min(panel.people, max(32, round(choices_per_batch * panel.people / panel.choices)))
    return size, options.steps or round(max(400, 6 * math.sqrt(panel.choices)))


def _one_cycle(share: float) -> float:
    """A linear rise over the first tenth, then half a cosine down to zero."""
    return min(share / 0.1, (1 + math.cos(math.pi * share)) / 2)


def _batches(panel: Panel, size: int, draws: Draws) -> Iterator[Block]:
    """Endless epochs, each with new draws."""
    while True:
        batches = [
            (bucket, members)
            for bucket in panel.buckets
            for members in torch.randperm(len(bucket.people)).tensor_split(max(1, round(len(bucket.people) / size)))
        ]
        for position in torch.randperm(len(batches)).tolist():
            bucket, members = batches[position]
            yield bucket.take(send(members, panel.device))
        draws.redraw()


def _add_penalties(penalised: list[tuple[Tensor, float]], options: NeuralOptions, share: float) -> None:
    """Add a share of the gradients of the L1 and L2 penalties."""
    for weight, multiplier in penalised:
        gradient, value = weight.grad, weight.detach()
        assert isinstance(gradient, Tensor)
        gradient.add_(value, alpha=2 * options.l2 * multiplier * share)
        if options.l1:
            gradient.add_(value.sign(), alpha=options.l1 * multiplier * share)
