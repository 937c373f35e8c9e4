"""Quantities that are linear in the factors, such as coefficients and marginal utilities, over a whole population.

Cells with the same draws and the same slopes share a profile. A cloud is a bounded sample of some profiles' draws.

Shapes: U profiles, Q quantities, M members of a cloud, F factors, R draws.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.counting import ranked
from .engine import in_chunks
from .population import distinct_rows
from .posterior import effective_draws
from .tastes import Tastes

# A point of a cloud is one draw of one member.
_TARGET_POINTS = 2**16  # Enough where profiles weigh the same. Uneven weights take more.
_MOST_POINTS = 2**20
_ENOUGH_POINTS = 2**13

_BLOCK_CELLS = 2**18  # The slopes of about this many cells are held at once, before equal ones are merged.
_SMALL_PART = 1 / 8  # Below this share of a cloud's members, sorting their points anew beats weighing all the points.
_GOLDEN_FRACTION = 0.618034  # Its multiples, modulo 1, spread evenly.


class Weighted(NamedTuple):
    """The profiles that have any weight. Listing only those keeps a small group cheap in a large population."""

    members: np.ndarray  # In rising order.
    weights: np.ndarray

    @classmethod
    def of_cells(cls, profile_of_cell: np.ndarray, cell_weights: np.ndarray) -> Weighted:
        """Sum the weights of some cells by profile."""
        profile_of_cell = profile_of_cell.ravel()
        if profile_of_cell.max() < len(profile_of_cell):
            totals = np.bincount(profile_of_cell, cell_weights.ravel())
            profiles = np.arange(len(totals))
        else:  # The cells are few among many profiles.
            profiles, rank_of_cell = ranked(profile_of_cell)
            totals = np.bincount(rank_of_cell, cell_weights.ravel())
        return cls(profiles[totals > 0], totals[totals > 0])

    def effective_count(self) -> float:
        """Return how many profiles of equal weight these are worth."""
        return effective_draws(self.weights / self.weights.sum())


class Cloud(NamedTuple):
    slopes: np.ndarray  # [U,Q,F+1]
    members: np.ndarray  # [M], the profiles that it samples, in rising order
    factors: np.ndarray  # [M,F,R]
    shares: np.ndarray  # [M,R], each draw's share of its member's weight
    classes: np.ndarray  # [M,R], each draw's latent class

    def values(self, quantity: int) -> np.ndarray:
        """Return one quantity's value [M,R] at each point."""
        slopes = self.slopes[self.members, quantity]  # [M,F+1]
        with np.errstate(invalid="ignore"):
            return np.einsum("mf,mfr->mr", slopes[:, :-1], self.factors) + slopes[:, -1:]

    def weights(self, weighted: Weighted) -> np.ndarray:
        """Return the weight [M,R] of each point, from the weights of some of the members."""
        by_member = np.zeros(len(self.members))
        by_member[np.searchsorted(self.members, weighted.members)] = weighted.weights
        return by_member[:, None] * self.shares

    def part(self, members: np.ndarray) -> Cloud:
        """Return the points of some of the members."""
        rows = np.searchsorted(self.members, members)
        return Cloud(self.slopes, members, self.factors[rows], self.shares[rows], self.classes[rows])


