"""The interface between a family and everything else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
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
    described: dict[str, Tensor] | None = None  # further outputs of the exported graph


class Coefficients(NamedTuple):
    """coefficients[B,K,R] = centre + spread @ factors."""

    centre: Tensor  # [B,K]
    spread: Tensor  # [B,K,F]
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None

    @staticmethod
    def certain(centre: Tensor) -> "Coefficients":
        return Coefficients(centre, centre.new_zeros(1, centre.shape[1], 1), centre.new_zeros(1, 1, 1))

    def of(self, terms: Tensor, **described: Tensor) -> Utility:
        """The utility that is linear in `terms`."""
        described |= {"coefficient_base": self.centre, "coefficient_loadings": self.spread}
        base = (terms @ self.centre.unsqueeze(2)).squeeze(2)
        return Utility(base, terms @ self.spread, self.factors, self.log_weights, described)


class Baseline(NamedTuple):
    """A simpler model's coefficients, for a family to start from."""

    mean: np.ndarray  # [K]
    sd: np.ndarray  # [K]; 0 for a coefficient that did not vary


class Family(nn.Module):
    has_logsum = True
    has_equal_weights = True  # of the draws, outside training
    is_separable = True  # each utility depends only on its own alternative
    learns_shape = False  # a distribution of tastes can take any shape, with several peaks
    is_linear = True  # the coefficients are all there is to say about tastes
    width = 1  # about how many numbers it holds per alternative, beyond the terms
    draw_width = 0  # and per draw, beyond the noise

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[Problem] = []
        self.mixture_shapes: dict[str, str] = {}  # coefficient to the distribution of its components
        self.nonrandom: set[str] = set()  # coefficients that take one value, or one per class
        self.safe_denominators: set[str] = set()  # random ones that a ratio can be divided by and keep its mean

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        """The kind of each of the S rows of noise that `forward` takes. It may differ in training mode."""
        return ()

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        raise NotImplementedError


def constant(values: Any, dtype: torch.dtype = torch.float64) -> Tensor:
    """A tensor that follows its module to a device but is not learned."""
    return nn.Buffer(torch.as_tensor(values, dtype=dtype))


def is_indicator(columns: np.ndarray) -> np.ndarray:
    return np.asarray(((columns == 0) | (columns == 1)).all(axis=0))


def positions(names: Any, among: list[str]) -> Tensor:
    return constant([among.index(name) for name in names], torch.int64)


def selection(names: Any, among: list[str]) -> Tensor:
    """[len(names), len(among)], with a 1 where the names agree."""
    return constant(np.eye(len(among))[[among.index(name) for name in names]])


def for_each(values: Tensor, people: Tensor) -> Tensor:
    """A view of values [B,...] with a row per person. `gather` needs that, and `@` would else copy its other side."""
    return values.expand(len(people), -1, -1) if len(values) < len(people) else values


def signed(values: Tensor, direction: Tensor, positive: Callable[[Tensor], Tensor] = torch.exp) -> Tensor:
    """direction x positive(values), or the values themselves where the direction is 0."""
    return direction * positive(values * direction.abs()) + (1 - direction.abs()) * values


def legendre(x: Tensor, degrees: int) -> list[Tensor]:
    """The Legendre polynomials of degree 1 and up, each with variance 1 where x is uniform on [-1, 1]."""
    values = [1.0, x]
    for n in range(1, degrees):
        values.append((2 * n + 1) / (n + 1) * x * values[-1] - n / (n + 1) * values[-2])
    return [value * (2 * n + 1) ** 0.5 for n, value in enumerate(values[1:], start=1)]
