"""Sum the cells of some tasks by group, into no more places than a task needs.

Shapes: N tasks, J slots, S places. B is 1 where all the tasks keep each group in the same place, and otherwise N.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ...data.counting import ranked

_SHARED_ROOM = 1.5  # Tasks share their places unless that takes more than this many for each slot.


def can_share_places(group_count: int, slots: int) -> bool:
    return group_count <= _SHARED_ROOM * slots


class Places(NamedTuple):
    of_cell: np.ndarray  # [N,J]
    groups: np.ndarray  # [B,S], the group in each place

    @classmethod
    def of(cls, group_of_cell: np.ndarray, rest: int) -> Places:
        """Give the groups [N,J] of each task a place each, in rising order. Spare places go to the group `rest`."""
        task_count, slots = group_of_cell.shape
        present, place_of_cell = ranked(group_of_cell.ravel())
        if can_share_places(len(present), slots):
            return cls(place_of_cell.reshape(task_count, slots), present[None])

        # Each task has a few of many groups, as where alternatives are sampled.
        tasks = np.arange(task_count)[:, None]
        _, rank_of_cell = ranked((tasks * (rest + 1) + group_of_cell).ravel())
        rank_of_cell = rank_of_cell.reshape(task_count, slots)
        of_cell = rank_of_cell - rank_of_cell.min(axis=1, keepdims=True)
        groups = np.full((task_count, of_cell.max() + 1), rest)
        groups[tasks, of_cell] = group_of_cell
        return cls(of_cell, groups)

    @property
    def size(self) -> int:
        return self.groups.shape[1]

    @property
    def are_shared(self) -> bool:
        return len(self.groups) == 1

    def at_slots(self, slots: np.ndarray) -> Places:
        return self._replace(of_cell=self.of_cell[:, slots])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum values [N,J,...] by place, as [N,S,...]. Where each slot is its own place, that is the same array."""
        task_count, slots = self.of_cell.shape
        if slots == self.size and (self.of_cell == np.arange(slots)).all():
            return values
        cells = np.arange(self.of_cell.size)
        rows = (self.of_cell + self.size * np.arange(task_count)[:, None]).ravel()
        shape = (task_count * self.size, len(cells))
        membership = scipy.sparse.csr_array((np.ones(len(cells)), (rows, cells)), shape=shape)
        by_cell = values.reshape(len(cells), np.prod(values.shape[2:], dtype=int))
        return (membership @ by_cell).reshape(task_count, self.size, *values.shape[2:])
