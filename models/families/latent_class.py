"""Latent class logit (Greene and Hensher, 2003): each person belongs to one of C classes with its own coefficients.

    V = x @ beta_c

The classes are the kernel's draws and their probabilities its weights, so nothing is simulated.
"""

from itertools import chain

import numpy as np
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions
from ..training.prepare import Training
from .base import Baseline
from .classes import ClassFamily
from .parts.tensors import constant, positions
from .parts.utility import Coefficients, Utility


class LatentClass(ClassFamily):
    def __init__(self, options: LatentClassOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.coefficient_count = len(names.coefficients)
        self.nonrandom = set(names.coefficients)

        classes = options.within_classes(names)
        beta_names = [[one.parameters[name] for one in classes] for name in names.coefficients]  # [K,C]
        self.beta_parameters = positions(chain.from_iterable(beta_names), among=self.parameter_names)
        self.identity = constant(np.eye(self.coefficient_count)[None])  # [1,K,K]
        for by_class, mean, scale in zip(beta_names, baseline.mean, training.term_scale, strict=True):
            self._start_coefficient(by_class, mean, unit=1 / scale)

    def _start_coefficient(self, by_class: list[str], mean: float, unit: float) -> None:
        """Start one coefficient's parameters apart, so that the classes can separate."""
        for name, multiple in zip(by_class, self.start_multiples, strict=True):
            is_shared = by_class.count(name) > 1
            self.start[name] = mean if is_shared else mean * multiple
            self.units[name] = unit

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        by_class = self.theta[:, self.beta_parameters].reshape(-1, self.coefficient_count, self.classes)  # [B,K,C]
        beta = Coefficients(
            centre=by_class.new_zeros(1, self.coefficient_count),
            spread=self.identity,
            factors=by_class,
            log_weights=self._log_membership(self.theta, batch.covariates),
        )
        return beta.utility(batch.terms)
