"""A parametric family's weighted log-likelihood on fixed draws, as a function of its free parameters."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ..families.parametric import ParametricFamily
from ..kernel.draws import Draws
from ..kernel.panel import Block, Panel

_KEPT_NOISE = 2**25  # numbers; beyond this, noise is made again at each evaluation


class Likelihood:
    def __init__(
        self,
        family: ParametricFamily,
        panel: Panel,
        draws: Draws,
        count: int,
        precision: torch.dtype,
        on_evaluation: Callable[[], None],
    ) -> None:
        self.family, self.precision = family, precision
        self.free = np.array([name not in family.fixed for name in family.names])
        self.units = family.vector(family.units, 1.0)[self.free]
        self._draws, self._count, self._on_evaluation = draws, count, on_evaluation
        self._last: tuple[np.ndarray, float, np.ndarray] | None = None  # a search often ends by asking again
        terms = panel.buckets[0].batch.terms.shape[-1]
        per_person = (draws.dimensions + family.draw_width) * count + len(family.names)
        self._blocks = list(panel.chunks(per_person, terms + family.width))
        kept = panel.people * draws.dimensions * count <= _KEPT_NOISE
        self._noise = [self._make_noise(block) for block in self._blocks] if kept else None

    def _make_noise(self, block: Block) -> Tensor:
        return self._draws.noise(block.people, self._count).to(self.precision)

    def theta(self, free_values: np.ndarray) -> np.ndarray:
        theta = self.family.vector(self.family.fixed, 0.0)
        theta[self.free] = free_values
        return theta

    def _by_block(self, free_values: np.ndarray, per_person: bool = False) -> Iterator[tuple[Block, Tensor, Tensor]]:
        """Each block, its value, and the parameters that gave it."""
        self._on_evaluation()
        theta = torch.as_tensor(self.theta(free_values), device=self.family.theta.device)[None]
        noises = self._noise or map(self._make_noise, self._blocks)
        for block, noise in zip(self._blocks, noises, strict=True):
            rows = theta.repeat(len(block.people) if per_person else 1, 1).requires_grad_()
            utility = torch.func.functional_call(self.family, {"theta": rows}, (block.batch, noise))
            yield block, utility.log_likelihood(block.batch, self.precision) @ block.weight, rows

    def _slopes(self, value: Tensor, rows: Tensor) -> np.ndarray:
        return torch.autograd.grad(value, rows)[0].cpu().numpy()[:, self.free]

    def __call__(self, free_values: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        if self._last is None or not np.array_equal(self._last[0], free_values):
            total, gradient = 0.0, np.zeros(len(free_values))
            for _, value, rows in self._by_block(free_values):
                total, gradient = total + value.item(), gradient + self._slopes(value, rows)[0]
            self._last = free_values.copy(), total, gradient
        return self._last[1:]

    @torch.no_grad()
    def value(self, free_values: np.ndarray) -> float:
        return sum(value.item() for _, value, _ in self._by_block(free_values))

    def information(self, free_values: np.ndarray) -> np.ndarray | None:
        """Minus the Hessian, where it has a closed form: the covariance of the regressors within each task."""
        theta, total = torch.as_tensor(self.theta(free_values), device=self.family.theta.device), 0
        for block in self._blocks:
            if (regressors := self.family.regressors(block.batch)) is None:
                return None
            by_task = (block.batch.tasks, -1)
            regressors, available = regressors.unflatten(1, by_task), block.batch.available.unflatten(1, by_task)
            shares = (regressors @ theta).masked_fill(~available, -torch.inf).softmax(dim=2)[..., None]
            centred = regressors - (shares * regressors).sum(dim=2, keepdim=True)
            rooted = centred.mul_((shares * block.weight[:, None, None, None]).sqrt()).flatten(0, 2)
            total += (rooted.T @ rooted).cpu().numpy()
        return np.asarray(total)[np.ix_(self.free, self.free)]

    def scores(self, free_values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block, each person's first task and the weighted gradient of their log-likelihood."""
        for block, value, rows in self._by_block(free_values, per_person=True):
            yield block.task_index[:, 0].cpu().numpy(), self._slopes(value, rows)
