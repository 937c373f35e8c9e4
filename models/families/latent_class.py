"""Latent class logit (Greene and Hensher, 2003): each person belongs to one of C classes with its own coefficients.

    P(class c | z) = softmax_c(constant_c + gamma_c @ z)

The classes are the kernel's draws and their probabilities its weights, so nothing is simulated.
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions
from ..training.prepare import Training
from .base import Baseline, Coefficients, Utility, constant, positions
from .parametric import ParametricFamily


class LatentClass(ParametricFamily):
    has_equal_weights = False

    def __init__(self, options: LatentClassOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.classes, self.nonrandom = options.classes, set(names.coefficients)
        by_class, membership = options.class_parameters(names), options.membership(names)
        self.coefficient_parameters = positions([name for row in by_class for name in row], self.names)
        self.membership_parameters = positions([name for row in membership for name in row], self.names)
        self.identity = constant(np.eye(len(by_class))[None])
        self.not_first = constant(np.eye(self.classes)[1:])  # the first class's logit is 0
        train = training.parts["train"]
        self.training_covariates, self.training_weights = (
            constant(training.covariates[train]),
            constant(training.choices.weight[train]),
        )

        for row, mean, scale in zip(by_class, baseline.mean, training.term_scale, strict=True):
            for name, stretch in zip(row, np.linspace(0.5, 1.5, self.classes), strict=True):
                self.start[name], self.units[name] = mean * (1 if row.count(name) > 1 else stretch), 1 / scale
        for row in membership:
            self.units |= dict(zip(row[1:], self.covariate_units.values(), strict=True))
            self.may_diverge.update(row if names.covariates else [])

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        """Classes that differ at random, and are equally likely."""
        return {name: random.normal(value, max(abs(value) / 2, self.units[name])) for name, value in self.start.items()}

    def log_shares(self, theta: Tensor, covariates: Tensor) -> Tensor:
        """[B,C]."""
        weights = theta[:, self.membership_parameters].reshape(-1, self.classes - 1, 1 + covariates.shape[1])
        logits = weights[:, :, 0]
        if covariates.shape[1]:
            logits = logits + (weights[:, :, 1:] * covariates.unsqueeze(1)).sum(dim=2)
        return (logits @ self.not_first).log_softmax(dim=1)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        coefficients = self.theta[:, self.coefficient_parameters].reshape(-1, len(self.nonrandom), self.classes)
        centre = coefficients.new_zeros(1, len(self.nonrandom))
        return Coefficients(centre, self.identity, coefficients, self.log_shares(self.theta, batch.covariates)).of(
            batch.terms
        )

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Each class's share of the training tasks."""
        each = self.log_shares(theta[None], self.training_covariates).exp()
        shares = (each * self.training_weights[:, None]).sum(dim=0) / self.training_weights.sum()
        return {f"class{number}.share": share for number, share in enumerate(torch.unbind(shares), start=1)}