class Profiles(NamedTuple):
    tastes: Tastes
    tasks: np.ndarray  # [U], a task that has each profile
    slopes: np.ndarray  # [U,Q,F+1], a slope in each factor and then a constant
    of_cell: np.ndarray  # [N,J], each cell's profile

    @classmethod
    def of_cells(cls, tastes: Tastes, slots: int, slopes_in: Callable[[np.ndarray], np.ndarray]) -> Profiles:
        """Group the cells by their draws and their slopes. `slopes_in` gives the slopes [N,J,Q,F+1] of some tasks."""
        everyone = np.arange(len(tastes.keys))
        size = max(_BLOCK_CELLS // slots, 1)
        blocks = []
        for tasks in np.split(everyone, range(size, len(everyone), size)):
            slopes = slopes_in(tasks)
            by_cell = slopes.reshape(-1, *slopes.shape[2:])
            own_profiles = np.arange(len(by_cell)).reshape(len(tasks), slots)
            blocks.append(cls(tastes, tasks.repeat(slots), by_cell, own_profiles)._merged())
        return blocks[0] if len(blocks) == 1 else _side_by_side(blocks)._merged()

    def _merged(self) -> Profiles:
        """Keep one of each set of profiles that have the same draws and the same slopes."""
        with np.errstate(over="ignore"):
            rounded = self.slopes.astype(np.float32)  # This drops the error of differencing.
        examples, example_of_profile = distinct_rows(self.tastes.keys[self.tasks], rounded.reshape(len(rounded), -1))
        return Profiles(self.tastes, self.tasks[examples], self.slopes[examples], example_of_profile[self.of_cell])

    def covering(self, weighted: Weighted, wider: Cloud) -> Cloud:
        """Return a wider population's cloud, or a part of it, if it has enough points for these weights.

        It may have too few for a rare alternative, which then gets a new cloud.
        """
        draws_each = wider.shares.shape[1]
        lacks_draws = draws_each < self.tastes.noise.shape[1]
        if lacks_draws and len(weighted.members) and weighted.effective_count() * draws_each < _ENOUGH_POINTS:
            return self.cloud(weighted)
        if len(weighted.members) < _SMALL_PART * len(wider.members):
            return wider.part(weighted.members)
        return wider

    def cloud(self, weighted: Weighted) -> Cloud:
        """Sample the draws of some profiles.

        A few profiles each take all the draws. Thousands take turns with balanced parts of them, which gives their
        summary the same accuracy at a fraction of the cost.
        """
        members = weighted.members
        all_draws = self.tastes.noise.shape[1]
        affordable = min(_TARGET_POINTS / weighted.effective_count(), _MOST_POINTS / len(members))
        draws_each = min(all_draws, power_of_two_within(affordable))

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
        in_order = np.argsort(np.concatenate([piece.members for piece in pieces]))
        return Cloud(
            self.slopes,
            members,
            factors=np.concatenate([piece.factors for piece in pieces])[in_order],
            shares=np.concatenate([piece.shares for piece in pieces])[in_order],
            classes=np.concatenate([piece.classes for piece in pieces])[in_order],
        )

    def _with_part(self, part: slice, members: np.ndarray) -> Cloud:
        factors, shares = self.tastes.at(self.tasks[members], part)
        return Cloud(self.slopes, members, factors, shares, np.broadcast_to(self.tastes.classes, shares.shape))

    def _resampled(self, count: int, members: np.ndarray) -> Cloud:
        """Give each member `count` draws of equal weight, by systematic resampling from a start of its own."""
        whole = self._with_part(slice(None), members)
        _, _, factors, shares, classes = whole
        if shares.shape[1] <= count:
            return whole
        starts = (members[:, None] * _GOLDEN_FRACTION + 0.5) % 1  # [M,1]
        levels = (np.arange(count) + starts) / count  # [M,count]
        picked = np.empty(levels.shape, dtype=int)
        for row, draw_shares in enumerate(shares):
            picked[row] = np.searchsorted(np.cumsum(draw_shares)[:-1], levels[row])
        picked_factors = np.take_along_axis(factors, picked[:, None], axis=2)
        equal_shares = np.full(picked.shape, 1 / count)
        return Cloud(self.slopes, members, picked_factors, equal_shares, np.take_along_axis(classes, picked, axis=1))


def _side_by_side(blocks: list[Profiles]) -> Profiles:
    """Join the profiles of consecutive blocks of tasks. One that is in several blocks is then there several times."""
    counts = [len(block.tasks) for block in blocks]
    starts = np.cumsum(counts) - counts
    return Profiles(
        blocks[0].tastes,
        tasks=np.concatenate([block.tasks for block in blocks]),
        slopes=np.concatenate([block.slopes for block in blocks]),
        of_cell=np.concatenate([block.of_cell + start for block, start in zip(blocks, starts, strict=True)]),
    )


def power_of_two_within(limit: float) -> int:
    """Round down to a power of two, but not below 1."""
    return 2 ** int(np.log2(max(limit, 1)))
