"""The base of families in which a network shapes some coefficients, and the rest are plain parameters.

    beta_k = unit_k * factor_f        where it varies between people
    beta_k = unit_k * plain_k         where it does not, unless it is fixed

A coefficient's unit is the change in it that moves utility by about 1, or its spread if that is larger. Everything
is learned in those units, so that the scale of a column changes nothing.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import Problem
from ..spec.options.base import Names
from ..spec.options.neural import TasteNetworkOptions
from .base import Baseline
from .neural import NeuralFamily
from .parts.tensors import constant, one_hot
from .parts.utility import Coefficients

_SIGNS = {None: 0.0, "negative": -1.0, "negative_mean": -1.0, "positive": 1.0, "positive_mean": 1.0}
_SMALLEST_SIGNED = 0.1  # A coefficient with a sign starts at least this many of its units from 0.


class TasteNetwork(NeuralFamily):
    def __init__(self, options: TasteNetworkOptions, names: Names, term_scale: np.ndarray, baseline: Baseline) -> None:
        super().__init__()
        self.coefficient_names = names.coefficients
        self.constraints = options.signs(names)  # The option `sign` of each coefficient that varies.
        self.factor_count = len(self.constraints)
        self.nonrandom = set(names.coefficients) - set(self.constraints)

        varying = [names.coefficients.index(name) for name in self.constraints]  # [F]
        units = 1 / term_scale  # [K]
        units[varying] = np.maximum(units, baseline.sd)[varying]
        start = baseline.mean / units

        is_plain = np.array([name in self.nonrandom and name not in names.fixed for name in names.coefficients])
        self.plain = nn.Parameter(torch.as_tensor(np.where(is_plain, start, 0))[None])  # [1,K]
        self.plain_units = constant(np.where(is_plain, units, 0))  # [K]
        self.fixed_values = constant([names.fixed.get(name, 0.0) for name in names.coefficients])  # [K]

        self.factor_units = constant(units[varying, None])  # [F,1]
        factor_targets = one_hot(self.constraints, among=names.coefficients)  # [F,K]
        self.spread = constant((factor_targets * self.factor_units).T[None])  # [1,K,F]
        self.sign = constant([[_SIGNS[constraint]] for constraint in self.constraints.values()])  # [F,1]; 0 if free
        self.start_mean = start[varying]  # [F]
        self.start_sd = (baseline.sd / units)[varying]  # [F]
        self._warn_of_wrong_signs()

    def _warn_of_wrong_signs(self) -> None:
        for (name, constraint), mean in zip(self.constraints.items(), self.start_mean, strict=True):
            if mean * _SIGNS[constraint] < 0:
                detail = f"{name} must be {constraint}, but a model with no constraint gives it the other sign."
                self.warnings.append(Problem("wrong_sign", detail))

    def start_outputs(self, inverse: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the output [F,1] at which each factor starts: its mean or, given a sign, `inverse` of its size."""
        mean = self.start_mean[:, None]
        sign = self.sign.numpy()
        size = np.maximum(mean * sign, _SMALLEST_SIGNED)
        return np.where(sign == 0, mean, inverse(size))

    def coefficients(self, factors: Tensor, log_weights: Tensor | None = None) -> Coefficients:
        """Return all the coefficients, given the factors [B,F,R] of those that vary."""
        return Coefficients(self._centre(), self.spread, factors, log_weights)

    def _centre(self) -> Tensor:
        """Return the plain and the fixed coefficients, and 0 for those that vary, [1,K]."""
        return self.plain * self.plain_units + self.fixed_values

    def estimates(self) -> dict[str, float]:
        centre = zip(self.coefficient_names, self._centre()[0].tolist(), strict=True)
        return {name: value for name, value in centre if name in self.nonrandom}
