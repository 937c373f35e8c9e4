"""A parametric family's weighted log-likelihood, as a function of its free parameters."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ..choice_model import ChoiceModel

_SIMULATED = torch.float32  # Simulation error dwarfs float32's rounding. Without simulation, float64 costs little.
_MOST_KEPT_NOISE = 2**25  # With more numbers than this, noise is made again at each pass over the data.


class Evaluation(NamedTuple):
    log_likelihood: float
    gradient: np.ndarray  # [D]


class Likelihood:
    """A subclass supplies `_evaluate` and `scores`, and `information` if that has a closed form."""

    def __init__(
        self, family: ParametricFamily, panel: Panel, precision: torch.dtype, on_pass: Callable[[], None]
    ) -> None:
        self.family = family
        self.task_count = panel.task_count
        self.precision = precision
        self.free = np.array([name not in family.fixed for name in family.parameter_names])
        self.units = family.vector(family.units, 1.0)[self.free]
        self._fixed_theta = family.vector(family.fixed, 0.0)
        self._on_pass = on_pass
        self._last_values = np.empty(0)
        self._last_evaluation: Evaluation | None = None

    def __call__(self, values: np.ndarray) -> Evaluation:
        """Evaluate the log-likelihood and its gradient. The last answer is kept, since a search often asks again."""
        if self._last_evaluation is None or not np.array_equal(self._last_values, values):
            self._last_evaluation = self._evaluate(values)
            self._last_values = values.copy()
        return self._last_evaluation

    def theta(self, values: np.ndarray) -> np.ndarray:
        theta = self._fixed_theta.copy()
        theta[self.free] = values
        return theta

    def log_likelihood(self, values: np.ndarray) -> float:
        return self(values).log_likelihood

    def information(self, values: np.ndarray) -> np.ndarray | None:
        """Return minus the Hessian [D,D], or None if it has no closed form."""
        return None

    def scores(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each block, its people's first tasks [P] and weighted gradients of the log-likelihood [P,D]."""
        raise NotImplementedError

    def _evaluate(self, values: np.ndarray) -> Evaluation:
        raise NotImplementedError

    def _begin_pass(self, values: np.ndarray) -> Tensor:
        """Report one more pass over the data, and return its `theta` on the family's device."""
        self._on_pass()
        return torch.as_tensor(self.theta(values), device=self.family.theta.device)


class KernelLikelihood(Likelihood):
    """The likelihood of any family and link, by autograd, on the first `draw_count` of some fixed draws."""

    def __init__(
        self,
        model: ChoiceModel[ParametricFamily],
        panel: Panel,
        draws: Draws,
        draw_count: int,
        on_pass: Callable[[], None],
    ) -> None:
        family = model.family
        super().__init__(family, panel, _SIMULATED if family.noise_kinds else torch.float64, on_pass)
        self._model = model
        self._draws = draws
        self._draw_count = draw_count

        per_person = (draws.dimensions + family.numbers_per_draw) * draw_count + len(family.parameter_names)
        per_cell = panel.buckets[0].batch.terms.shape[-1] + model.numbers_per_cell(draw_count, panel.device)
        self._blocks = [block.double() for block in panel.chunks(per_person, per_cell)]
        self._kept_noise = None
        if panel.people * draws.dimensions * draw_count <= _MOST_KEPT_NOISE:
            self._kept_noise = [self._make_noise(block) for block in self._blocks]

    @torch.no_grad()
    def log_likelihood(self, values: np.ndarray) -> float:
        theta = self._begin_pass(values)
        blocks = self._blocks_with_noise()
        return sum(self._block_log_likelihood(block, noise, theta[None]).item() for block, noise in blocks)

    def scores(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each person gets a copy of `theta`, so one backward pass gives each of them a gradient of their own."""
        theta = self._begin_pass(values)
        for block, noise in self._blocks_with_noise():
            copies = theta.repeat(len(block.people), 1).requires_grad_()
            log_likelihood = self._block_log_likelihood(block, noise, copies)
            yield block.task_index[:, 0].cpu().numpy(), self._gradients(log_likelihood, copies)

    def _evaluate(self, values: np.ndarray) -> Evaluation:
        theta = self._begin_pass(values)[None].requires_grad_()
        total = 0.0
        gradient = np.zeros(len(values))
        for block, noise in self._blocks_with_noise():
            log_likelihood = self._block_log_likelihood(block, noise, theta)
            total += log_likelihood.item()
            gradient += self._gradients(log_likelihood, theta)[0]
        return Evaluation(total, gradient)

    def _block_log_likelihood(self, block: Block, noise: Tensor, theta: Tensor) -> Tensor:
        """Return a block's weighted log-likelihood. `theta` has one row, or one for each person."""
        arguments = (block.batch, noise, self.precision)
        by_person = torch.func.functional_call(self._model, {"family.theta": theta}, arguments)
        return by_person @ block.weight

    def _gradients(self, log_likelihood: Tensor, theta: Tensor) -> np.ndarray:
        (gradients,) = torch.autograd.grad(log_likelihood, theta)
        return gradients.cpu().numpy()[:, self.free]

    def _blocks_with_noise(self) -> Iterator[tuple[Block, Tensor]]:
        noise = map(self._make_noise, self._blocks) if self._kept_noise is None else self._kept_noise
        return zip(self._blocks, noise, strict=True)

    def _make_noise(self, block: Block) -> Tensor:
        return self._draws.noise(block.people, self._draw_count).to(self.precision)
