"""MAPL (Forsythe, Arteaga and Helveston, 2024): an estimator maps an alternative to the distribution of its utility.

    V = base(x, z) + sum_f loading_f(x, z) factor_f

The estimator is linear in x, plus a network. The factors belong to the person, and hold for all their alternatives
and tasks. The option `distribution` says what they are.
"""

import numpy as np
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import MaplOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline
from .neural import NeuralFamily
from .parts.alternative_network import AlternativeNetwork, LinearScores, NetworkInputs, RegretNetwork
from .parts.mapl_factors import distribution_for
from .parts.mixture import NormalMixture, Sample
from .parts.network import NUMBERS_PER_NEURON
from .parts.utility import Utility

_SMALLEST_SPREAD = 0.3  # A term that loads on a factor starts with at least this spread, in utility.


class Mapl(NeuralFamily):
    is_linear = False

    def __init__(self, options: MaplOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__()
        uses_regret = options.framework == "regret"
        self.has_logsum = not uses_regret
        self.is_separable = not uses_regret
        self.distribution = distribution_for(options, term_count=len(names.coefficients))
        self.learns_shape = self.distribution.learns_shape
        self.trains_on_its_own_draws = options.distribution == "fosgerau_mabit"

        factor_count = self.distribution.factor_count
        self.numbers_per_draw = factor_count
        self.numbers_per_cell = NUMBERS_PER_NEURON * max([*options.hidden, factor_count])
        if uses_regret:
            self.numbers_per_cell *= training.terms.shape[1]  # The network runs once for each pair of alternatives.

        start_loadings = self._start_loadings(baseline.sd, training.term_scale)
        self.linear = LinearScores(training.term_scale, start=np.column_stack([baseline.mean, start_loadings]))
        self.network = None
        if options.hidden:
            network_class = RegretNetwork if uses_regret else AlternativeNetwork
            inputs = NetworkInputs.of(training)
            self.network = network_class(inputs, options.hidden, outputs=1 + factor_count, dropout=options.dropout)

    def _start_loadings(self, sd: np.ndarray, term_scale: np.ndarray) -> np.ndarray:
        """Copy the mixed logit, [K,F]: the terms whose coefficients vary most each load on a factor of their own."""
        utility_spread = np.maximum(sd * term_scale, _SMALLEST_SPREAD)  # [K]
        widest_first = np.argsort(-utility_spread, kind="stable")
        loadings = np.zeros((len(sd), self.distribution.factor_count))
        for term, factor in zip(widest_first, self.distribution.starting_order, strict=False):
            loadings[term, factor] = utility_spread[term] / term_scale[term]
        return loadings

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return self.distribution.noise_kinds

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        return self.at(batch, self.distribution(noise))

    def mixture(self, batch: Batch) -> NormalMixture | None:
        return self.distribution.mixture()

    def at(self, batch: Batch, drawn: Sample) -> Utility:
        scores = self.linear(batch)  # [P,M,1+F]
        if self.network is not None:
            scores = scores + self.network(batch)
        base = scores[:, :, 0]
        loadings = scores[:, :, 1:]
        return Utility(base, loadings, drawn.factors, drawn.log_weights)
