"""Solve for the offsets at which some alternatives have given shares.

    log share_j(offsets) - log target_j = 0        for each free alternative j

Log shares are nearly linear in offsets, so a few Gauss-Newton steps do. With many alternatives their Jacobian is a
rough one. The shares are always exact, so that changes the steps but not where they end.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from .market import SMALLEST_SHARE, Market

_SEARCH: dict[str, Any] = {"ftol": None, "xtol": 1e-13, "gtol": 1e-15, "max_nfev": 60}


class Solution(NamedTuple):
    offsets: np.ndarray
    shares_before: np.ndarray  # [free]
    shares_after: np.ndarray  # [free]


def solve_offsets(market: Market, start: np.ndarray, targets: np.ndarray, tolerance: float) -> Solution:
    """Move the free offsets from `start` until each log share is within the tolerance of its target, if they can."""

    def moved_by(moves: Any) -> np.ndarray:
        return start + np.bincount(market.free, moves, minlength=len(start))

    @lru_cache(maxsize=2)  # The search asks for the gaps and then for their Jacobian at the same point.
    def shares_at(moves: tuple[float, ...]) -> np.ndarray:
        return np.maximum(market.shares(moved_by(moves)), SMALLEST_SHARE)

    def log_gaps(moves: np.ndarray) -> np.ndarray:
        gaps = np.log(shares_at(tuple(moves)) / targets)
        if np.abs(gaps).max() <= tolerance:
            return np.zeros_like(gaps)  # This ends the search.
        return gaps

    def search(moves: np.ndarray, turns: int) -> np.ndarray:
        def log_jacobian(moves: np.ndarray) -> np.ndarray:
            if not log_gaps(moves).any():
                return np.eye(len(moves))  # No step will follow, so any matrix will do.
            return market.log_jacobian(moved_by(moves), turns)

        return scipy.optimize.least_squares(log_gaps, moves, log_jacobian, **_SEARCH).x  # pyright: ignore

    no_moves = np.zeros(len(targets))
    shares_before = shares_at(tuple(no_moves))
    turns = market.turns()
    moves = search(no_moves, turns)
    if turns > 1 and log_gaps(moves).any():  # Only exact slopes can show that the targets are out of reach.
        moves = search(moves, turns=1)
    return Solution(moved_by(moves), shares_before, shares_at(tuple(moves)))
