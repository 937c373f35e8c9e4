"""The likelihood of any parametric family under any link, through the kernel and autograd."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ...spec.estimation import DrawType
from ..adapted.placement import Placement, can_adapt
from ..adapted.searching import place_for_search
from ..choice_model import BlockDraws, ChoiceModel
from .likelihood import Evaluation, Likelihood, PersonScores

_SIMULATED = torch.float32  # Simulation error dwarfs float32's rounding. Without simulation, float64 costs little.
_MOST_KEPT_NOISE = 2**25  # With more numbers than this, noise is made again at each pass over the data.


class Contributions(NamedTuple):
    """What each person of a block adds to the log-likelihood and to its gradient."""

    log_likelihoods: np.ndarray  # [P], without the weights
    scores: np.ndarray  # [P,D], with the weights


class KernelLikelihood(Likelihood):
    """It takes the first `draw_count` of some fixed draws."""

    def __init__(
        self,
        model: ChoiceModel[ParametricFamily],
        panel: Panel,
        draws: Draws,
        draw_count: int,
        on_pass: Callable[[], None],
        adapting_seed: int | None = None,
    ) -> None:
        """Draws are plain without `adapting_seed`, and until `adapt` is first called."""
        family = model.family
        panel = panel.double()
        super().__init__(model, panel, _SIMULATED if family.noise_kinds else torch.float64, on_pass)
        self.is_plain = adapting_seed is None
        self.is_adapted = not self.is_plain and can_adapt(family, panel)
        self.draw_count = draw_count
        self._adapting_seed = adapting_seed
        self._adapted_at = np.full(1, np.nan)
        self._placement = Placement()
        self._model = model
        self._draws = draws

        per_person = (draws.dimensions + family.numbers_per_draw) * draw_count + len(self.parameters.names)
        per_cell = panel.buckets[0].batch.terms.shape[-1] + model.numbers_per_cell(draw_count, panel.device)
        self._blocks = list(panel.chunks(per_person, per_cell))
        self._keeps_draws = panel.people * draws.dimensions * draw_count <= _MOST_KEPT_NOISE
        self._kept_draws: list[BlockDraws] | None = None

    def on_draws(self, count: int, seed: int | tuple[int, int], draw_type: DrawType | None = None) -> Self:
        """Return the same likelihood on other draws, which are placed as these are."""
        panel = self.panel
        draws = Draws(self.family.noise_kinds, count, panel.people_in_table, seed, panel.device, draw_type)
        other = type(self)(self._model, panel, draws, count, self._on_pass, self._adapting_seed)
        other._placement = self._placement
        return other

    def adapt(self, values: np.ndarray) -> None:
        seed = self._adapting_seed
        if seed is None or not self.is_adapted or np.array_equal(values, self._adapted_at):
            return
        self._adapted_at = values.copy()
        self._on_pass()
        self.parameters.write(self.theta(values))
        self._placement = place_for_search(self._model, self.panel, seed, self.draw_count, near=self._placement)
        self._kept_draws = None
        self._last_evaluation = None

    def reach(self, values: np.ndarray) -> float:
        self.parameters.write(self.theta(values))
        return self._placement.reach(self.family, self.panel)

    def log_likelihood(self, values: np.ndarray) -> float:
        return float(self.log_likelihoods(values) @ self.panel.weights())

    @torch.no_grad()
    def log_likelihoods(self, values: np.ndarray) -> np.ndarray:
        """Return each person's log-likelihood [P], without their weight."""
        theta = self._begin_pass(values)[None]
        by_block = [self._by_person(block, draws, theta) for block, draws in self._blocks_with_draws()]
        return torch.cat(by_block).cpu().numpy()

    def scores(self, values: np.ndarray) -> Iterator[PersonScores]:
        for block, people in zip(self._blocks, self.contributions(values), strict=True):
            yield PersonScores(block.observations[:, 0].cpu().numpy(), people.scores, block.copies.cpu().numpy())

    def contributions(self, values: np.ndarray) -> Iterator[Contributions]:
        """Each person gets a copy of `theta`, so one backward pass gives each of them a gradient of their own."""
        theta = self._begin_pass(values)
        for block, draws in self._blocks_with_draws():
            copies = theta.repeat(len(block.people), 1).requires_grad_()
            by_person = self._by_person(block, draws, copies)
            yield Contributions(
                log_likelihoods=by_person.detach().cpu().numpy(),
                scores=self._gradients(by_person @ block.weight, copies),
            )

    def _evaluate(self, values: np.ndarray) -> Evaluation:
        theta = self._begin_pass(values)[None].requires_grad_()
        total = 0.0
        gradient = np.zeros(len(values))
        for block, draws in self._blocks_with_draws():
            log_likelihood = self._by_person(block, draws, theta) @ block.weight
            total += log_likelihood.item()
            gradient += self._gradients(log_likelihood, theta)[0]
        return Evaluation(total, gradient)

    def _by_person(self, block: Block, draws: BlockDraws, theta: Tensor) -> Tensor:
        """Return each person's log-likelihood. `theta` has one row, or one for each person."""
        parameters = self.parameters.by_module(theta)
        return torch.func.functional_call(self._model, parameters, (block.batch, draws, self.precision))

    def _gradients(self, log_likelihood: Tensor, theta: Tensor) -> np.ndarray:
        (gradients,) = torch.autograd.grad(log_likelihood, theta)
        return gradients.cpu().numpy()[:, self.free]

    def _blocks_with_draws(self) -> Iterator[tuple[Block, BlockDraws]]:
        if self._keeps_draws and self._kept_draws is None:
            self._kept_draws = [self._make_draws(block) for block in self._blocks]
        return zip(self._blocks, self._kept_draws or map(self._make_draws, self._blocks), strict=True)

    def _make_draws(self, block: Block) -> BlockDraws:
        return self._placement.draws(self.family, block, self._draws, self.draw_count)
