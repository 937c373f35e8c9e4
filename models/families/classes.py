"""The base of families in which each person belongs to one of C latent classes.

P(class c | z) = softmax_c(constant_c + gamma_c @ z)        the first class's logit is 0
"""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions
from ..training.identification import Regressors
from ..training.prepare import Training
from .parametric import ParametricFamily
from .parts.tensors import constant, positions

_START_RANGE = (0.5, 1.5)  # The classes start evenly spread between these multiples of the baseline.


class ClassFamily(ParametricFamily):
    has_equal_weights = False

    def __init__(self, options: LatentClassOptions, names: Names, training: Training) -> None:
        super().__init__(options, names, training)
        self.classes = options.classes
        self.start_multiples = np.linspace(*_START_RANGE, self.classes)  # [C]

        membership_names = options.membership(names)  # [C-1,1+Z]
        self.membership_parameters = positions(chain.from_iterable(membership_names), among=self.parameter_names)
        self.later_classes = constant(np.eye(self.classes)[1:])  # [C-1,C]
        for class_names in membership_names:
            gamma_names = class_names[1:]
            self.units.update(zip(gamma_names, self.covariate_units.values(), strict=True))
            if names.covariates:
                self.may_diverge.update(class_names)

        train = training.parts["train"]
        with_constant = np.column_stack([np.ones(len(train)), training.covariates[train]])
        self.regressor_groups = [Regressors(row, with_constant.T @ with_constant) for row in membership_names]
        for within in options.within_classes(names):
            locations = dict(zip(names.coefficients, within.options.locations(within.names), strict=True))
            self.regressor_groups.append(training.regressors.renamed(locations).renamed(within.parameters))

        self.training_covariates = constant(training.covariates[train])  # [N,Z]
        self.training_weights = constant(training.choices.weight[train])  # [N]

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        """Draw classes that differ at random, and are equally likely. Spreads within them start as they first did."""
        start = {}
        for name, first_start in self.start.items():
            if name in self.spreads:
                start[name] = first_start
            elif name in self.logarithms:
                start[name] = random.normal(first_start, self.units[name])
            else:
                start[name] = random.normal(first_start, max(abs(first_start) / 2, self.units[name]))
        return start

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
