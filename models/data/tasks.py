"""Read values and ids from a table's rows into its tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .. import limits
from ..errors import TooLargeError, some
from ..spec.data import DataSpec
from ..spec.labels import label_key
from .counting import ranks
from .table import Table

IDS_SHOWN = 5  # A message gives this many ids as examples.

Mask = Any  # A mask is a boolean array. NumPy types `any(axis=...)` too loosely for `np.ndarray`.
Reader = Callable[[Table, np.ndarray], np.ndarray]  # Given a table and its needed rows, it returns a number per row.


@dataclass
class Tasks:
    """Tasks group the rows of a table. Where a method takes `what`, that names the value in its messages."""

    data: DataSpec
    table: Table
    of_row: np.ndarray  # Each row's task.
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


def read_alternatives(table: Table, column: str, labels: list[Any], remedy: str) -> np.ndarray:
    """Return which of the alternatives' `labels` each row holds. Report rows that hold none, whose stand-in is -1."""
    known = {label_key(label): position for position, label in enumerate(labels)}
    advice = f"but the alternatives are {some(labels, most=10)}. {remedy}"
    return table.positions(column, known, error_code="unknown_alternative", advice=advice)


def check_array_size(cells: int) -> None:
    """Refuse an array of this many numbers before it is allocated, if it is too large."""
    if cells > limits.CELLS:
        raise TooLargeError("too_large", f"Tasks x alternatives x terms is over the limit of {limits.CELLS:,}.")
