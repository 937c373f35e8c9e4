"""Check a network on the validation people as it trains, and choose the checkpoint to keep."""

import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import FitError
from ...kernel.panel import Panel
from ...stored.manifest import CurvePoint
from ...summaries.sums import squared_deviations
from ..choice_model import ChoiceModel
from .training_draws import TrainingDraws

_CLEARLY_WORSE = 1.5  # A shortfall is clear if it exceeds this many standard errors of the paired difference.
_MOST_SHORTFALL = 0.01  # So is one above this share of the loss: a few people's large losses excuse no overfitting.


class Checkpoint(NamedTuple):
    losses: CurvePoint
    log_likelihoods: np.ndarray  # [P], of the validation people; a single 0 if there are none
    parameters: dict[str, nn.Parameter]

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.losses.train + self.log_likelihoods.sum())


def take_checkpoint(
    learner: ChoiceModel, step: int, recent_losses: list[Tensor], validation: Panel | None, draws: TrainingDraws
) -> Checkpoint:
    by_person = np.zeros(1)
    validation_loss = None
    if validation is not None:
        by_person = draws.validate(validation)
        validation_loss = -by_person.sum() / validation.counted_choices
    losses = CurvePoint(step=step, train=torch.stack(recent_losses).nanmean().item(), validation=validation_loss)
    return Checkpoint(losses, by_person, deepcopy(dict(learner.named_parameters())))


def choose_checkpoint(checkpoints: list[Checkpoint], copies: np.ndarray) -> Checkpoint:
    """Choose the last one that the validation people do not clearly find worse than the best.

    An early checkpoint can win by luck, and it misses the detail that only a low learning rate brings out.
    `copies` [P] says how many people each of them stands for.
    """
    if not checkpoints:
        raise FitError("not_finite", "Training diverged. Lower model.learning_rate, or check for extreme values.")
    best = max(checkpoints, key=lambda checkpoint: checkpoint.log_likelihoods.sum())
    most_shortfall = _MOST_SHORTFALL * abs(best.log_likelihoods.sum())
    for checkpoint in reversed(checkpoints):
        shortfalls = best.log_likelihoods - checkpoint.log_likelihoods
        within_chance = _CLEARLY_WORSE * math.sqrt(squared_deviations(shortfalls, copies))
        if shortfalls.sum() <= min(within_chance, most_shortfall):
            return checkpoint
    return best
