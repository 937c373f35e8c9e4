"""Logit-mixed logit (Train, 2016): coefficients lie on a bounded grid, and a logit gives each point's probability.

    beta     = midpoint + half_width * point        each coordinate of a point lies in (-1, 1)
    W(point) = exp(alpha @ s(point)) / sum over the grid of the same
    V        = x @ beta

s holds polynomials, steps or linear splines of each coordinate. Each person gets a sample of the grid points, which
are the factors, and W is normalised over that sample. A plain coefficient is one that is the same for everybody.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import LogitMixedOptions, Support
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline
from .parametric import ParametricFamily
from .parts.tensors import constant, legendre, one_hot, per_person, positions
from .parts.utility import Coefficients, Utility

_REACH = 3  # Default bounds lie this many of the mixed logit's spreads from its mean.
_SMALLEST_SPREAD = 0.3  # A spread counts as at least this many of the coefficient's units.
_WORKING_NUMBERS = 3  # Beside its shapes, a coordinate takes about this many numbers per draw.


class LogitMixed(ParametricFamily):
    has_equal_weights = False
    learns_shape = True

    def __init__(self, options: LogitMixedOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.options = options
        supports = options.supports(names)
        random = list(supports)  # [F]
        self.factor_count = len(random)
        self.numbers_per_draw = self.factor_count * (options.order + _WORKING_NUMBERS)

        plain = [name for name in names.coefficients if name not in supports]
        self.nonrandom = set(plain)
        self.regressor_groups = [training.regressors]
        self.plain_parameters = positions(plain, among=self.parameter_names)
        self.plain_targets = one_hot(plain, among=names.coefficients)  # [K-F,K]

        alpha_names = options.shape_parameters(names)
        self.alpha_parameters = positions(alpha_names, among=self.parameter_names)
        self.may_diverge = set(alpha_names)
        correlated_pairs = options.pairs(names)
        self.has_density = not correlated_pairs
        self.first_of_pair = positions([first for first, _ in correlated_pairs], among=random)
        self.second_of_pair = positions([second for _, second in correlated_pairs], among=random)

        midpoints = np.zeros(len(names.coefficients))
        half_widths = np.zeros(len(names.coefficients))
        for position, name in enumerate(names.coefficients):
            mean = baseline.mean[position]
            unit = 1 / training.term_scale[position]
            if name in self.nonrandom:
                self.start[name] = mean
                self.units[name] = unit
                continue
            low, high = _bounds(supports[name], mean, sd=max(baseline.sd[position], _SMALLEST_SPREAD * unit))
            midpoints[position] = (low + high) / 2
            half_widths[position] = (high - low) / 2
            self.reported[f"{name}.low"] = low
            self.reported[f"{name}.high"] = high
        self.midpoints = constant(midpoints[None])  # [1,K]
        factor_targets = one_hot(random, among=names.coefficients).numpy()  # [F,K]
        self.half_widths = constant((factor_targets * half_widths).T[None])  # [1,K,F]

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return ("uniform",) * self.factor_count

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        points = _grid_points(noise, self.options.grid)
        return self._utility(batch, points, self._logits(points).log_softmax(dim=1))

    def weighted(self, batch: Batch, noise: Tensor, log_ratios: Tensor) -> Utility:
        """Adapted draws follow the choices, so a sum over them would bias W. It is normalised over the whole grid."""
        points = _grid_points(noise, self.options.grid)
        log_density = self._logits(points) - self._log_mean_over_grid().to(points.dtype)
        return self._utility(batch, points, log_density + log_ratios)

    def _utility(self, batch: Batch, points: Tensor, log_weights: Tensor) -> Utility:
        centre = self.midpoints
        if self.nonrandom:
            centre = centre + self.theta[:, self.plain_parameters] @ self.plain_targets
        beta = Coefficients(centre=centre, spread=self.half_widths, factors=points, log_weights=log_weights)
        return beta.utility(batch.terms)

    def _logits(self, points: Tensor) -> Tensor:
        """Return alpha @ s, [B,R]."""
        alpha = self.theta[:, self.alpha_parameters].unsqueeze(1).to(points.dtype)  # [B,1,shapes]
        return (per_person(alpha, like=points) @ self.shapes(points)).squeeze(1)

    def _log_mean_over_grid(self) -> Tensor:
        """Return the log of the mean of exp(alpha @ s), [B,1]. All rows of theta are equal, so one sum serves them."""
        shapes, logits = self.along_each_coordinate()
        log_mean = (logits.logsumexp(dim=1) - math.log(self.options.grid)).sum()
        gradient = (shapes @ logits.softmax(dim=1).T).flatten()  # [shapes]
        alpha = self.theta[:, self.alpha_parameters]
        return log_mean + (alpha - alpha.detach()) @ gradient[:, None]

    def along_each_coordinate(self) -> tuple[Tensor, Tensor]:
        """Return one coordinate's shapes [order,G] at its G grid points, and each coordinate's logits there [F,G].

        Unless coefficients are correlated, W is a product over the coordinates.
        """
        grid = self.options.grid
        uniform = (torch.arange(grid, dtype=self.theta.dtype, device=self.theta.device) + 0.5) / grid
        shapes = self.shapes(_grid_points(uniform, grid)[None, None])[0]
        alpha = self.theta[0, self.alpha_parameters].detach().reshape(self.options.order, self.factor_count)
        return shapes, alpha.T @ shapes

    def shapes(self, points: Tensor) -> Tensor:
        """Return s [B,shapes,R] for points [B,F,R], in the order of alpha."""
        basis = {"polynomial": legendre, "step": _steps, "spline": _splines}[self.options.basis]
        shapes = basis(points, self.options.order)
        if len(self.first_of_pair):
            # A coordinate has variance 1/3, so 3 times a product of two has variance 1.
            shapes.append(3 * points[:, self.first_of_pair] * points[:, self.second_of_pair])
        return torch.cat(shapes, dim=1)


def _grid_points(uniform: Tensor, grid_size: int) -> Tensor:
    """Cut (-1, 1) into equal intervals, and return the centre of the one that each uniform number picks."""
    interval = (uniform * grid_size).floor()
    return (interval + 0.5) * (2 / grid_size) - 1


def _steps(points: Tensor, order: int) -> list[Tensor]:
    """Return an indicator for each of order + 1 equal steps but the first, which is the reference."""
    step = ((points + 1) * ((order + 1) / 2)).floor()
    return [(step == number).to(points.dtype) for number in range(1, order + 1)]


def _splines(points: Tensor, order: int) -> list[Tensor]:
    """Return a hat function for each of order + 1 evenly spaced knots but the first, which is the reference."""
    position = (points + 1) * (order / 2)  # Knot n lies at the position n.
    return [(1 - (position - knot).abs()).relu() for knot in range(1, order + 1)]


def _bounds(support: Support, mean: float, sd: float) -> tuple[float, float]:
    """Return the user's bounds, or else a range round the mean that keeps to the sign."""
    if support.bounds:
        return support.bounds
    reach = _REACH * sd
    if support.sign == "negative":
        return min(mean, 0) - reach, min(mean + reach, 0)
    if support.sign == "positive":
        return max(mean - reach, 0), max(mean, 0) + reach
    return mean - reach, mean + reach
