"""Multinomial logit (McFadden, 1974): coefficients that are the same for all, or linear in the characteristics.

    beta = location + shift @ z
    V    = x @ beta

In willingness-to-pay space (Train and Weeks, 2005), every coefficient but cost's is also multiplied by |beta_cost|.
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.parametric import MnlOptions
from ..training.prepare import Training
from .base import Baseline
from .parametric import ParametricFamily
from .parts.tensors import constant, one_hot, positions
from .parts.utility import Coefficients, Utility

SMALLEST_START = 0.05  # A coefficient starts at least this many units from 0 where it is a divisor or is logged.


class Mnl(ParametricFamily):
    def __init__(self, options: MnlOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training)
        self.coefficient_names = names.coefficients
        self.location_names = dict(zip(names.coefficients, options.locations(names), strict=True))
        self.location_parameters = positions(self.location_names.values(), among=self.parameter_names)  # [K]

        # Each shift is a parameter that joins one covariate to one coefficient.
        self.shifts = options.shifts(names)
        pairs = [(name, covariate) for name, covariates in self.shifts.items() for covariate in covariates]
        shift_names = [f"{name}.{covariate}" for name, covariate in pairs]
        self.shift_parameters = positions(shift_names, among=self.parameter_names)
        self.shift_covariates = positions([covariate for _, covariate in pairs], among=names.covariates)
        self.shift_targets = one_hot([name for name, _ in pairs], among=names.coefficients)  # [shifts,K]
        self.nonrandom = set(names.coefficients) - set(self.shifts)
        self.regressor_groups = [training.regressors.renamed(self.location_names)]

        self.cost = options.wtp_space  # The cost coefficient's name, or None in preference space.
        self.is_cost = constant([name == self.cost for name in names.coefficients], torch.bool)  # [K]

        starts = baseline.mean
        units = 1 / training.term_scale
        if self.cost:
            self.safe_denominators = {self.cost}
            starts, units = _start_in_wtp_space(starts, units, cost=names.coefficients.index(self.cost))
        for name, start, unit in zip(names.coefficients, starts, units, strict=True):
            self._start_location(name, start, unit)

    def _start_location(self, coefficient: str, start: float, unit: float) -> None:
        """Set the start and the unit of a coefficient's location, and the units of its shifts."""
        location = self.location_names[coefficient]
        self.start[location] = start
        self.units[location] = unit
        for covariate in self.shifts.get(coefficient, []):
            self.units[f"{coefficient}.{covariate}"] = unit * self.covariate_units[covariate]

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        location = self._shifted_location(batch.covariates)
        beta = self._coefficients(location, noise)
        if self.cost:
            beta = self._from_wtp_space(beta)
        return beta.utility(batch.terms)

    def _shifted_location(self, covariates: Tensor) -> Tensor:
        """Return location + shift @ z, [B,K]."""
        location = self.theta[:, self.location_parameters]
        if not self.shifts:
            return location
        shifts = self.theta[:, self.shift_parameters] * covariates[:, self.shift_covariates]  # [P,shifts]
        return location + shifts @ self.shift_targets

    def _coefficients(self, location: Tensor, noise: Tensor) -> Coefficients:
        """Return the coefficients round their location. The mixed logit adds its random part here."""
        return Coefficients.certain(location)

    def _from_wtp_space(self, wtp: Coefficients) -> Coefficients:
        multipliers = self._wtp_multipliers(wtp.centre.unsqueeze(2))  # [B,K,1]
        return wtp._replace(centre=wtp.centre * multipliers.squeeze(2), spread=wtp.spread * multipliers)

    def _wtp_multipliers(self, wtp: Tensor) -> Tensor:
        """Return what multiplies each of `wtp` [B,K,R]: |beta_cost|, or 1 for the cost coefficient itself."""
        assert self.cost is not None
        beta_cost = wtp[:, self.coefficient_names.index(self.cost)].unsqueeze(1)  # [B,1,R]
        return torch.where(self.is_cost.unsqueeze(1), 1.0, beta_cost.abs())

    def regressors(self, batch: Batch) -> Tensor:
        """Return the terms, and then each shift's term times its covariate, [P,M,D]."""
        if not self.shifts:
            return batch.terms
        shifted_terms = self.shift_targets.argmax(dim=1)  # [shifts], positions among the terms
        interactions = batch.terms[..., shifted_terms] * batch.covariates[:, None, self.shift_covariates]
        return torch.cat([batch.terms, interactions], dim=2)


def _start_in_wtp_space(starts: np.ndarray, units: np.ndarray, *, cost: int) -> tuple[np.ndarray, np.ndarray]:
    """Divide every start and unit [K] but cost's by the size of the cost coefficient, which is kept away from 0."""
    cost_size = max(abs(starts[cost]), SMALLEST_START * units[cost])
    wtp_starts = starts / cost_size
    wtp_starts[cost] = cost_size if starts[cost] > 0 else -cost_size
    wtp_units = units / cost_size
    wtp_units[cost] = units[cost]
    return wtp_starts, wtp_units
