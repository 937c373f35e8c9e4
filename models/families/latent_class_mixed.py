"""Latent class mixed logit (Greene and Hensher, 2013): each of C classes has a mixed logit of its own.

    beta = that of class c's mixed logit, with probability P(class c | z)
    V    = x @ beta

A fit gives each class its own draws, and sums over the classes exactly. Serving needs one person for each column of
noise, so there the first row picks a class evenly, and the draw is weighted by that class's probability.

The factors are the S random coefficients, and then an indicator of each class, which brings its other coefficients.
"""

import math
from collections import defaultdict
from copy import copy
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions, MixedLogitOptions, WithinClass
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline
from .classes import ClassFamily
from .mixed_logit import MixedLogit
from .mnl import Mnl
from .parts.tensors import affine, constant, one_hot, positions
from .parts.utility import Coefficients, Utility

_NUMBERS_PER_FACTOR = 3  # Joining the classes takes about this many numbers for each factor of a draw.


class LatentClassMixed(ClassFamily):
    def __init__(self, options: LatentClassOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.random = options.random_in_some_class(names)  # [S]
        self.random_positions = positions(self.random, among=names.coefficients)  # [S]
        self.factor_targets = constant(one_hot(self.random, among=names.coefficients).T[None])  # [1,K,S]
        self.is_random = constant([name in self.random for name in names.coefficients], torch.bool)  # [K]
        self.class_numbers = constant(np.arange(self.classes)[:, None])  # [C,1]
        self.numbers_per_draw = _NUMBERS_PER_FACTOR * self.classes * (len(self.random) + self.classes)

        self._logits: list[Mnl] = []
        self._class_parameters: list[list[str]] = []  # Our names for each logit's parameters, in its order.
        for within, multiple in zip(options.within_classes(names), self.start_multiples, strict=True):
            logit = _logit_of(within, training, baseline._replace(mean=multiple * baseline.mean))
            self._logits.append(logit)
            self._class_parameters.append([within.parameters[name] for name in logit.parameter_names])
        self.logits = nn.ModuleList(self._logits)  # Their constants then follow this module to a device.
        every_parameter = [name for of_class in self._class_parameters for name in of_class]
        self.class_positions = positions(every_parameter, among=self.parameter_names)
        every_random = [name for logit in self._logits for name in _random_in(logit)]
        self.class_noise_rows = positions(every_random, among=self.random)

        self._describe_parameters()
        self.nonrandom = set(names.coefficients) - set(self.random)
        safe_by_class = [logit.safe_denominators | logit.nonrandom for logit in self._logits]
        self.safe_denominators = set(self.random).intersection(*safe_by_class)
        self.warnings = list(dict.fromkeys(warning for logit in self._logits for warning in logit.warnings))

    def _describe_parameters(self) -> None:
        """Take each parameter's start and unit from its class. A shared one starts at the mean of its classes'."""
        starts = defaultdict(list)
        for logit, parameters in zip(self._logits, self._class_parameters, strict=True):
            for alone, name in zip(logit.parameter_names, parameters, strict=True):
                starts[name].append(logit.start[alone])
                self.units[name] = logit.units[alone]
                if alone in logit.spreads:
                    self.spreads.add(name)
                if alone in logit.logarithms:
                    self.logarithms.add(name)
        self.start = {name: float(np.mean(values)) for name, values in starts.items()}

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        """The first row picks the class, and each random coefficient has one of the others."""
        kinds: dict[str, NoiseKind] = {}
        for logit in self._logits:
            kinds.update(zip(_random_in(logit), logit.noise_kinds, strict=True))
        return ("uniform", *(kinds[name] for name in self.random))

    def by_class(self) -> list[Mnl]:
        """Return each class as a family of its own, at the parameters as they stand."""
        sizes = [len(parameters) for parameters in self._class_parameters]
        logits = [copy(logit) for logit in self._logits]
        for logit, theta in zip(logits, self.theta[:, self.class_positions].split(sizes, dim=1), strict=True):
            logit.theta = theta
        return logits

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        picked = (noise[:, :1] * self.classes).floor()  # [B,1,R]
        is_in_class = picked == self.class_numbers  # [B,C,R]
        indicators = is_in_class.to(noise.dtype)

        betas = []
        random_beta = torch.zeros_like(noise[:, 1:])  # [B,S,R]
        for number, (logit, own_noise) in enumerate(zip(self.by_class(), self._noise_by_class(noise), strict=True)):
            beta = Coefficients.behind(logit(batch, own_noise))
            in_class = is_in_class[:, number : number + 1]
            random_beta = torch.where(in_class, self._random_beta(beta).to(noise.dtype), random_beta)
            betas.append(beta)

        factors = torch.cat([random_beta, indicators], dim=1)
        return self._utility(batch, betas, factors, self._log_weights(batch.covariates, indicators))

    def _noise_by_class(self, noise: Tensor) -> list[Tensor]:
        """Give each class the rows of its own random coefficients. A class with none ignores what it is given."""
        counts = [len(_random_in(logit)) for logit in self._logits]
        rows = noise[:, 1:][:, self.class_noise_rows]
        bounds = pairwise(accumulate(counts, initial=0))
        return [rows[:, start:end] if end > start else noise for start, end in bounds]

    def _log_weights(self, covariates: Tensor, indicators: Tensor) -> Tensor:
        """Weigh each draw [B,R] in proportion to the probability of its class."""
        log_membership = self._log_membership(self.theta, covariates)  # [B,C]
        total = (log_membership.exp() * indicators.sum(dim=2)).sum(dim=1, keepdim=True)  # [B,1], over the draws
        by_class = (log_membership - total.log()).to(indicators.dtype)  # [B,C]
        return (by_class.unsqueeze(1) @ indicators).squeeze(1)

    def joined(self, batch: Batch, by_class: list[Utility]) -> Utility:
        """Put the draws of all the classes side by side, each weighted by its class's probability."""
        people = len(batch.terms)
        betas = [Coefficients.behind(utility) for utility in by_class]
        precision = min((beta.factors.dtype for beta in betas), key=lambda dtype: dtype.itemsize)
        log_membership = self._log_membership(self.theta, batch.covariates).to(precision)  # [B,C]

        factors = []
        log_weights = []
        for number, beta in enumerate(betas):
            draws = beta.factors.shape[2]
            random_beta = self._random_beta(beta).to(precision).expand(people, -1, -1)  # [P,S,R]
            indicators = (self.class_numbers == number).to(precision).expand(people, -1, draws)  # [P,C,R]
            factors.append(torch.cat([random_beta, indicators], dim=1))
            within_class = -math.log(draws) if beta.log_weights is None else beta.log_weights
            log_weights.append((log_membership[:, number, None] + within_class).expand(people, draws))
        return self._utility(batch, betas, torch.cat(factors, dim=2), torch.cat(log_weights, dim=1))

    def _random_beta(self, beta: Coefficients) -> Tensor:
        """Return one class's values [B,S,R] of the coefficients that are random in any class."""
        return affine(beta.centre[:, self.random_positions], beta.spread[:, self.random_positions], beta.factors)

    def _utility(self, batch: Batch, betas: list[Coefficients], factors: Tensor, log_weights: Tensor) -> Utility:
        centres = torch.stack([beta.centre for beta in betas], dim=2)  # [B,K,C]
        other_beta = torch.where(self.is_random.unsqueeze(1), 0.0, centres)
        no_centre = torch.zeros_like(centres[:, :, 0])  # [B,K]
        factor_targets = self.factor_targets + no_centre.unsqueeze(2)  # This gives it B rows.
        spread = torch.cat([factor_targets, other_beta], dim=2)  # [B,K,S+C]
        return Coefficients(no_centre, spread, factors, log_weights).utility(batch.terms)

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """Make each spread positive, as its class would."""
        signs = np.ones_like(theta)
        for logit, parameters in zip(self._logits, self._class_parameters, strict=True):
            of_class = [self.parameter_names.index(name) for name in parameters]
            signs[of_class] = logit.signs(theta[of_class])
        return signs


def _logit_of(within: WithinClass, training: Training, baseline: Baseline) -> Mnl:
    """Make one class's family. It has no parameters of its own, and is lent them by `by_class`."""
    if isinstance(within.options, MixedLogitOptions):
        logit = MixedLogit(within.options, within.names, training, baseline)
    else:
        logit = Mnl(within.options, within.names, training, baseline)
    del logit.theta
    return logit


def _random_in(logit: Mnl) -> list[str]:
    return list(logit.distributions) if isinstance(logit, MixedLogit) else []
