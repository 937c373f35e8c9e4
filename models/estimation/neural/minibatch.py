"""Train a neural family: Adam on minibatches of people, one cycle of the learning rate, and early stopping."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ...errors import FitError
from ...families.neural import NeuralFamily
from ...kernel.panel import Block, Panel
from ...kernel.transfer import send
from ...spec.options.neural import NeuralOptions
from ...stored.manifest import Diagnostics, Parameter
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from ..outcome import Outcome
from ..progress import TRAINING, Progress
from .adam import Adam
from .early_stopping import Checkpoint, choose_checkpoint, take_checkpoint
from .training_draws import TrainingDraws

# The size of a batch and the number of steps both grow with the square root of the number of distinct choices.
_BATCH_GROWTH = 8
_FEWEST_BATCH_CHOICES = 512
_MOST_BATCH_CHOICES = 8192
_FEWEST_BATCH_PEOPLE = 32
_STEPS_GROWTH = 6
_FEWEST_STEPS = 400

_CHECKS = 20  # The losses are read this many times in a run. Only then does the host wait for the device.
_ADAPTING_CHECKS = (2, 4, 7, 11, 15)  # The draws are adapted again after these, less often as learning slows.
_LONGEST_GRADIENT = 1.0  # A longer gradient is clipped to this norm.
_MOST_SKIPPED = 0.1  # A run fails if more than this share of its steps have a gradient that is not finite.
_WARM_UP = 0.1  # The learning rate rises over this share of the steps.
_PENALTY_WARM_UP = 0.4  # Penalties rise over this share. At full strength, they would hold a new network at zero.
_NO_ERRORS = "A neural family's errors come from the bootstrap, which estimation.replicates turned off."


def train(
    model: ChoiceModel[NeuralFamily], training: Training, panels: dict[str, Panel], progress: Progress
) -> Outcome:
    """Train a float32 copy of the model on the panels' device, and load the chosen checkpoint into `model`."""
    learner = deepcopy(model).to(panels["train"].device, torch.float32).train()
    draws = TrainingDraws(learner, training.spec, panels)
    checkpoints = _descend(learner, training, panels, draws, progress)
    copies = panels["validation"].copies() if "validation" in panels else np.ones(1)
    kept = choose_checkpoint(checkpoints, copies)
    model.load_state_dict(kept.parameters, strict=False)

    parameters = {
        name: Parameter(estimate=estimate, note="Fixed." if name in training.spec.fixed else _NO_ERRORS)
        for name, estimate in (model.family.estimates() | model.structure.estimates()).items()
    }
    diagnostics = Diagnostics(
        draws=draws.count,
        best_step=kept.losses.step,
        curve=[checkpoint.losses for checkpoint in checkpoints],
    )
    return Outcome(
        parameters=parameters,
        covariance=None,
        free_parameters=sum(parameter.numel() for parameter in model.parameters()),
        maximum=None,
        diagnostics=diagnostics,
        warnings=draws.warnings(),
    )


def _descend(
    learner: ChoiceModel[NeuralFamily],
    training: Training,
    panels: dict[str, Panel],
    draws: TrainingDraws,
    progress: Progress,
) -> list[Checkpoint]:
    """Take every step of gradient descent, and return the checkpoints whose losses are finite."""
    options = training.spec.model
    assert isinstance(options, NeuralOptions)
    panel = panels["train"].evened()
    steps = options.steps or _default_steps(panel)
    people_per_batch = _people_per_batch(panel)
    choices_per_batch = people_per_batch * panel.counted_choices / panel.people
    penalised = learner.family.penalised()
    optimiser = Adam(learner.parameters())

    progress.begin(TRAINING)
    skipped_steps = torch.zeros((), dtype=torch.int64, device=panel.device)
    recent_losses = []
    checkpoints = []
    for step, block in enumerate(islice(_batches(panel, people_per_batch, draws), steps), start=1):
        by_person = learner(block.batch, draws.of(block), torch.float32)
        loss = -(by_person @ block.weight) / choices_per_batch
        learner.zero_grad()
        loss.backward()
        recent_losses.append(loss.detach())

        penalty_strength = min(step / steps / _PENALTY_WARM_UP, 1)
        _add_penalty_gradients(penalised, options, scale=penalty_strength / panel.counted_choices)
        gradient_norm = torch.nn.utils.clip_grad_norm_(learner.parameters(), _LONGEST_GRADIENT, foreach=True)
        learning_rate = options.learning_rate * _one_cycle(step / (steps + 1))
        skip = ~gradient_norm.isfinite()
        optimiser.step(learning_rate, skip)
        skipped_steps += skip

        if _is_check(step, steps):
            _refuse_many_skipped(int(skipped_steps), step, steps)
            checkpoints.append(take_checkpoint(learner, step, recent_losses, panels.get("validation"), draws))
            if len(checkpoints) in _ADAPTING_CHECKS:
                draws.adapt()
            recent_losses = []
            progress.report(step / steps)
    return [checkpoint for checkpoint in checkpoints if checkpoint.is_finite]


def _default_steps(panel: Panel) -> int:
    return round(max(_FEWEST_STEPS, _STEPS_GROWTH * math.sqrt(panel.task_count)))


def _people_per_batch(panel: Panel) -> int:
    choices = _BATCH_GROWTH * math.sqrt(panel.task_count)
    choices = min(max(choices, _FEWEST_BATCH_CHOICES), _MOST_BATCH_CHOICES)
    people = round(choices * panel.people / panel.task_count)
    return min(max(people, _FEWEST_BATCH_PEOPLE), panel.people)


def _is_check(step: int, steps: int) -> bool:
    """The checks are evenly spaced, and the last step is one of them."""
    return step * _CHECKS // steps > (step - 1) * _CHECKS // steps


def _refuse_many_skipped(skipped_steps: int, step: int, steps: int) -> None:
    """A run that skips its steps can still have finite losses, and would return its start as its estimates."""
    if skipped_steps > _MOST_SKIPPED * steps:
        raise FitError(
            "not_finite",
            f"The gradient was not finite in {skipped_steps:,} of the first {step:,} training steps, so the network "
            "could not learn from them. Lower model.learning_rate, or check for extreme values.",
        )


def _one_cycle(share_done: float) -> float:
    """Return the share of the peak learning rate: a linear rise, and then half a cosine down to zero."""
    rise = share_done / _WARM_UP
    decay = (1 + math.cos(math.pi * share_done)) / 2
    return min(rise, decay)


def _batches(panel: Panel, people_per_batch: int, draws: TrainingDraws) -> Iterator[Block]:
    """Yield the batches of endless epochs. Each epoch has a new order and new draws."""
    while True:
        batches = []
        for bucket in panel.buckets:
            batch_count = max(1, round(len(bucket.people) / people_per_batch))
            shuffled = torch.randperm(len(bucket.people))
            batches += [(bucket, members) for members in shuffled.tensor_split(batch_count)]
        for position in torch.randperm(len(batches)).tolist():
            bucket, members = batches[position]
            yield bucket.take(send(members, panel.device))
        draws.redraw()


def _add_penalty_gradients(penalised: list[tuple[Tensor, float]], options: NeuralOptions, scale: float) -> None:
    """Add the gradient of scale * (l2 * sum(w^2) + l1 * sum(|w|)), with each weight's own multiplier."""
    for weight, multiplier in penalised:
        assert weight.grad is not None
        weight.grad.add_(weight.detach(), alpha=2 * options.l2 * multiplier * scale)
        if options.l1:
            weight.grad.add_(weight.detach().sign(), alpha=options.l1 * multiplier * scale)
