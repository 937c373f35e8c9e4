"""The plain logit's likelihood in closed form. Every fit starts with one, and it needs neither draws nor autograd.

With x_j for a rival's regressors less the chosen alternative's, each task contributes

    log-likelihood = -log(1 + sum_j exp(theta @ x_j))
    gradient       = -sum_j P_j x_j
    information    = sum_j P_j x_j x_j' - (sum_j P_j x_j)(sum_j P_j x_j)'

Tasks are the last axis of every tensor, so that sums over the rivals are quick.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.panel import Block, Panel
from ..choice_model import ChoiceModel
from .likelihood import Evaluation, Likelihood, PersonScores


class _Tasks(NamedTuple):
    gaps: Tensor  # [D,J-1,N], the x above
    mask: Tensor  # [J-1,N], -inf where a rival is unavailable, and else what no coefficient multiplies
    weight: Tensor  # [N]
    first_observations: np.ndarray  # [P]
    copies: np.ndarray  # [P]


class LogitLikelihood(Likelihood):
    def __init__(self, model: ChoiceModel[ParametricFamily], panel: Panel, on_pass: Callable[[], None]) -> None:
        """The model's structure must be held."""
        super().__init__(model, panel, torch.float64, on_pass)
        blocks = panel.chunks(per_person=0, per_cell=2 * len(self.parameters.names))
        self._blocks = [self._arrange(model, block.double()) for block in blocks]

    def _arrange(self, model: ChoiceModel, block: Block) -> _Tasks:
        task_count = block.observations.numel()
        regressors = self.family.regressors(block.batch)
        linked = model.linked(block.batch, base=regressors.new_zeros(regressors.shape[:2]), loadings=regressors)
        regressors = linked.loadings.flatten(0, 1)  # [N,J,D]
        offsets = linked.base.flatten(0, 1)  # [N,J]
        available = block.batch.available.reshape(task_count, -1)  # [N,J]
        return _Tasks(
            gaps=(regressors[:, 1:] - regressors[:, :1]).permute(2, 1, 0).contiguous(),
            mask=torch.where(available[:, 1:], offsets[:, 1:] - offsets[:, :1], -torch.inf).T.contiguous(),
            weight=block.weight.repeat_interleave(block.batch.tasks),
            first_observations=block.observations[:, 0].cpu().numpy(),
            copies=block.copies.cpu().numpy(),
        )

    def _evaluate(self, values: np.ndarray) -> Evaluation:
        theta = self._begin_pass(values)
        log_likelihood = 0.0
        gradient = torch.zeros_like(theta)
        for tasks in self._blocks:
            log_chosen, probabilities = _probabilities(tasks, theta)
            log_likelihood += (log_chosen @ tasks.weight).item()
            gradient -= tasks.gaps.flatten(1) @ probabilities.mul_(tasks.weight).flatten()
        return Evaluation(log_likelihood, gradient.cpu().numpy()[self.free])

    def information(self, values: np.ndarray) -> np.ndarray:
        """Sum the covariance of the regressors within each task."""
        theta = self._begin_pass(values)
        information = theta.new_zeros(len(theta), len(theta))
        for tasks in self._blocks:
            _, probabilities = _probabilities(tasks, theta)
            weighted_gaps = tasks.gaps * probabilities  # [D,J-1,N]
            means = weighted_gaps.sum(dim=1)  # [D,N]
            second_moments = weighted_gaps.mul_(tasks.weight).flatten(1) @ tasks.gaps.flatten(1).T
            information += second_moments - (means * tasks.weight) @ means.T
        return information.cpu().numpy()[np.ix_(self.free, self.free)]

    def scores(self, values: np.ndarray) -> Iterator[PersonScores]:
        theta = self._begin_pass(values)
        for tasks in self._blocks:
            _, probabilities = _probabilities(tasks, theta)
            by_task = (tasks.gaps * probabilities.mul_(tasks.weight)).sum(dim=1)  # [D,N]
            by_person = by_task.unflatten(1, (len(tasks.copies), -1)).sum(dim=2)  # [D,P]
            yield PersonScores(tasks.first_observations, -by_person.cpu().numpy()[self.free].T, tasks.copies)


def _probabilities(tasks: _Tasks, theta: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities of the choices [N], and the rivals' probabilities [J-1,N]."""
    utilities = (theta @ tasks.gaps.flatten(1)).view_as(tasks.mask).add_(tasks.mask)
    highest = utilities.amax(dim=0).clamp_(min=0)  # The chosen alternative's utility is 0.
    odds = utilities.sub_(highest).exp_()
    total = odds.sum(dim=0).add_(highest.neg().exp_())
    log_chosen = total.log().add_(highest).neg_()
    return log_chosen, odds.div_(total)
