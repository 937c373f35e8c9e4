"""Train a neural family: Adam on minibatches of people, one cycle of the learning rate, early stopping."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import torch
from torch import Tensor

from ..data.training import Training
from ..errors import FitError
from ..families.network import NeuralFamily
from ..kernel.draws import Draws
from ..kernel.panel import Block, Panel
from ..manifest import CurvePoint, Diagnostics, Parameter
from ..spec.options.neural import NeuralOptions
from .metrics import log_likelihood
from .outcome import Outcome, Progress

_CHECKS = 20  # of the validation loss
_VALIDATION_DRAWS = 512
_LONGEST_GRADIENT = 1.0


def train(family: NeuralFamily, training: Training, panels: dict[str, Panel], progress: Progress) -> Outcome:
    options, estimation = training.spec.model, training.spec.estimation
    assert isinstance(options, NeuralOptions)
    panel, held_out = panels["train"], panels.get("validation")
    size, steps = _plan(panel, options)
    learner = deepcopy(family).to(panel.device, torch.float32).train()
    count = (estimation.draws or options.default_draws) if learner.noise else 1
    draws = Draws(learner.noise, count, panel.units, estimation.seed, panel.device, estimation.draw_type)
    groups = learner.parameter_groups()
    optimiser = torch.optim.Adam(groups, fused=True)
    peaks = [options.learning_rate * group["pace"] for group in groups]

    progress.begin("training", 0.05, 0.85)
    choices_per_batch = size * panel.choices / panel.people
    curve, losses, best = [], [], None
    for step, block in enumerate(islice(_batches(panel, size, draws), steps), start=1):
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * _one_cycle(step / (steps + 1))
        utility = learner(block.batch, draws.noise(block.people))
        loss = -(utility.log_likelihood(block.batch, torch.float32) @ block.weight) / choices_per_batch
        optimiser.zero_grad()
        loss.backward()
        _add_penalties(learner, options, panel.choices)
        if torch.nn.utils.clip_grad_norm_(learner.parameters(), _LONGEST_GRADIENT, foreach=True).isfinite():
            optimiser.step()
        losses.append(loss.detach())
        if step * _CHECKS // steps > (step - 1) * _CHECKS // steps:
            point = CurvePoint(step=step, train=torch.stack(losses).nanmean().item())
            if held_out:
                point.validation = -log_likelihood(learner.eval(), held_out, _VALIDATION_DRAWS, estimation.seed)
                point.validation /= held_out.choices
                learner.train()
            score = -step if point.validation is None else point.validation
            if math.isfinite(score + point.train) and (best is None or score < best[0]):
                best = score, step, deepcopy(dict(learner.named_parameters()))
            curve, losses = [*curve, point], []
            progress.report(step / steps)

    if best is None:
        raise FitError("not_finite", "Training diverged. Lower model.learning_rate, or check for extreme values.")
    family.load_state_dict(best[2], strict=False)
    parameters = {
        name: Parameter(estimate=value, note="Fixed." if name in training.spec.fixed else _NO_ERRORS)
        for name, value in family.estimates().items()
    }
    finite = [point for point in curve if math.isfinite(point.train + (point.validation or 0))]
    diagnostics = Diagnostics(draws=count if learner.noise else None, best_step=best[1], curve=finite)
    return Outcome(parameters, None, sum(map(torch.numel, family.parameters())), None, diagnostics, [])


_NO_ERRORS = "A neural family has no asymptotic standard errors."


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
            yield bucket.take(members.to(panel.device))
        draws.redraw()


def _add_penalties(family: NeuralFamily, options: NeuralOptions, choices: int) -> None:
    """Add the gradients of the L1 and L2 penalties, spread over the choices as the loss is."""
    for weight, multiplier in family.penalised():
        gradient, value = weight.grad, weight.detach()
        assert isinstance(gradient, Tensor)
        gradient.add_(value, alpha=2 * options.l2 * multiplier / choices)
        if options.l1:
            gradient.add_(value.sign(), alpha=options.l1 * multiplier / choices)
