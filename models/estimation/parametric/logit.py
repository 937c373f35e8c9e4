"""The plain logit's likelihood in closed form. Every fit starts with one, and it needs neither draws nor autograd.

x[D,J-1,N]   each rival's regressors less the chosen alternative's; tasks come last, so sums over J are quick
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.panel import Block, Panel
from .likelihood import Likelihood


class _Tasks(NamedTuple):
    gaps: Tensor  # x
    absent: Tensor  # [J-1,N], -inf where a rival is unavailable and else 0
    weight: Tensor  # [N]
    first: np.ndarray  # [P], each person's first task


class LogitLikelihood(Likelihood):
    def __init__(self, family: ParametricFamily, panel: Panel, on_evaluation: Callable[[], None]) -> None:
        super().__init__(family, panel, torch.float64, on_evaluation)
        self._blocks = [self._arrange(block.double()) for block in panel.chunks(0, 2 * len(family.names))]

    def _arrange(self, block: Block) -> _Tasks:
        tasks = block.task_index.numel()
        regressors = self.family.regressors(block.batch).reshape(tasks, -1, len(self.family.names))
        gaps = (regressors[:, 1:] - regressors[:, :1]).permute(2, 1, 0).contiguous()
        absent = torch.where(block.batch.available.reshape(tasks, -1)[:, 1:].T.contiguous(), 0.0, -torch.inf).double()
        weight = block.weight.repeat_interleave(block.batch.tasks)
        return _Tasks(gaps, absent, weight, block.task_index[:, 0].cpu().numpy())

    def _shares(self, free_values: np.ndarray) -> Iterator[tuple[_Tasks, Tensor, Tensor]]:
        """Each block, the log-probabilities of its choices [N], and the rivals' probabilities [J-1,N]."""
        theta = self._begin(free_values)
        for block in self._blocks:
            utility = (theta @ block.gaps.flatten(1)).view_as(block.absent).add_(block.absent)
            best = utility.amax(dim=0).clamp_(min=0)
            odds = utility.sub_(best).exp_()
            total = odds.sum(dim=0).add_(best.neg().exp_())
            yield block, total.log().add_(best).neg_(), odds.div_(total)

    def _evaluate(self, free_values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, 0
        for block, log_chosen, shares in self._shares(free_values):
            value += (log_chosen @ block.weight).item()
            gradient -= block.gaps.flatten(1) @ shares.mul_(block.weight).flatten()
        return value, torch.as_tensor(gradient).cpu().numpy()[self.free]

    def information(self, free_values: np.ndarray) -> np.ndarray:
        """The covariance of the regressors within each task."""
        total = 0
        for block, _, shares in self._shares(free_values):
            parts = block.gaps * shares
            mean = parts.sum(dim=1)
            total += parts.mul_(block.weight).flatten(1) @ block.gaps.flatten(1).T - (mean * block.weight) @ mean.T
        return torch.as_tensor(total).cpu().numpy()[np.ix_(self.free, self.free)]

    def scores(self, free_values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block, _, shares in self._shares(free_values):
            by_task = (block.gaps * shares.mul_(block.weight)).sum(dim=1)
            yield block.first, -by_task.unflatten(1, (len(block.first), -1)).sum(dim=2).cpu().numpy()[self.free].T
