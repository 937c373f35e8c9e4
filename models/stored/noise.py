"""The noise that a family turns into tastes, and the one set of it that serving uses for every row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import scipy  # Its parts load on first use, which saves most commands half a second.

NoiseKind = Literal["normal", "uniform"]


class DrawCounts(NamedTuple):
    predictions: int
    summaries: int


def serving_counts(kinds: Sequence[NoiseKind], equal_weights: bool) -> DrawCounts:
    """Say how many draws serving takes. Quantiles and tails need more than means, and so do uneven weights."""
    if not kinds:
        return DrawCounts(predictions=1, summaries=1)
    if equal_weights:
        return DrawCounts(predictions=1024, summaries=4096)
    return DrawCounts(predictions=8192, summaries=16384)


def sobol_points(dimensions: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the first points [S,R] of a scrambled Sobol sequence, in [0, 1)."""
    if not dimensions:
        return np.empty((0, count))
    exponent = (count - 1).bit_length()  # 2**exponent is the first power of two that reaches the count.
    points = scipy.stats.qmc.Sobol(dimensions, rng=random).random_base2(exponent)
    return np.ascontiguousarray(points[:count].T)  # Noise takes this layout, and is slow to read in any other.


def to_noise(kinds: Sequence[NoiseKind], uniform: np.ndarray) -> np.ndarray:
    """Turn uniform numbers [S,R] into noise: standard normal in the rows of that kind, and unchanged in the rest."""
    is_normal = np.array([kind == "normal" for kind in kinds], dtype=bool)
    return np.where(is_normal[:, None], scipy.special.ndtri(uniform), uniform)


@lru_cache(maxsize=64)
def serving_noise(kinds: tuple[NoiseKind, ...], count: int) -> np.ndarray:
    """Return noise [S,R] with each dimension on the centres of `count` equally likely cells.

    `count` is a power of two, so that a Sobol sequence puts one point in each cell.
    """
    points = sobol_points(len(kinds), count, np.random.default_rng(0))
    cells = np.floor(points * count)
    return to_noise(kinds, (cells + 0.5) / count)
