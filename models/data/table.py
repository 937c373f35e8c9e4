"""A user's table as a scope for expressions. It collects mistakes, so that all are reported at once."""

from collections import defaultdict
from copy import copy
from typing import Any

import numpy as np

from ..errors import Problem, some, suggest
from ..spec.expressions import parse, quote, uses_through
from ..spec.labels import column_key, label_key
from .columns import Column, Labels, open_source
from .problems import Problems


class Table:
    xp: Any = np

    def __init__(self, table: Any, variables: dict[str, str]) -> None:
        self.source = open_source(table)
        self.variables = variables
        self.rows = np.arange(self.source.length)  # positions in the source
        self.problems = Problems()
        self.unmatched: dict[str, Problem] = {}  # by text: comparisons that hold in no row
        self._headers: dict[str, list[str]] = defaultdict(list)
        for name in self.source.names:
            self._headers[column_key(name)].append(name)
        self._attributes: dict[str, str] = {}
        self._changed: dict[str, Column] = {}
        self._viewed: Table | None = None  # never itself: a cycle would keep its columns in memory
        self._cache: dict[str, Column] = {}

    @property
    def _plain(self) -> "Table":
        """As no alternative and no scenario sees it."""
        return self if self._viewed is None else self._viewed

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, keep: np.ndarray) -> "Table":
        """The rows where `keep` is true."""
        subset = copy(self)
        subset.rows = self.rows[keep]
        subset._cache = {name: column.take(keep) for name, column in self._cache.items()}
        return subset

    def with_attributes(self, attributes: dict[str, str]) -> "Table":
        """The table as one alternative of a wide layout sees it."""
        view = copy(self)
        view._attributes, view._cache, view._viewed = attributes, {}, self._plain
        return view

    def with_changes(self, changed: dict[str, Column]) -> "Table":
        """With other values for some attributes. Variables follow them."""
        view = copy(self)
        view._viewed = self._plain
        view._changed, view._cache = {column_key(name): column for name, column in changed.items()}, {}
        return view

    def has(self, name: str) -> bool:
        return name in self.variables or column_key(name) in self._headers

    def column(self, name: str) -> Column:
        if name not in self._cache:
            if name not in self.variables and column_key(name) in self._changed:
                self._cache[name] = self._changed[column_key(name)]
            elif name in self._attributes:
                self._cache[name] = self._plain.evaluate(self._attributes[name])
            elif name in self.variables:
                self._cache[name] = self.evaluate(self.variables[name])
            else:
                self._cache[name] = self._read(name) if self._plain is self else self._plain.column(name)
        return self._cache[name]

    def _read(self, name: str) -> Column:
        matches = self._headers.get(column_key(name), [])
        matches = [match for match in matches if match == name] or matches
        if len(matches) == 1:
            column = self.source.read(matches[0])
            return column if len(self) == self.source.length else column.take(self.rows)
        if matches:
            self.report("unknown_column", f"'{name}' could be any of the columns {some(matches)}. Rename them.")
        else:
            nearest = suggest(name, [*self.source.names, *self.variables, *self._attributes])
            self.report("unknown_column", f"The table has no column '{name}'. {nearest}")
        return Column(np.full(len(self), np.nan))

    def evaluate(self, text: str) -> Column:
        expression = parse(text)
        if expression.name is not None:
            return self.column(expression.name)
        if expression.literal is not None:
            return Column(np.zeros(len(self), dtype=int), [expression.literal])
        with np.errstate(all="ignore"):
            return Column(np.broadcast_to(expression(self), len(self)))

    def number(self, name: str, smooth: bool) -> np.ndarray:
        return self.column(name).numbers()

    def is_label(self, name: str, label: str) -> np.ndarray:
        key = label_key(label)
        matches = self.column(name).labels().translate(lambda other: label_key(other) == key, np.nan)
        if not (matches == 1).any():
            self.unmatched[label] = Problem("unmatched_text", f"'{name}' is compared with '{label}', which no row has.")
        return matches

    def is_empty(self, name: str) -> np.ndarray:
        return (self.column(name).labels().codes < 0).astype(float)

    def numbers(self, text: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """An expression's value in each row. Needed rows must have one; the others get 0."""
        if not np.any(needed):
            return np.zeros(len(self))
        values = self.evaluate(text).numbers()
        unknown = np.isnan(values)
        if (unknown & needed).any():
            self._explain(text, unknown & needed)
        unused = unknown | np.logical_not(needed)
        return np.where(unused, 0.0, values) if unused.any() else values

    def labels(self, name: str, needed: np.ndarray | bool = True) -> Labels:
        """A column's labels. Needed rows must have one; the others count as empty."""
        if not np.any(needed):
            return Labels(np.full(len(self), -1), [])
        labels = self.column(name).labels()
        if (empty := (labels.codes < 0) & needed).any():
            self._explain(quote(name), empty)
        return Labels(np.where(needed, labels.codes, -1), labels.names)

    def positions(
        self, name: str, known: dict[str, int], needed: np.ndarray | bool, code: str, advice: str
    ) -> np.ndarray:
        """Per row, the position of its label among the `known` keys; -1 where it is empty or a stranger."""
        labels = self.labels(name, needed)
        found = labels.translate(lambda label: known.get(label_key(label), -1), -1)
        if (strange := (found < 0) & (labels.codes >= 0)).any():
            strangers = some([f"'{labels.names[code]}'" for code in np.unique(labels.codes[strange])])
            self.report(code, f"'{name}' is {strangers} in {self.name_rows(strange)}, {advice}")
        return found

    def flags(self, text: str, field: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """A condition's value in each row. Anything but 0 and 1 is likely a code, so it is refused."""
        values = self.numbers(text, needed)
        if (odd := (values != 0) & (values != 1)).any():
            self.report(
                "not_a_condition",
                f"{field}: '{text}' must be 1 or 0 (true or false), but is {values[odd][0]:g} in "
                f"{self.name_rows(odd)}. Write a comparison, such as '{text} == 1' or '{text} > 0'.",
            )
        return values != 0

    def _explain(self, text: str, unknown: np.ndarray) -> None:
        """Name the cells that leave an expression without a value."""
        unexplained = unknown.copy()
        for name, kind in uses_through(text, self.variables):
            column = self.column(name)
            bad = unknown & (column.labels().codes < 0 if kind == "label" else np.isnan(column.numbers()))
            if kind == "empty" or not bad.any() or (name in self.variables and kind != "label"):
                continue
            unexplained &= ~bad
            if name in self._attributes:
                self._plain._explain(self._attributes[name], bad)
                continue
            cell = column.take(np.flatnonzero(bad)[:1]).cells()[0]
            found = "is empty" if cell is None else f"is not a number ('{str(cell)[:40]}')"
            self.report("bad_cell", f"Column '{name}' {found} in {self.name_rows(bad)}. Fill in or filter out.")
        if unexplained.any():
            self.report("not_finite", f"'{text}' has no finite value in {self.name_rows(unexplained)}.")

    def row_numbers(self, which: np.ndarray) -> np.ndarray:
        """Rows as the user counts them: from 1, without the header."""
        rows, positions = self.rows[which], self.source.positions
        return (rows if positions is None else positions[rows]) + 1

    def name_rows(self, which: np.ndarray) -> str:
        numbers = self.row_numbers(which)
        return f"row {numbers[0]}" if len(numbers) == 1 else f"{len(numbers):,} rows ({some(numbers)})"

    def report(self, code: str, detail: str) -> None:
        self.problems.add(Problem(code, detail))
