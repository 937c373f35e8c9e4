"""Evaluate expressions on a user's table, and name the rows that hold mistakes.

To report a mistake is to raise it at once, unless inside `table.problems.together()`. There, a method that reports one
goes on and returns stand-in values, and the end of the block raises all the mistakes as one error.
"""

from collections import defaultdict
from copy import copy
from typing import Any

import numpy as np

from ..errors import Problem, some, suggest
from ..spec.expressions import parse, quote, uses_through
from ..spec.labels import column_key, label_key
from .columns import Column, Labels
from .problems import Problems
from .sources import open_source

_CHARACTERS_SHOWN = 40  # A message quotes this much of a bad cell.


class Table:
    """A table is a scope for expressions. Its subsets and views share its `problems` and `unmatched`."""

    xp: Any = np

    def __init__(self, table: Any, variables: dict[str, str]) -> None:
        self.source = open_source(table)
        self.variables = variables
        self.rows = np.arange(self.source.length)  # Each row's position in the source.
        self.problems = Problems()
        self.unmatched: dict[str, Problem] = {}  # Each text that a comparison found in no row has a warning here.
        self._headers_by_key: dict[str, list[str]] = defaultdict(list)
        for name in self.source.names:
            self._headers_by_key[column_key(name)].append(name)
        self._attributes: dict[str, str] = {}
        self._changed: dict[str, Column] = {}
        self._viewed: Table | None = None  # Never the table itself: a cycle would keep the columns in memory.
        self._cache: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def _plain(self) -> Table:
        """Return the table without any alternative's attributes or any scenario's changes."""
        return self if self._viewed is None else self._viewed

    def take(self, keep: np.ndarray) -> Table:
        """Return the rows where `keep` is true."""
        subset = copy(self)
        subset.rows = self.rows[keep]
        subset._cache = {name: column.take(keep) for name, column in self._cache.items()}
        return subset

    def with_attributes(self, attributes: dict[str, str]) -> Table:
        """Return the table as one alternative of a wide layout sees it, given the expressions of its attributes."""
        view = self._view()
        view._attributes = attributes
        return view

    def with_changes(self, changed: dict[str, Column]) -> Table:
        """Return the table with other values for some attributes. Variables follow those values."""
        view = self._view()
        view._changed = {column_key(name): column for name, column in changed.items()}
        return view

    def _view(self) -> Table:
        view = copy(self)
        view._viewed = self._plain
        view._cache = {}
        return view

    def has(self, name: str) -> bool:
        return name in self.variables or column_key(name) in self._headers_by_key

    def column(self, name: str) -> Column:
        """Look a name up among the changes, the attributes, the variables and then the source's own columns."""
        if name in self._cache:
            return self._cache[name]
        if name not in self.variables and column_key(name) in self._changed:
            column = self._changed[column_key(name)]
        elif name in self._attributes:
            column = self._plain.evaluate(self._attributes[name])
        elif name in self.variables:
            column = self.evaluate(self.variables[name])
        elif self._viewed is not None:
            column = self._viewed.column(name)
        else:
            column = self._read(name)
        self._cache[name] = column
        return column

    def _read(self, name: str) -> Column:
        """Read a column of the source. Report one that is missing or ambiguous, whose stand-in is an empty column."""
        matches = self._headers_by_key.get(column_key(name), [])
        if name in matches:  # The exact spelling wins.
            matches = [match for match in matches if match == name]
        if len(matches) == 1:
            column = self.source.read(matches[0])
            has_every_row = len(self) == self.source.length
            return column if has_every_row else column.take(self.rows)
        if matches:
            self.report("unknown_column", f"'{name}' could be any of the columns {some(matches)}. Rename them.")
        else:
            nearest = suggest(name, [*self.source.names, *self.variables, *self._attributes])
            self.report("unknown_column", f"The table has no column '{name}'. {nearest}")
        return Column(np.full(len(self), np.nan))

    def evaluate(self, text: str) -> Column:
        """Evaluate an expression in every row. A row with no value is left empty, and is not reported."""
        expression = parse(text)
        if expression.name is not None:
            return self.column(expression.name)
        if expression.literal is not None:
            return Column(np.zeros(len(self), dtype=int), texts=[expression.literal])
        with np.errstate(all="ignore"):
            return Column(np.broadcast_to(expression(self), len(self)))

    # Expressions call the next three methods, which make the table a `Scope`.

    def number(self, name: str, smooth: bool) -> np.ndarray:
        return self.column(name).numbers()

    def is_label(self, name: str, label: str) -> np.ndarray:
        key = label_key(label)
        matches = self.column(name).labels().translate(lambda other: label_key(other) == key, empty=np.nan)
        if not (matches == 1).any():
            self.unmatched[label] = Problem("unmatched_text", f"'{name}' is compared with '{label}', which no row has.")
        return matches

    def is_empty(self, name: str) -> np.ndarray:
        return (self.column(name).labels().codes < 0).astype(float)

    def numbers(self, text: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """Return an expression's value in each needed row, and 0 in the others.

        Report needed rows that have no finite value, whose stand-in is 0.
        """
        if not np.any(needed):
            return np.zeros(len(self))
        values = self.evaluate(text).numbers()
        unknown = np.isnan(values)
        if (unknown & needed).any():
            self._report_unknown(text, unknown & needed)
        unused = unknown | np.logical_not(needed)
        return np.where(unused, 0.0, values) if unused.any() else values

    def labels(self, name: str, needed: np.ndarray | bool = True) -> Labels:
        """Return a column's labels in the needed rows; the others count as empty. Report needed rows that are empty."""
        if not np.any(needed):
            return Labels(np.full(len(self), -1), [])
        labels = self.column(name).labels()
        empty = (labels.codes < 0) & needed
        if empty.any():
            self._report_unknown(quote(name), empty)
        return Labels(np.where(needed, labels.codes, -1), labels.names)

    def positions(
        self, name: str, known: dict[str, int], needed: np.ndarray | bool = True, *, error_code: str, advice: str
    ) -> np.ndarray:
        """Look each needed row's label up in `known`, which maps label keys to positions. The other rows get -1.

        Report needed rows whose label is empty or is not known, whose stand-in is -1.
        """
        labels = self.labels(name, needed)
        positions = labels.translate(lambda label: known.get(label_key(label), -1), empty=-1)
        unlisted = (positions < 0) & (labels.codes >= 0)
        if unlisted.any():
            unlisted_labels = [f"'{labels.names[code]}'" for code in np.unique(labels.codes[unlisted])]
            self.report(error_code, f"'{name}' is {some(unlisted_labels)} in {self.name_rows(unlisted)}, {advice}")
        return positions

    def flags(self, text: str, field: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """Return whether a condition holds in each needed row. Report any value but 0 and 1, which is likely a code."""
        values = self.numbers(text, needed)
        invalid = (values != 0) & (values != 1)
        if invalid.any():
            self.report(
                "not_a_condition",
                f"{field}: '{text}' must be 1 or 0 (true or false), but is {values[invalid][0]:g} in "
                f"{self.name_rows(invalid)}. Write a comparison, such as '{text} == 1' or '{text} > 0'.",
            )
        return values != 0

    def _report_unknown(self, text: str, unknown: np.ndarray) -> None:
        """Report the cells that leave an expression without a value in the `unknown` rows, or else the expression."""
        unexplained = unknown.copy()
        for name, kind in uses_through(text, self.variables):
            column = self.column(name)
            if kind == "empty":
                continue  # `empty()` has a value whatever the cell holds.
            if kind == "label":
                bad = unknown & (column.labels().codes < 0)
            elif name in self.variables:
                continue  # The loop comes to the columns that the variable reads.
            else:
                bad = unknown & np.isnan(column.numbers())
            if not bad.any():
                continue
            unexplained &= ~bad
            if name in self._attributes:
                self._plain._report_unknown(self._attributes[name], bad)
            else:
                self._report_bad_cells(name, bad)
        if unexplained.any():
            self.report("not_finite", f"'{text}' has no finite value in {self.name_rows(unexplained)}.")

    def _report_bad_cells(self, name: str, bad: np.ndarray) -> None:
        first_row = np.flatnonzero(bad)[:1]
        (cell,) = self.column(name).take(first_row).cells()
        fault = "is empty" if cell is None else f"is not a number ('{str(cell)[:_CHARACTERS_SHOWN]}')"
        self.report("bad_cell", f"Column '{name}' {fault} in {self.name_rows(bad)}. Fill in or filter out.")

    def row_numbers(self, which: np.ndarray) -> np.ndarray:
        """Number some rows as the user counts them: from 1, without the header."""
        rows = self.rows[which]
        if self.source.positions is not None:
            rows = self.source.positions[rows]
        return rows + 1

    def name_rows(self, which: np.ndarray) -> str:
        numbers = self.row_numbers(which)
        if len(numbers) == 1:
            return f"row {numbers[0]}"
        return f"{len(numbers):,} rows ({some(numbers)})"

    def report(self, code: str, detail: str) -> None:
        """Raise a mistake at once or, inside `problems.together()`, when the block ends."""
        self.problems.add(Problem(code, detail))
