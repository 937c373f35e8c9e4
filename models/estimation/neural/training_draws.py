"""The draws that a network trains on. They follow each person's posterior as it learns, and grow if they are too few.

Simulation lowers a person's log-likelihood by half its variance, and training would shrink the spreads to lessen that.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...errors import Problem
from ...families.neural import NeuralFamily
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ...spec.spec import Spec
from ..adapted.placement import Placement, place
from ..choice_model import BlockDraws, ChoiceModel
from ..fresh_draws import log_likelihoods

_NEGLIGIBLE_BIAS = 0.005  # Per person. It shrinks the spreads by under 1%.
_DOUBTFUL_BIAS = 0.05  # A larger one is worth a warning.
_MOST_DRAWS = 1024
_MEASURED_CHOICES = 2000  # The bias is measured on a sample of people with this many choices.
_VALIDATION_DRAWS = 128


class TrainingDraws:
    def __init__(self, learner: ChoiceModel[NeuralFamily], spec: Spec, panels: dict[str, Panel]) -> None:
        self._learner = learner
        self._estimation = spec.estimation
        self._panel = panels["train"]
        self._validation = panels.get("validation")
        self._is_plain = spec.estimation.has_plain_draws or learner.family.trains_on_its_own_draws
        self._placement = Placement()
        self._validation_placement = Placement()
        self._bias = 0.0

        count = 1
        if learner.family.noise_kinds:
            count = spec.estimation.draws or spec.model.default_draws
        self._source = self._new_source(count)
        self.adapt()

    @property
    def count(self) -> int | None:
        return self._source.count if self._source.dimensions else None

    def of(self, block: Block) -> BlockDraws:
        return self._placement.draws(self._learner.family, block, self._source)

    def redraw(self) -> None:
        self._source.redraw()

    def adapt(self) -> None:
        """Place the draws for the network as it now is, and double them if their bias is not negligible."""
        seed = self._estimation.seed
        with self._evaluating() as learner:
            if self._validation is not None:
                near = self._validation_placement
                self._validation_placement = place(learner, self._validation, seed, rounds=1, near=near)
            if not self._is_plain:
                self._placement = place(learner, self._panel, seed, rounds=1, near=self._placement)
        if self.count is None:
            return
        self._bias = self._measure_bias()
        while self._bias > _NEGLIGIBLE_BIAS and self._estimation.draws is None and self._source.count < _MOST_DRAWS:
            self._source = self._new_source(2 * self._source.count)
            self._bias = self._measure_bias()

    def validate(self, panel: Panel) -> np.ndarray:
        """Return the validation people's weighted log-likelihoods [P]."""
        return self._log_likelihoods(panel, self._validation_placement, _VALIDATION_DRAWS) * panel.weights()

    def warnings(self) -> list[Problem]:
        if not self._bias > _DOUBTFUL_BIAS:
            return []
        remedy = "Let fewer coefficients vary, or set estimation.draws higher."
        if self._estimation.draws is not None:
            remedy = "Leave out estimation.draws, and the fit adapts its draws and adds to them."
        detail = (
            f"Training depends on its {self.count:,} draws, which lower each person's log-likelihood by about "
            f"{self._bias:.2f}, so the spreads of tastes are too small. {remedy}"
        )
        return [Problem("too_few_draws", detail)]

    def _new_source(self, count: int) -> Draws:
        kinds = self._learner.family.noise_kinds
        panel = self._panel
        return Draws(
            kinds, count, panel.people_in_table, self._estimation.seed, panel.device, self._estimation.draw_type
        )

    def _measure_bias(self) -> float:
        sample = self._panel.sample(_MEASURED_CHOICES, self._estimation.seed)
        first = self._log_likelihoods(sample, self._placement, self._source.count)
        second = self._log_likelihoods(sample, self._placement, self._source.count, twin=True)
        return float(np.mean((first - second) ** 2) / 4)

    def _log_likelihoods(self, panel: Panel, placement: Placement, count: int, twin: bool = False) -> np.ndarray:
        with self._evaluating() as learner:
            return log_likelihoods(learner, panel, placement, count, self._estimation.seed, twin)

    @contextmanager
    def _evaluating(self) -> Iterator[ChoiceModel]:
        yield self._learner.eval()
        self._learner.train()
