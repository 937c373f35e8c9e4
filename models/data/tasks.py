"""The grid of tasks by alternatives, and how values are read into it from the table's rows."""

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

Mask = Any  # a boolean array; NumPy types `any(axis=...)` too loosely for `np.ndarray`
Reader = Callable[[Table, np.ndarray], np.ndarray]  # (table, needed rows) to a number per row


class View(NamedTuple):
    """Rows of a table, and the cell of the grid that each one fills."""

    table: Table
    tasks: np.ndarray
    slots: np.ndarray | int


@dataclass
class Tasks:
    data: DataSpec
    table: Table
    of_row: np.ndarray  # each row's task
    first_row: np.ndarray  # [N]

    def __len__(self) -> int:
        return len(self.first_row)

    def ids(self, columns: list[str], which: Any = slice(None)) -> list[Any]:
        """Each task's value in the id columns, or else its row number."""
        rows = self.first_row[which]
        if not columns:
            return self.table.row_numbers(rows).tolist()
        cells = [self.table.column(name).take(rows).cells() for name in columns]
        return cells[0] if len(cells) == 1 else [list(parts) for parts in zip(*cells, strict=True)]

    @property
    def order(self) -> np.ndarray:
        """The tasks in the order of the table."""
        return np.argsort(self.first_row)

    def frame(self, columns: dict[str, Any], which: np.ndarray) -> pl.DataFrame:
        """The ids of some tasks, and then `columns`. An id of several columns is `person_a`, `person_b` and so on."""
        rows = self.first_row[which]
        ids = {} if self.data.task else {"task": pl.Series(self.table.row_numbers(rows))}
        for role, names in (("task", self.data.task), ("person", self.data.person)):
            for name in names:
                ids[role if len(names) == 1 else f"{role}_{name}"] = self.table.column(name).take(rows).series()
        return pl.DataFrame(ids | columns, nan_to_null=True)

    def records(self) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The tasks in the order of the table, and a record with each one's ids."""
        order = self.order
        records = [{"task": task} for task in self.ids(self.data.task, order)]
        if self.data.person:
            for record, person in zip(records, self.ids(self.data.person, order), strict=True):
                record["person"] = person
        return order, records

    def name(self, which: Mask) -> str:
        """Tasks as the user knows them."""
        found = np.flatnonzero(which)
        if self.data.layout == "wide":
            return self.table.name_rows(which)
        columns = self.data.person + self.data.task
        first = self.ids(columns, found[:5])
        count = f"{len(found):,} tasks, such as" if len(found) > 1 else "the task"
        return f"{count} {'/'.join(columns)} = {some(first)}"

    def one_per_task(self, values: np.ndarray, what: str) -> np.ndarray:
        """Reduce a value per row to a value per task, which all its rows must share."""
        first = values[self.first_row]
        differing = np.bincount(self.of_row, values != first[self.of_row], len(self)) > 0
        if differing.any():
            self.table.report("varies_within_task", f"{what} differs between the rows of {self.name(differing)}.")
        return first

    def read(self, reader: Reader, needed: Mask, what: str) -> np.ndarray:
        return self.one_per_task(reader(self.table, needed[self.of_row]), what)

    def numbers(self, text: str, what: str) -> np.ndarray:
        return self.one_per_task(self.table.numbers(text), f"{what} ('{text}')")

    def units(self, columns: list[str], what: str) -> np.ndarray:
        """Number the tasks' ids from 0, in order of id."""
        return self.one_per_task(numbered(self.table, columns), what)


@dataclass
class Grid:
    tasks: Tasks
    names: list[str]
    alternative: np.ndarray  # [N,J], into `names`; -1 in a slot that the task does not fill
    available: np.ndarray  # [N,J]
    chosen: np.ndarray | None  # [N], a slot
    views: list[View]
    added: np.ndarray  # [N,J], true for an outside option with no row of its own
    like: dict[str, str] = field(default_factory=dict)  # a new alternative to the one whose utility it has

    def code_of(self, name: str, asked_in: str) -> int:
        """An alternative's position in `names`."""
        keys = list(map(label_key, self.names))
        if label_key(name) not in keys:
            detail = f"{asked_in}: '{name}' is not an alternative. {suggest(name, self.names)}"
            raise InputError("unknown_alternative", detail)
        return keys.index(label_key(name))

    def by_alternative(self, cells: np.ndarray, tasks: Any = slice(None)) -> np.ndarray:
        """Each alternative's sum of a value per cell of these tasks."""
        return np.bincount(self.alternative[tasks].ravel() + 1, cells.ravel(), len(self.names) + 1)[1:]

    @cached_property
    def _cells(self) -> list[np.ndarray | slice]:
        """Each view's place in the flattened grid. Most tables fill it at even steps, which is quicker to copy."""
        width = self.available.shape[1]
        return [_as_slice(view.tasks * width + view.slots) for view in self.views]

    def read(self, reader: Reader, needed: np.ndarray, what: str) -> np.ndarray:
        """One attribute of every alternative."""
        values, wanted = np.zeros(needed.shape), needed.ravel()
        for view, cells in zip(self.views, self._cells, strict=True):
            values.ravel()[cells] = reader(view.table, wanted[cells])
        if (borrowed := needed & self.added).any():
            what = f"{what}, which the outside option needs,"
            values += borrowed * self.tasks.read(reader, borrowed.any(axis=1), what)[:, None]
        return values


def _as_slice(positions: np.ndarray) -> np.ndarray | slice:
    steps = np.diff(positions)
    if len(steps) and steps[0] > 0 and (steps == steps[0]).all():
        return slice(positions[0], positions[-1] + 1, steps[0])
    return positions


def numbered(table: Table, columns: list[str], complete: bool = True) -> np.ndarray:
    numbers = np.zeros(len(table), dtype=np.int64)
    for name in columns:
        labels = table.labels(name) if complete else table.column(name).labels()
        numbers = ranks(numbers * (len(labels.names) + 1) + labels.codes + 1)
    return numbers


def labels_present(table: Table, column: str, needed: np.ndarray | bool = True) -> list[Any]:
    labels = table.labels(column, needed)
    return [labels.names[code] for code in np.flatnonzero(np.bincount(labels.codes + 1)[1:])]


def check_cells(cells: int) -> None:
    if cells > limits.CELLS:
        raise TooLargeError("too_large", f"Tasks x alternatives x terms is over the limit of {limits.CELLS:,}.")
