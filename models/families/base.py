"""The interface between a family and everything else."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from ..errors import Problem
from ..kernel.panel import Batch
from ..stored.noise import NoiseKind
from .parts.mixture import NormalMixture, Sample
from .parts.utility import Utility


class Baseline(NamedTuple):
    """A simpler model's coefficients, for a family to start from."""

    mean: np.ndarray  # [K]
    sd: np.ndarray  # [K]; 0 for a coefficient that did not vary


class Family(nn.Module):
    has_logsum = True
    has_equal_weights = True  # Outside training, every draw weighs the same.
    has_density = True  # The density of its tastes is known exactly, as adapted draws need it to be.
    is_separable = True  # Each utility depends only on its own alternative.
    learns_shape = False  # A distribution of tastes can take any shape, with several peaks.
    is_linear = True  # The coefficients are all there is to say about tastes.

    # These estimate the memory that `forward` takes, and so decide how many people go in a block.
    numbers_per_cell = 1  # Beyond the terms.
    numbers_per_draw = 0  # Beyond the noise.

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[Problem] = []
        self.mixture_shapes: dict[str, str] = {}  # For each coefficient, the distribution of its components.
        self.nonrandom: set[str] = set()  # These coefficients take one value, or one per class.
        self.safe_denominators: set[str] = set()  # A ratio over one of these random coefficients keeps its mean.

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        """The kind of each of the S rows of noise that `forward` takes. It may differ in training mode."""
        return ()

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        """Return the utility of every cell of the batch, in each draw of the noise [B,S,R]."""
        raise NotImplementedError

    def weighted(self, batch: Batch, noise: Tensor, log_ratios: Tensor) -> Utility:
        """Return the utility in draws that are not the population's, and so come with log-ratios [P,R]."""
        return self(batch, noise)._replace(log_weights=log_ratios)

    def mixture(self, batch: Batch) -> NormalMixture | None:
        """Return the mixture of normals that the noise draws from, if there is one. Adapted draws then use `at`."""
        return None

    def at(self, batch: Batch, drawn: Sample) -> Utility:
        """Return the utility of every cell of the batch, at values that were drawn from `mixture`."""
        raise NotImplementedError
