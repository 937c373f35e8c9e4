"""Multinomial logit (McFadden, 1974): coefficients that are fixed, or linear in the characteristics.

    beta = location + shift @ z

In willingness-to-pay space (Train and Weeks, 2005), every coefficient but cost's is then multiplied by |beta_cost|.
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import MnlOptions
from ..training.prepare import Training
from .base import Baseline, Coefficients, Utility, constant, positions, selection
from .parametric import ParametricFamily

SMALLEST_START = 0.05  # in utility, for a coefficient whose size something is divided by or takes the log of


class Mnl(ParametricFamily):
    def __init__(self, options: MnlOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.coefficients, self.shifts = names.coefficients, options.shifts(names)
        self.location_names = dict(zip(names.coefficients, options.locations(names), strict=True))
        pairs = [(name, covariate) for name, covariates in self.shifts.items() for covariate in covariates]
        self.locations = positions(self.location_names.values(), self.names)
        self.shift_parameters = positions([f"{name}.{covariate}" for name, covariate in pairs], self.names)
        self.shift_covariates = positions([covariate for _, covariate in pairs], names.covariates)
        self.shift_targets = selection([name for name, _ in pairs], names.coefficients)
        self.cost = options.wtp_space
        self.is_cost = constant([name == self.cost for name in names.coefficients], torch.bool)
        self.nonrandom = set(names.coefficients) - set(self.shifts)

        means, units = baseline.mean, 1 / training.term_scale
        if self.cost:
            cost = names.coefficients.index(self.cost)
            scale = max(abs(means[cost]), SMALLEST_START * units[cost])
            divisor = np.where(self.is_cost.numpy(), 1, scale)
            means, units = means / divisor, units / divisor
            means[cost] = scale if means[cost] > 0 else -scale
            self.safe_denominators = {self.cost}
        for name, mean, unit in zip(names.coefficients, means, units, strict=True):
            self.place(name, mean, unit)

    def place(self, coefficient: str, start: float, unit: float) -> None:
        location = self.location_names[coefficient]
        self.start[location], self.units[location] = start, unit
        for covariate in self.shifts.get(coefficient, []):
            self.units[f"{coefficient}.{covariate}"] = unit * self.covariate_units[covariate]

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        location = self.theta[:, self.locations]
        if self.shifts:
            shifts = self.theta[:, self.shift_parameters] * batch.covariates[:, self.shift_covariates]
            location = location + shifts @ self.shift_targets
        tastes = self.tastes(location, noise)
        return (self.from_wtp(tastes) if self.cost else tastes).of(batch.terms)

    def regressors(self, batch: Batch) -> Tensor:
        if not self.shifts:
            return batch.terms
        shifted = batch.terms[..., self.shift_targets.argmax(dim=1)] * batch.covariates[:, None, self.shift_covariates]
        return torch.cat([batch.terms, shifted], dim=2)

    def tastes(self, location: Tensor, noise: Tensor) -> Coefficients:
        return Coefficients.certain(location)

    def from_wtp(self, tastes: Coefficients) -> Coefficients:
        scale = self.cost_scale(tastes.centre.unsqueeze(2))
        return tastes._replace(centre=tastes.centre * scale.squeeze(2), spread=tastes.spread * scale)

    def cost_scale(self, values: Tensor) -> Tensor:
        """What multiplies each of `values[B,K,R]`: the size of the cost coefficient, or 1 for itself."""
        cost = values[:, self.coefficients.index(str(self.cost))].unsqueeze(1)
        return torch.where(self.is_cost.unsqueeze(1), 1.0, cost.abs())
