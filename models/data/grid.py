"""The grid of tasks by alternatives, and how values are read into it from the table's rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, suggest
from ..spec.labels import label_key
from .observations import Observations
from .table import Table
from .tasks import Reader, Tasks


class View(NamedTuple):
    """A view holds rows of a table, with the task and the slot of the cell that each row fills."""

    table: Table
    tasks: np.ndarray
    slots: np.ndarray | int


@dataclass
class Grid:
    """The grid says which alternative is in each slot of each task, and which row holds its values."""

    tasks: Tasks
    names: list[str]
    alternative: np.ndarray  # Positions in `names`, [N,J], with -1 in a slot that the task does not fill.
    available: np.ndarray  # [N,J]
    views: list[View]
    added: np.ndarray  # True for an outside option that has no row of its own, [N,J].
    like: dict[str, str] = field(default_factory=dict)  # Whose utility each new alternative has.
    observations: Observations | None = None
    frequency: np.ndarray | None = None  # How many tasks each stands for, [N], where some may stand for several.

    def code_of(self, name: str, asked_in: str) -> int:
        """Return an alternative's position in `names`. `asked_in` is the field to blame if it has none."""
        if label_key(name) not in self._code_of_key:
            detail = f"{asked_in}: '{name}' is not an alternative. {suggest(name, self.names)}"
            raise InputError("unknown_alternative", detail)
        return self._code_of_key[label_key(name)]

    @cached_property
    def _code_of_key(self) -> dict[str, int]:
        return {label_key(name): code for code, name in enumerate(self.names)}

    def by_alternative(self, cells: np.ndarray, tasks: Any = slice(None)) -> np.ndarray:
        """Sum a value per cell of these tasks by alternative, in the order of `names`."""
        bins = self.alternative[tasks].ravel() + 1  # Bin 0 takes the slots that are not filled.
        sums = np.bincount(bins, weights=cells.ravel(), minlength=len(self.names) + 1)
        return sums[1:]

    def read(self, reader: Reader, needed: np.ndarray, what: str) -> np.ndarray:
        """Read one attribute of every alternative, [N,J]. Only the `needed` cells must have a value."""
        values = np.zeros(needed.shape)
        flat_values = values.ravel()  # A view, so writing to it fills `values`.
        flat_needed = needed.ravel()
        for view, cells in zip(self.views, self._flat_cells, strict=True):
            flat_values[cells] = reader(view.table, flat_needed[cells])

        # An outside option with no row of its own borrows the value that the task's rows share.
        borrows = needed & self.added
        if borrows.any():
            shared = self.tasks.read(reader, borrows.any(axis=1), f"{what}, which the outside option needs,")  # [N]
            values += borrows * shared[:, None]
        return values

    @cached_property
    def _flat_cells(self) -> list[np.ndarray | slice]:
        """Return each view's positions in the flattened grid."""
        slots_per_task = self.available.shape[1]
        return [_slice_if_even(view.tasks * slots_per_task + view.slots) for view in self.views]


def _slice_if_even(positions: np.ndarray) -> np.ndarray | slice:
    """Most tables fill the grid at even steps, and a slice is quicker to copy through than a list of positions."""
    steps = np.diff(positions)
    if len(steps) > 0 and steps[0] > 0 and (steps == steps[0]).all():
        return slice(positions[0], positions[-1] + 1, steps[0])
    return positions
