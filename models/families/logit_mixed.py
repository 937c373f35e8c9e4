"""Logit-mixed logit (Train, 2016): coefficients lie on a bounded grid, and a logit gives each point's probability.

    W(beta) = exp(alpha @ s(beta)) / sum over the grid of the same

s holds polynomials, steps or linear splines of each coefficient. Each person gets a sample of the grid points.
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LogitMixedOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline, Coefficients, Utility, constant, for_each, legendre, positions, selection
from .parametric import ParametricFamily

_REACH = 3  # default bounds lie this many of the mixed logit's spreads from its mean
_SMALLEST_SPREAD = 0.3  # in utility


class LogitMixed(ParametricFamily):
    has_equal_weights = False
    learns_shape = True

    def __init__(self, options: LogitMixedOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.options, random = options, options.supports(names)
        self.varying, self.nonrandom = len(random), set(names.coefficients) - set(random)
        self.draw_width = self.varying * (options.order + 3)
        plain = [name for name in names.coefficients if name in self.nonrandom]
        self.plain_parameters, self.plain_targets = (positions(plain, self.names), selection(plain, names.coefficients))
        self.shape_parameters = positions(options.shape_parameters(names), self.names)
        self.may_diverge = set(options.shape_parameters(names))
        pairs = options.pairs(names)
        self.firsts, self.seconds = (positions([pair[side] for pair in pairs], list(random)) for side in (0, 1))

        middle, half = np.zeros((2, len(names.coefficients)))
        for position, name in enumerate(names.coefficients):
            mean, unit = baseline.mean[position], 1 / training.term_scale[position]
            if name in self.nonrandom:
                self.start[name], self.units[name] = mean, unit
                continue
            reach = _REACH * max(baseline.sd[position], _SMALLEST_SPREAD * unit)
            low, high = random[name].bounds or _within_sign(mean, reach, random[name].sign)
            middle[position], half[position] = (low + high) / 2, (high - low) / 2
            self.reported[f"{name}.low"], self.reported[f"{name}.high"] = low, high
        self.middle = constant(middle[None])
        self.spread = constant((selection(random, names.coefficients).numpy() * half).T[None])

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return ("uniform",) * self.varying

    def shapes(self, point: Tensor) -> Tensor:
        """s(beta) for grid points [B,F,R] scaled to (-1, 1), in the order of the shape parameters."""
        order = self.options.order
        if self.options.basis == "polynomial":
            columns = legendre(point, order)
        elif self.options.basis == "step":  # the first of order + 1 steps is the reference
            step = ((point + 1) * ((order + 1) / 2)).floor()
            columns = [(step == number).to(point.dtype) for number in range(1, order + 1)]
        else:  # so is the first of order + 1 knots
            knot = (point + 1) * (order / 2)
            columns = [(1 - (knot - number).abs()).relu() for number in range(1, order + 1)]
        if len(self.firsts):
            columns.append(3 * point[:, self.firsts] * point[:, self.seconds])
        return torch.cat(columns, dim=1)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        point = ((noise * self.options.grid).floor() + 0.5) * (2 / self.options.grid) - 1
        alpha = self.theta[:, self.shape_parameters].unsqueeze(1).to(point.dtype)
        log_weights = (for_each(alpha, point) @ self.shapes(point)).squeeze(1).log_softmax(dim=1)
        centre = (
            self.middle + self.theta[:, self.plain_parameters] @ self.plain_targets if self.nonrandom else self.middle
        )
        return Coefficients(centre, self.spread, point, log_weights).of(batch.terms)


def _within_sign(mean: float, reach: float, sign: str | None) -> tuple[float, float]:
    if sign == "negative":
        return min(mean, 0) - reach, min(mean + reach, 0)
    if sign == "positive":
        return max(mean - reach, 0), max(mean, 0) + reach
    return mean - reach, mean + reach
