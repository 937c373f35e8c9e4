"""The interface between a family and everything else."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from ..errors import Problem
from ..kernel.panel import Batch
from ..stored.noise import NoiseKind


class Utility(NamedTuple):
    """V[P,M,R] = base + loadings @ factors."""

    base: Tensor  # [P,M]
    loadings: Tensor  # [P,M,F]
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None  # [B,R], normalised; None where draws weigh the same
    extra_outputs: dict[str, Tensor] | None = None  # Further outputs of the exported graph.


class Coefficients(NamedTuple):
    """beta[B,K,R] = centre + spread @ factors."""

    centre: Tensor  # [B,K]
    spread: Tensor  # [B,K,F]
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None  # [B,R]

    @staticmethod
    def certain(centre: Tensor) -> Coefficients:
        """Return coefficients with no random part: one draw of one factor, which is 0."""
        return Coefficients(centre, spread=centre.new_zeros(1, centre.shape[1], 1), factors=centre.new_zeros(1, 1, 1))

    def utility(self, terms: Tensor, **extra_outputs: Tensor) -> Utility:
        """Return V = terms @ beta, for terms [P,M,K]."""
        return Utility(
            base=(terms @ self.centre.unsqueeze(2)).squeeze(2),
            loadings=terms @ self.spread,
            factors=self.factors,
            log_weights=self.log_weights,
            extra_outputs=extra_outputs | {"coefficient_base": self.centre, "coefficient_loadings": self.spread},
        )


class Baseline(NamedTuple):
    """A simpler model's coefficients, for a family to start from."""

    mean: np.ndarray  # [K]
    sd: np.ndarray  # [K]; 0 for a coefficient that did not vary


class Family(nn.Module):
    has_logsum = True
    has_equal_weights = True  # Outside training, every draw weighs the same.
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
