"""Latent class logit (Greene and Hensher, 2003): each person belongs to one of C classes with its own coefficients.

    P(class c | z) = softmax_c(constant_c + gamma_c @ z)        the first class's logit is 0
    V              = x @ beta_c

The classes are the kernel's draws and their probabilities its weights, so nothing is simulated.
"""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions
from ..training.prepare import Training
from .base import Baseline
from .parametric import ParametricFamily
from .parts.tensors import constant, positions
from .parts.utility import Coefficients, Utility

_START_RANGE = (0.5, 1.5)  # The classes start evenly spread between these multiples of the baseline.


class LatentClass(ParametricFamily):
    has_equal_weights = False

    def __init__(self, options: LatentClassOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.classes = options.classes
        self.coefficient_count = len(names.coefficients)
        self.nonrandom = set(names.coefficients)

        beta_names = options.class_parameters(names)  # [K,C]
        self.beta_parameters = positions(chain.from_iterable(beta_names), among=self.parameter_names)
        self.identity = constant(np.eye(self.coefficient_count)[None])  # [1,K,K]
        for by_class, mean, scale in zip(beta_names, baseline.mean, training.term_scale, strict=True):
            self._start_coefficient(by_class, mean, unit=1 / scale)

        membership_names = options.membership(names)  # [C-1,1+Z]
        self.membership_parameters = positions(chain.from_iterable(membership_names), among=self.parameter_names)
        self.later_classes = constant(np.eye(self.classes)[1:])  # [C-1,C]
        for class_names in membership_names:
            gamma_names = class_names[1:]
            self.units.update(zip(gamma_names, self.covariate_units.values(), strict=True))
            if names.covariates:
                self.may_diverge.update(class_names)

        train = training.parts["train"]
        self.training_covariates = constant(training.covariates[train])  # [N,Z]
        self.training_weights = constant(training.choices.weight[train])  # [N]

    def _start_coefficient(self, by_class: list[str], mean: float, unit: float) -> None:
        """Start one coefficient's parameters apart, so that the classes can separate."""
        multiples = np.linspace(*_START_RANGE, self.classes)
        for name, multiple in zip(by_class, multiples, strict=True):
            is_shared = by_class.count(name) > 1
            self.start[name] = mean if is_shared else mean * multiple
            self.units[name] = unit

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        """Draw classes that differ at random, and are equally likely."""
        start = {}
        for name, first_start in self.start.items():
            spread = max(abs(first_start) / 2, self.units[name])
            start[name] = random.normal(first_start, spread)
        return start

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        by_class = self.theta[:, self.beta_parameters].reshape(-1, self.coefficient_count, self.classes)  # [B,K,C]
        beta = Coefficients(
            centre=by_class.new_zeros(1, self.coefficient_count),
            spread=self.identity,
            factors=by_class,
            log_weights=self._log_membership(self.theta, batch.covariates),
        )
        return beta.utility(batch.terms)

    def _log_membership(self, theta: Tensor, covariates: Tensor) -> Tensor:
        """Return log P(class | z), [B,C]."""
        covariate_count = covariates.shape[1]
        parameters = theta[:, self.membership_parameters].reshape(-1, self.classes - 1, 1 + covariate_count)
        logits = parameters[:, :, 0]  # [B,C-1], the constants
        if covariate_count:
            gamma = parameters[:, :, 1:]  # [B,C-1,Z]
            logits = logits + (gamma * covariates.unsqueeze(1)).sum(dim=2)
        every_logit = logits @ self.later_classes  # This puts the first class's 0 in front.
        return every_logit.log_softmax(dim=1)

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Return each class's share of the training tasks."""
        membership = self._log_membership(theta[None], self.training_covariates).exp()  # [B,C]
        shares = (membership * self.training_weights[:, None]).sum(dim=0) / self.training_weights.sum()
        return {f"class{number}.share": share for number, share in enumerate(torch.unbind(shares), start=1)}
