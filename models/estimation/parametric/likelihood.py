"""A parametric family's weighted log-likelihood, as a function of its free parameters."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ..choice_model import ChoiceModel

_SIMULATED = torch.float32  # simulation error dwarfs its rounding; without simulation, float64 costs little
_KEPT_NOISE = 2**25  # numbers; beyond this, noise is made again at each evaluation


class Likelihood:
    def __init__(
        self, family: ParametricFamily, panel: Panel, precision: torch.dtype, on_evaluation: Callable[[], None]
    ) -> None:
        self.family, self.choices, self.precision = family, panel.choices, precision
        self.free = np.array([name not in family.fixed for name in family.names])
        self.units = family.vector(family.units, 1.0)[self.free]
        self._fixed, self._on_evaluation = family.vector(family.fixed, 0.0), on_evaluation
        self._last: tuple[np.ndarray, float, np.ndarray] | None = None  # a search often asks again

    def theta(self, free_values: np.ndarray) -> np.ndarray:
        theta = self._fixed.copy()
        theta[self.free] = free_values
        return theta

    def _begin(self, free_values: np.ndarray) -> Tensor:
        """Count one pass over the data, and give its parameters."""
        self._on_evaluation()
        return torch.as_tensor(self.theta(free_values), device=self.family.theta.device)

    def __call__(self, free_values: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        if self._last is None or not np.array_equal(self._last[0], free_values):
            self._last = free_values.copy(), *self._evaluate(free_values)
        return self._last[1:]

    def value(self, free_values: np.ndarray) -> float:
        return self(free_values)[0]

    def information(self, free_values: np.ndarray) -> np.ndarray | None:
        """Minus the Hessian, where it has a closed form."""
        return None

    def _evaluate(self, free_values: np.ndarray) -> tuple[float, np.ndarray]:
        raise NotImplementedError

    def scores(self, free_values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block, each person's first task and the weighted gradient of their log-likelihood."""
        raise NotImplementedError


class KernelLikelihood(Likelihood):
    """Any family's, on the first `count` of some fixed draws."""

    def __init__(
        self,
        model: ChoiceModel[ParametricFamily],
        panel: Panel,
        draws: Draws,
        count: int,
        on_evaluation: Callable[[], None],
    ) -> None:
        self._model, family = model, model.family
        super().__init__(family, panel, _SIMULATED if family.noise else torch.float64, on_evaluation)
        self._draws, self._count = draws, count
        terms = panel.buckets[0].batch.terms.shape[-1]
        per_person = (draws.dimensions + family.draw_width) * count + len(family.names)
        self._blocks = [block.double() for block in panel.chunks(per_person, terms + model.numbers_per_cell(count))]
        kept = panel.people * draws.dimensions * count <= _KEPT_NOISE
        self._noise = [self._make_noise(block) for block in self._blocks] if kept else None

    def _make_noise(self, block: Block) -> Tensor:
        return self._draws.noise(block.people, self._count).to(self.precision)

    def _with_noise(self) -> Iterator[tuple[Block, Tensor]]:
        return zip(self._blocks, self._noise or map(self._make_noise, self._blocks), strict=True)

    def _by_block(self, free_values: np.ndarray, per_person: bool = False) -> Iterator[tuple[Block, Tensor, Tensor]]:
        """Each block, its value, and the parameters that gave it."""
        theta = self._begin(free_values)[None]
        for block, noise in self._with_noise():
            rows = theta.repeat(len(block.people) if per_person else 1, 1).requires_grad_()
            each = torch.func.functional_call(self._model, {"family.theta": rows}, (block.batch, noise, self.precision))
            yield block, each @ block.weight, rows

    def _slopes(self, value: Tensor, rows: Tensor) -> np.ndarray:
        return torch.autograd.grad(value, rows)[0].cpu().numpy()[:, self.free]

    def _evaluate(self, free_values: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, np.zeros(len(free_values))
        for _, value, rows in self._by_block(free_values):
            total, gradient = total + value.item(), gradient + self._slopes(value, rows)[0]
        return total, gradient

    @torch.no_grad()
    def value(self, free_values: np.ndarray) -> float:
        return sum(value.item() for _, value, _ in self._by_block(free_values))

    def scores(self, free_values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block, value, rows in self._by_block(free_values, per_person=True):
            yield block.task_index[:, 0].cpu().numpy(), self._slopes(value, rows)
