"""Quantities that are linear in the factors, such as coefficients and marginal utilities, over a whole population.

Cells with the same draws and the same slopes share a profile. A cloud is a bounded sample of some profiles' draws.

Shapes: U profiles, Q quantities, M members of a cloud, F factors, R draws.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .engine import in_chunks
from .population import distinct_rows
from .posterior import effective_draws
from .tastes import Tastes

# A point of a cloud is one draw of one member.
_TARGET_POINTS = 2**16  # Enough where profiles weigh the same. Uneven weights take more.
_MOST_POINTS = 2**20
_ENOUGH_POINTS = 2**13

_GOLDEN_FRACTION = 0.618034  # Its multiples, modulo 1, spread evenly.


class Cloud(NamedTuple):
    slopes: np.ndarray  # [U,Q,F+1]
    members: np.ndarray  # [M], the profiles that it samples
    factors: np.ndarray  # [M,F,R]
    shares: np.ndarray  # [M,R], each draw's share of its member's weight

    def values(self, quantity: int) -> np.ndarray:
        """Return one quantity's value [M,R] at each point."""
        slopes = self.slopes[self.members, quantity]  # [M,F+1]
        with np.errstate(invalid="ignore"):
            return np.einsum("mf,mfr->mr", slopes[:, :-1], self.factors) + slopes[:, -1:]

    def weights(self, profile_weights: np.ndarray) -> np.ndarray:
        """Return the weight [M,R] of each point, from the weights [U] of the profiles."""
        return profile_weights[self.members, None] * self.shares


class Profiles(NamedTuple):
    tastes: Tastes
    tasks: np.ndarray  # [U], a task that has each profile
    slopes: np.ndarray  # [U,Q,F+1], a slope in each factor and then a constant
    of_cell: np.ndarray  # [N,J], each cell's profile

    @classmethod
    def of_cells(cls, tastes: Tastes, slopes: np.ndarray) -> Profiles:
        """Group the cells by their draws and their slopes [N,J,Q,F+1]."""
        tasks, slots = slopes.shape[:2]
        by_cell = slopes.reshape(-1, *slopes.shape[2:])
        with np.errstate(over="ignore"):
            rounded = by_cell.reshape(tasks, slots, -1).astype(np.float32)  # This drops the error of differencing.
        examples, of_cell = distinct_rows(tastes.keys[:, None], rounded)
        return cls(tastes, tasks=examples // slots, slopes=by_cell[examples], of_cell=of_cell.reshape(tasks, slots))

    def weights(self, tasks: np.ndarray, cell_weights: np.ndarray) -> np.ndarray:
        """Return each profile's weight [U], from the weights [N,J] of the tasks' cells."""
        return np.bincount(self.of_cell[tasks].ravel(), cell_weights.ravel(), minlength=len(self.slopes))

    def covering(self, weights: np.ndarray, wider: Cloud) -> Cloud:
        """Return a wider population's cloud if it has enough points for these weights [U], or else a new cloud.

        It may have too few for a rare alternative.
        """
        draws_each = wider.shares.shape[1]
        has_every_draw = draws_each >= self.tastes.noise.shape[1]
        if has_every_draw or not weights.any():
            return wider
        if _effective_count(weights) * draws_each >= _ENOUGH_POINTS:
            return wider
        return self.cloud(weights)

    def cloud(self, weights: np.ndarray) -> Cloud:
        """Sample the draws of the profiles that have any weight [U].

        A few profiles each take all the draws. Thousands take turns with balanced parts of them, which gives their
        summary the same accuracy at a fraction of the cost.
        """
        members = np.flatnonzero(weights)
        all_draws = self.tastes.noise.shape[1]
        affordable = min(_TARGET_POINTS / _effective_count(weights), _MOST_POINTS / len(members))
        draws_each = min(all_draws, _power_of_two_within(affordable))

        pieces: list[Cloud] = []
        if self.tastes.divisible:
            turns = min(all_draws // draws_each, len(members))
            for turn in range(turns):
                part = slice(turn * draws_each, (turn + 1) * draws_each)
                pieces += in_chunks(partial(self._with_part, part), members[turn::turns], draws_each)
        elif draws_each < all_draws:
            pieces += in_chunks(partial(self._resampled, draws_each), members, all_draws)
        else:
            pieces += in_chunks(partial(self._with_part, slice(None)), members, all_draws)
        return Cloud(
            self.slopes,
            members=np.concatenate([piece.members for piece in pieces]),
            factors=np.concatenate([piece.factors for piece in pieces]),
            shares=np.concatenate([piece.shares for piece in pieces]),
        )

    def _with_part(self, part: slice, members: np.ndarray) -> Cloud:
        factors, shares = self.tastes.at(self.tasks[members], part)
        return Cloud(self.slopes, members, factors, shares)

    def _resampled(self, count: int, members: np.ndarray) -> Cloud:
        """Give each member `count` draws of equal weight, by systematic resampling from a start of its own."""
        factors, shares = self.tastes.at(self.tasks[members])
        if shares.shape[1] <= count:
            return Cloud(self.slopes, members, factors, shares)
        starts = (members[:, None] * _GOLDEN_FRACTION + 0.5) % 1  # [M,1]
        levels = (np.arange(count) + starts) / count  # [M,count]
        picked = np.empty(levels.shape, dtype=int)
        for row, draw_shares in enumerate(shares):
            picked[row] = np.searchsorted(np.cumsum(draw_shares)[:-1], levels[row])
        picked_factors = np.take_along_axis(factors, picked[:, None], axis=2)
        return Cloud(self.slopes, members, picked_factors, shares=np.full(picked.shape, 1 / count))


def _effective_count(weights: np.ndarray) -> float:
    """Return how many profiles of equal weight these are worth."""
    return effective_draws(weights / weights.sum())


def _power_of_two_within(limit: float) -> int:
    """Round down to a power of two, but not below 1."""
    return 2 ** int(np.log2(max(limit, 1)))
