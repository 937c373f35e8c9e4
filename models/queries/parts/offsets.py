"""Solve for the offsets at which some alternatives have given shares.

    log share_j(offsets) - log target_j = 0        for each free alternative j

Log shares are nearly linear in offsets, so a few Gauss-Newton steps do. The graph takes an offset for each of the
model's alternatives, and a last one for the code -1.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from ...data.choices import Choices
from ...serving.engine import Engine, in_chunks
from .substitution import diversion_matrix

_SEARCH: dict[str, Any] = {"ftol": None, "xtol": 1e-13, "gtol": 1e-15, "max_nfev": 60}


class Shares(NamedTuple):
    values: np.ndarray  # [free]
    jacobian: np.ndarray  # [free,free], with respect to the offsets


class Solution(NamedTuple):
    offsets: np.ndarray
    shares_before: np.ndarray  # [free]
    shares_after: np.ndarray  # [free]


class Market(NamedTuple):
    """A model and the tasks whose shares count."""

    engine: Engine
    choices: Choices
    tasks: np.ndarray
    free: list[int]  # The codes of the alternatives whose offsets may move.

    def shares(self, offsets: np.ndarray) -> Shares:
        size = len(offsets)
        demands = np.zeros(size)
        diversions = np.zeros((size, size))
        elements_each = self.engine.elements(self.choices.available.shape[1])
        for chunk_demands, chunk_diversions in in_chunks(partial(self._sums, offsets), self.tasks, elements_each):
            demands += chunk_demands
            diversions += chunk_diversions
        jacobian = np.diag(diversions.sum(axis=1)) - diversions  # An alternative gains what the others lose.
        weight = self.choices.weight[self.tasks].sum()
        return Shares(demands[self.free] / weight, jacobian[np.ix_(self.free, self.free)] / weight)

    def _sums(self, offsets: np.ndarray, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum these tasks' demands by alternative, and their diversions -dP_i/dV_j by pair of alternatives."""
        outputs = ("probabilities", "substitutes", "log_weights")
        probabilities, substitutes, log_weights = self.engine.run(outputs, self.choices, tasks, offsets=offsets)
        diversions = diversion_matrix(substitutes * np.exp(log_weights)[:, None, None], substitutes)  # [N,J,J]
        self.engine.check_finite(self.choices, tasks, diversions)

        size = len(offsets)
        weight = self.choices.weight[tasks, None]
        codes = self.choices.codes[tasks] % size  # The code -1 becomes the last.
        pairs = codes[:, :, None] * size + codes[:, None, :]
        by_alternative = np.bincount(codes.ravel(), (probabilities * weight).ravel(), minlength=size)
        by_pair = np.bincount(pairs.ravel(), (diversions * weight[..., None]).ravel(), minlength=size**2)
        return by_alternative, by_pair.reshape(size, size)


def solve_offsets(market: Market, start: np.ndarray, targets: np.ndarray, tolerance: float) -> Solution:
    """Move the free offsets from `start` until each log share is within the tolerance of its target, if they can."""

    def moved_by(moves: Any) -> np.ndarray:
        return start + np.bincount(market.free, moves, minlength=len(start))

    @lru_cache(maxsize=2)  # The search asks for the gaps and then for their Jacobian at the same point.
    def shares_at(moves: tuple[float, ...]) -> Shares:
        shares = market.shares(moved_by(moves))
        return shares._replace(values=np.maximum(shares.values, np.finfo(float).tiny))

    def log_gaps(moves: np.ndarray) -> np.ndarray:
        gaps = np.log(shares_at(tuple(moves)).values / targets)
        if np.abs(gaps).max() <= tolerance:
            return np.zeros_like(gaps)  # This ends the search.
        return gaps

    def log_jacobian(moves: np.ndarray) -> np.ndarray:
        shares = shares_at(tuple(moves))
        return shares.jacobian / shares.values[:, None]

    no_moves = np.zeros(len(targets))
    shares_before = shares_at(tuple(no_moves)).values
    moves = scipy.optimize.least_squares(log_gaps, no_moves, log_jacobian, **_SEARCH).x  # pyright: ignore
    return Solution(moved_by(moves), shares_before, shares_at(tuple(moves)).values)
