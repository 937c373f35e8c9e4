"""Quantities that are linear in the draws (coefficients, marginal utilities), over a whole population.

Cells of the task-by-alternative grid with the same draws and the same slopes share a profile. A cloud is a
bounded sample of some profiles' draws. Shapes: U profiles, Q quantities, V points in a cloud.
"""

from typing import NamedTuple

import numpy as np

from .engine import in_chunks
from .population import distinct_rows
from .tastes import Tastes

_CLOUD = 2**16  # points, where profiles weigh the same
_LARGEST_CLOUD = 2**20
_ENOUGH = 2**13


class Cloud(NamedTuple):
    slopes: np.ndarray  # [U,Q,F+1]
    members: np.ndarray  # [M], the profiles that it samples
    factors: np.ndarray  # [M,F,R]
    shares: np.ndarray  # [M,R], of each member's weight

    def values(self, quantity: int) -> np.ndarray:
        """[M,R]."""
        slopes = self.slopes[self.members, quantity]
        with np.errstate(invalid="ignore"):
            return np.einsum("mf,mfr->mr", slopes[:, :-1], self.factors) + slopes[:, -1:]

    def weights(self, profile_weights: np.ndarray) -> np.ndarray:
        """[M,R]."""
        return profile_weights[self.members, None] * self.shares


class Profiles(NamedTuple):
    tastes: Tastes
    tasks: np.ndarray  # [U], one that has each profile
    slopes: np.ndarray  # [U,Q,F+1]: on each factor, and then a constant
    of_cell: np.ndarray  # [N,J]

    @classmethod
    def of_cells(cls, tastes: Tastes, slopes: np.ndarray) -> "Profiles":
        """From slopes [N,J,Q,F+1]."""
        cells = slopes.shape[:2]
        slopes = slopes.reshape(-1, *slopes.shape[2:])
        with np.errstate(over="ignore"):
            rounded = slopes.reshape(len(slopes), -1).astype(np.float32)  # drops the noise of differencing
        examples, kinds = distinct_rows(tastes.keys[:, None], rounded.reshape(*cells, -1))
        return cls(tastes, examples // cells[1], slopes[examples], kinds.reshape(cells))

    def weights(self, tasks: np.ndarray, cell_weights: np.ndarray) -> np.ndarray:
        """Each profile's weight, from the weights [N,J] of the tasks' cells."""
        return np.bincount(self.of_cell[tasks].ravel(), cell_weights.ravel(), len(self.slopes))

    def covering(self, weights: np.ndarray, wider: Cloud) -> Cloud:
        """A wider population's cloud if it has enough points for these weights. It may not for a rare alternative."""
        points = _effective(weights) * wider.shares.shape[1] if weights.any() else np.inf
        enough = points >= _ENOUGH or wider.shares.shape[1] >= self.tastes.noise.shape[1]
        return wider if enough else self.cloud(weights)

    def cloud(self, weights: np.ndarray) -> Cloud:
        """A few profiles each take all the draws. Thousands take turns with balanced parts of them, which
        gives their summary the same accuracy at a fraction of the cost."""
        members, draws = np.flatnonzero(weights), self.tastes.noise.shape[1]
        affordable = max(min(_CLOUD / _effective(weights), _LARGEST_CLOUD / len(members)), 1)
        count = min(draws, 2 ** int(np.log2(affordable)))
        parts = min(draws // count, len(members)) if self.tastes.divisible else 1

        found: list[tuple[np.ndarray, ...]] = []
        for number in range(parts):
            part = slice(number * count, (number + 1) * count) if self.tastes.divisible else slice(None)

            def work(chunk: np.ndarray, part: slice = part) -> tuple[np.ndarray, ...]:
                factors, shares = self.tastes.at(self.tasks[chunk], part)
                return chunk, *(
                    _resampled(chunk, factors, shares, count) if shares.shape[1] > count < draws else (factors, shares)
                )

            found += in_chunks(work, members[number::parts], count if self.tastes.divisible else draws)
        return Cloud(self.slopes, *map(np.concatenate, zip(*found, strict=True)))


def _effective(weights: np.ndarray) -> float:
    """How many profiles of equal weight these are worth."""
    return float(1 / np.square(weights / weights.sum()).sum())


def _resampled(numbers: np.ndarray, factors: np.ndarray, shares: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """`count` draws of equal weight for each profile, picked evenly from a start of its own."""
    levels = (np.arange(count) + (numbers[:, None] * 0.618034 + 0.5) % 1) / count
    picked = np.array([np.searchsorted(np.cumsum(own)[:-1], at) for own, at in zip(shares, levels, strict=True)])
    return np.take_along_axis(factors, picked[:, None], axis=2), np.full(picked.shape, 1 / count)
