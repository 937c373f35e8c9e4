"""Small operations on tensors that several families share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def constant(values: Any, dtype: torch.dtype = torch.float64) -> Tensor:
    """Make a tensor that follows its module to a device but is not learned."""
    return nn.Buffer(torch.as_tensor(values, dtype=dtype))


def positions(names: Iterable[str], *, among: list[str]) -> Tensor:
    """Make a constant that holds the position of each name."""
    return constant([among.index(name) for name in names], torch.int64)


def one_hot(names: Iterable[str], *, among: list[str]) -> Tensor:
    """Make a constant [len(names), len(among)], with a 1 where the names agree."""
    rows = [among.index(name) for name in names]
    return constant(np.eye(len(among))[rows])


def column_scale(columns: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
    """Return each column's spread, or 1 for an indicator or a constant."""
    is_indicator = ((columns == 0) | (columns == 1)).all(axis=0)
    return np.where(is_indicator | is_constant, 1, columns.std(axis=0))


def per_person(values: Tensor, *, like: Tensor) -> Tensor:
    """View values [B,...] with a row for each of `like`. `gather` needs that, and `@` would else copy `like`."""
    if len(values) < len(like):
        return values.expand(len(like), -1, -1)
    return values


def affine(centre: Tensor, spread: Tensor, factors: Tensor) -> Tensor:
    """Return centre + spread @ factors, in the precision of the factors."""
    centre = centre.unsqueeze(2).to(factors.dtype)
    spread = per_person(spread.to(factors.dtype), like=factors)
    return centre + spread @ factors


def with_sign(values: Tensor, sign: Tensor, positive: Callable[[Tensor], Tensor] = torch.exp) -> Tensor:
    """Return sign x positive(values) where the sign is 1 or -1, and the values themselves where it is 0."""
    has_sign = sign.abs()
    # Values with no sign go in as 0, so that `positive` cannot overflow on them.
    return sign * positive(values * has_sign) + (1 - has_sign) * values


def legendre(x: Tensor, degrees: int) -> list[Tensor]:
    """Return the Legendre polynomials of degree 1 and up, each with variance 1 where x is uniform on [-1, 1]."""
    polynomials = [1.0, x]
    for n in range(1, degrees):  # Bonnet's recursion.
        polynomials.append((2 * n + 1) / (n + 1) * x * polynomials[n] - n / (n + 1) * polynomials[n - 1])
    return [polynomials[n] * (2 * n + 1) ** 0.5 for n in range(1, len(polynomials))]
