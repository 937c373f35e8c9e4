"""The base of families whose every parameter has a name and a standard error.

A parameter's unit is the change in it that moves utility by about 1.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ..kernel.panel import Batch
from ..spec.options.base import Names, Options
from ..training.identification import Regressors
from ..training.prepare import Training
from .base import Family
from .parts.tensors import column_scale

_FAR_ORIGIN = 10  # A covariate whose mean is over this many spreads from 0 moves utility more by its level.


class ParametricFamily(Family):
    """Its parameters are `theta[B,D]`, in the user's units. One row per person gives per-person scores."""

    def __init__(self, options: Options, names: Names, training: Training) -> None:
        super().__init__()
        self.parameter_names = options.parameters(names)  # [D]
        self.is_plain_logit = options.is_plain_logit
        self.fixed = {name: value for name, value in names.fixed.items() if name in self.parameter_names}
        self.theta: Tensor = nn.Parameter(torch.zeros(1, len(self.parameter_names), dtype=torch.float64))

        covariates = training.covariates[training.parts["train"]]
        covariate_scale = column_scale(covariates, is_constant=np.ptp(covariates, axis=0) == 0)
        covariate_scale = np.maximum(covariate_scale, np.abs(covariates.mean(axis=0)) / _FAR_ORIGIN)
        self.covariate_units = dict(zip(names.covariates, 1 / covariate_scale, strict=True))

        # Each family fills in whichever of the following apply to it.
        self.start: dict[str, float] = {}  # A parameter that is left out starts at 0.
        self.units: dict[str, float] = {}  # A parameter that is left out has the unit 1.
        self.regressor_groups: list[Regressors] = []  # Within each group, one parameter can nearly undo another.
        self.may_diverge: set[str] = set()  # If one of these logits runs off, it only takes a probability to 0 or 1.
        self.spreads: set[str] = set()  # The likelihood is even in these, so at 0 every score for them is 0.
        self.logarithms: set[str] = set()  # These are logs of sizes, so their level depends on the data's units.
        self.correlations: dict[str, tuple[str, str]] = {}  # The two coefficients of each derived correlation.
        self.reported: dict[str, float] = {}  # Settings to show among the parameters.

    def vector(self, values: dict[str, float], otherwise: float) -> np.ndarray:
        """Put values by name into the order of `theta`, [D]."""
        return np.array([values.get(name, otherwise) for name in self.parameter_names], dtype=float)

    @torch.no_grad()
    def set_theta(self, theta: np.ndarray) -> None:
        self.theta.copy_(torch.as_tensor(theta))

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        """Draw a starting point far enough from the first to find another optimum, if there is one."""
        start = {}
        for name in self.parameter_names:
            step = random.normal() * self.units.get(name, 1.0) / 2
            start[name] = self.start.get(name, 0.0) + step
        return start

    def regressors(self, batch: Batch) -> Tensor:
        """Return the regressors [P,M,D] of a plain logit, whose utility is these times `theta`."""
        raise NotImplementedError

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """Return the multipliers [D], each 1 or -1, that give the same model in its conventional form."""
        return np.ones_like(theta)

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Return the functions of `theta[D]` to report beside it."""
        return {}
