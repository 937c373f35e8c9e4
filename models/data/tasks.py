"""Read values from a table's rows into its tasks, and into the grid of tasks by alternatives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .. import limits
from ..errors import InputError, TooLargeError, some, suggest
from ..spec.data import DataSpec
from ..spec.labels import label_key
from .counting import ranks
from .table import Table

IDS_SHOWN = 5  # A message gives this many ids as examples.

Mask = Any  # A mask is a boolean array. NumPy types `any(axis=...)` too loosely for `np.ndarray`.
Reader = Callable[[Table, np.ndarray], np.ndarray]  # Given a table and its needed rows, it returns a number per row.


class View(NamedTuple):
    """A view holds rows of a table, with the task and the slot of the cell that each row fills."""

    table: Table
    tasks: np.ndarray
    slots: np.ndarray | int


@dataclass
class Tasks:
    """Tasks group the rows of a table. Where a method takes `what`, that names the value in its messages."""

    data: DataSpec
    table: Table
    of_row: np.ndarray  # It holds each row's task.
    first_row: np.ndarray  # [N]

    def __len__(self) -> int:
        return len(self.first_row)

    @property
    def order(self) -> np.ndarray:
        """Return the tasks in the order of the table."""
        return np.argsort(self.first_row)

    def ids(self, columns: list[str], which: Any = slice(None)) -> list[Any]:
        """Return each task's id: its value in one column, a list for several columns, or its row number for none."""
        rows = self.first_row[which]
        if not columns:
            return self.table.row_numbers(rows).tolist()
        cells_by_column = [self.table.column(name).take(rows).cells() for name in columns]
        if len(columns) == 1:
            return cells_by_column[0]
        return [list(cells) for cells in zip(*cells_by_column, strict=True)]

    def frame(self, columns: dict[str, Any], which: np.ndarray) -> pl.DataFrame:
        """Return some tasks' ids, and then `columns`. An id of several columns is `person_a`, `person_b` and so on."""
        rows = self.first_row[which]
        ids: dict[str, pl.Series] = {}
        if not self.data.task:
            ids["task"] = pl.Series(self.table.row_numbers(rows))
        for role, names in (("task", self.data.task), ("person", self.data.person)):
            for name in names:
                header = role if len(names) == 1 else f"{role}_{name}"
                ids[header] = self.table.column(name).take(rows).series()
        return pl.DataFrame(ids | columns, nan_to_null=True)

    def records(self) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Return the tasks in the order of the table, and a record with each one's ids."""
        order = self.order
        records = [{"task": task} for task in self.ids(self.data.task, order)]
        if self.data.person:
            for record, person in zip(records, self.ids(self.data.person, order), strict=True):
                record["person"] = person
        return order, records

    def name(self, which: Mask) -> str:
        """Name some tasks as the user knows them: by row in a wide table, and by id in a long one."""
        if self.data.layout == "wide":
            return self.table.name_rows(which)
        tasks = np.flatnonzero(which)
        columns = self.data.person + self.data.task
        examples = self.ids(columns, tasks[:IDS_SHOWN])
        subject = f"{len(tasks):,} tasks, such as" if len(tasks) > 1 else "the task"
        return f"{subject} {'/'.join(columns)} = {some(examples)}"

    def one_per_task(self, values: np.ndarray, what: str) -> np.ndarray:
        """Reduce a value per row to that of each task's first row, [N]. Report tasks whose other rows differ."""
        per_task = values[self.first_row]
        row_differs = values != per_task[self.of_row]
        task_varies = np.bincount(self.of_row, weights=row_differs, minlength=len(self)) > 0
        if task_varies.any():
            self.table.report("varies_within_task", f"{what} differs between the rows of {self.name(task_varies)}.")
        return per_task

    def read(self, reader: Reader, needed: Mask, what: str) -> np.ndarray:
        """Read one value for each task, [N]. Only the `needed` tasks must have one."""
        return self.one_per_task(reader(self.table, needed[self.of_row]), what)

    def numbers(self, text: str, what: str) -> np.ndarray:
        """Return an expression's value in each task, [N]."""
        return self.one_per_task(self.table.numbers(text), f"{what} ('{text}')")

    def units(self, columns: list[str], what: str) -> np.ndarray:
        """Return each task's unit, such as its person or cluster, [N]. Units are numbered from 0, in order of id."""
        return self.one_per_task(rank_ids(self.table, columns), what)


@dataclass
class Grid:
    """The grid says which alternative is in each slot of each task, and which row holds its values."""

    tasks: Tasks
    names: list[str]
    alternative: np.ndarray  # [N,J] It holds positions in `names`, and -1 in a slot that the task does not fill.
    available: np.ndarray  # [N,J]
    chosen: np.ndarray | None  # [N] It holds slots.
    views: list[View]
    added: np.ndarray  # [N,J] It is true for an outside option that has no row of its own.
    like: dict[str, str] = field(default_factory=dict)  # It maps a new alternative to the one whose utility it has.

    def code_of(self, name: str, asked_in: str) -> int:
        """Return an alternative's position in `names`. `asked_in` is the field to blame if it has none."""
        keys = [label_key(known) for known in self.names]
        if label_key(name) not in keys:
            detail = f"{asked_in}: '{name}' is not an alternative. {suggest(name, self.names)}"
            raise InputError("unknown_alternative", detail)
        return keys.index(label_key(name))

    def by_alternative(self, cells: np.ndarray, tasks: Any = slice(None)) -> np.ndarray:
        """Sum a value per cell of these tasks by alternative, in the order of `names`."""
        bins = self.alternative[tasks].ravel() + 1  # Bin 0 takes the slots that are not filled.
        sums = np.bincount(bins, weights=cells.ravel(), minlength=len(self.names) + 1)
        return sums[1:]

    def read(self, reader: Reader, needed: np.ndarray, what: str) -> np.ndarray:
        """Read one attribute of every alternative, [N,J]. Only the `needed` cells must have a value."""
        values = np.zeros(needed.shape)
        flat_values = values.ravel()  # It shares the memory of `values`.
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


def rank_ids(table: Table, columns: list[str], *, allow_empty: bool = False) -> np.ndarray:
    """Number the rows' ids from 0, in order of id. An id may span several columns, of which the first sorts first.

    Report empty cells, unless they are allowed.
    """
    id_ranks = np.zeros(len(table), dtype=np.int64)
    for name in columns:
        labels = table.column(name).labels() if allow_empty else table.labels(name)
        radix = len(labels.names) + 1  # Each column is one digit of the id, and an empty cell is the digit 0.
        id_ranks = ranks(id_ranks * radix + labels.codes + 1)
    return id_ranks


def labels_present(table: Table, column: str, needed: np.ndarray | bool = True) -> list[Any]:
    """Return the distinct labels of the needed rows. Report those rows that are empty."""
    labels = table.labels(column, needed)
    counts = np.bincount(labels.codes + 1)[1:]  # Bin 0 takes the empty cells.
    return [labels.names[code] for code in np.flatnonzero(counts)]


def check_cells(cells: int) -> None:
    """Refuse an array of this many numbers before it is allocated, if it is too large."""
    if cells > limits.CELLS:
        raise TooLargeError("too_large", f"Tasks x alternatives x terms is over the limit of {limits.CELLS:,}.")
