"""MAPL (Forsythe, Arteaga and Helveston, 2024): an estimator maps an alternative to the distribution of its utility.

    V = location(x, z) + sum_f loading_f(x, z) draw_f

The draws belong to the person, and hold for all their alternatives and tasks. `distribution` says what they are.
"""

import numpy as np
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import MaplOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline, Utility
from .parts.alternative_network import AlternativeNetwork, LinearScores, RegretNetwork
from .parts.mapl_draws import person_draws
from .parts.network import NeuralFamily

_SMALLEST_SPREAD = 0.3  # to start from, in utility


class Mapl(NeuralFamily):
    is_linear = False

    def __init__(self, options: MaplOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__()
        self.draws = person_draws(options, len(names.coefficients))
        self.has_logsum = self.is_separable = options.framework == "utility"
        self.learns_shape = self.draws.learns_shape
        rivals = 1 if self.is_separable else training.terms.shape[1]
        self.draw_width, self.width = self.draws.size, rivals * 3 * max([*options.hidden, self.draws.size])

        # Start from the mixed logit: the terms whose coefficients vary most each load on a draw of their own.
        spread = np.maximum(baseline.sd * training.term_scale, _SMALLEST_SPREAD)
        loadings = np.zeros((len(spread), self.draws.size))
        for term, draw in zip(np.argsort(-spread, kind="stable"), self.draws.starting_order, strict=False):
            loadings[term, draw] = spread[term] / training.term_scale[term]
        self.linear = LinearScores(training, np.column_stack([baseline.mean, loadings]))
        self.network = None
        if options.hidden:
            kind = AlternativeNetwork if self.is_separable else RegretNetwork
            self.network = kind(training, options.hidden, 1 + self.draws.size, dropout=options.dropout)

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return self.draws.noise

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        scores = self.linear(batch) + self.network(batch) if self.network else self.linear(batch)
        return Utility(scores[:, :, 0], scores[:, :, 1:], *self.draws(noise))
