"""The noise that a family turns into tastes, and the one set of it that serving uses for every row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
import scipy  # its parts load on first use, which saves most commands half a second

NoiseKind = Literal["normal", "uniform"]


def serving_counts(kinds: Sequence[NoiseKind], equal_weights: bool) -> tuple[int, int]:
    """Draws for predictions and for summaries. Quantiles and tails need more, and so do uneven weights."""
    if not kinds:
        return 1, 1
    return (1024, 4096) if equal_weights else (8192, 16384)


def sobol_points(dimensions: int, count: int, random: np.random.Generator) -> np.ndarray:
    """[S,R], scrambled, in [0, 1)."""
    if not dimensions:
        return np.empty((0, count))
    points = scipy.stats.qmc.Sobol(dimensions, rng=random).random_base2((count - 1).bit_length())
    return np.ascontiguousarray(points[:count].T)  # noise takes its layout, and is slow to read in any other


def to_noise(kinds: Sequence[NoiseKind], uniform: np.ndarray) -> np.ndarray:
    normal = np.array([kind == "normal" for kind in kinds], dtype=bool)
    return np.where(normal[:, None], scipy.special.ndtri(uniform), uniform)


@lru_cache(maxsize=64)
def serving_noise(kinds: tuple[NoiseKind, ...], count: int) -> np.ndarray:
    """[S,R], with each dimension on the centres of `count` equally likely cells. `count` is a power of two."""
    cells = np.floor(sobol_points(len(kinds), count, np.random.default_rng(0)) * count)
    return to_noise(kinds, (cells + 0.5) / count)
