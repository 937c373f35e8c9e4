"""The base of families whose every parameter has a name and a standard error."""

import numpy as np
import torch
from torch import Tensor, nn

from ..kernel.panel import Batch
from ..spec.options.base import Names, Options
from ..training.prepare import Training
from .base import Family, is_indicator


class ParametricFamily(Family):
    """Its parameters are `theta[B,D]`, in the user's units. One row per person gives per-person scores."""

    def __init__(self, options: Options, names: Names, training: Training) -> None:
        super().__init__()
        self.names, self.is_plain_logit = options.parameters(names), options.is_plain_logit
        self.fixed = {name: value for name, value in names.fixed.items() if name in self.names}
        self.theta = nn.Parameter(torch.zeros(1, len(self.names), dtype=torch.float64))
        self.start: dict[str, float] = {}  # 0 where left out
        self.units: dict[str, float] = {}  # the change that moves utility by about 1; 1 where left out
        self.may_diverge: set[str] = set()  # logits whose running off only takes a probability to 0 or 1
        self.correlations: dict[str, tuple[str, str]] = {}  # those among the derived quantities, and their pairs
        self.reported: dict[str, float] = {}  # settings to show among the parameters
        covariates = training.covariates[training.parts["train"]]
        plain = (np.ptp(covariates, axis=0) == 0) | is_indicator(covariates)
        self.covariate_units = dict(zip(names.covariates, 1 / np.where(plain, 1, covariates.std(axis=0)), strict=True))

    def vector(self, values: dict[str, float], otherwise: float) -> np.ndarray:
        return np.array([values.get(name, otherwise) for name in self.names], dtype=float)

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        """A starting point far enough from the first to find another optimum, if there is one."""
        return {
            name: self.start.get(name, 0.0) + random.normal() * self.units.get(name, 1.0) / 2 for name in self.names
        }

    def regressors(self, batch: Batch) -> Tensor:
        """[P,M,D], for a plain logit: its utility is these times `theta`."""
        raise NotImplementedError

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """Factors of 1 and -1 that give the same model in its conventional form."""
        return np.ones_like(theta)

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Functions of `theta[D]` to report beside it."""
        return {}
