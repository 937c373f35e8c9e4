"""Read a model's inputs straight from a table's own cells, with no checks: for one plain task, or inside a graph."""

import math
from typing import Any, Protocol

from ..spec.conditions import Array, flag
from ..spec.expressions import parse
from ..spec.labels import label_key, to_number
from .inputs import Input


class Cells(Protocol):
    xp: Any

    def number(self, name: str) -> Array: ...
    def is_empty(self, name: str) -> Array: ...
    def position(self, name: str, codes: dict[str, int]) -> Array:
        """Return the code of the cell's label, or -1 if `codes` lacks it."""


class Direct:
    """In this scope, attributes and variables stand for their expressions, as they do in a `Table`."""

    def __init__(self, cells: Cells, variables: dict[str, str]) -> None:
        self.xp = cells.xp
        self._cells = cells
        self._variables = variables
        self._attributes: dict[str, str] = {}
        self._plain: Direct | None = None  # The attributes' expressions are evaluated in this scope.
        self._cache: dict[str, Array] = {}

    def with_attributes(self, attributes: dict[str, str]) -> Direct:
        """Return the scope as one alternative of a wide layout sees it, given the expressions of its attributes."""
        view = Direct(self._cells, self._variables)
        view._attributes = attributes
        view._plain = self
        return view

    def _definition(self, name: str) -> tuple[Direct, str | None]:
        """Return the scope in which to evaluate a name, and its expression. A plain column has no expression."""
        if self._plain is not None and name in self._attributes:
            return self._plain, self._attributes[name]
        return self, self._variables.get(name)

    def number(self, name: str, smooth: bool = True) -> Array:
        if name not in self._cache:
            scope, text = self._definition(name)
            if text is None:
                self._cache[name] = self._cells.number(name)
            else:
                self._cache[name] = parse(text)(scope)
        return self._cache[name]

    def position(self, name: str, codes: dict[str, int]) -> Array:
        """Return the code of the label that a name stands for, or -1 if `codes` lacks it."""
        scope, text = self._definition(name)
        if text is None:
            return self._cells.position(name, codes)
        expression = parse(text)
        if expression.name is not None:
            return scope.position(expression.name, codes)
        if expression.literal is not None:
            code = codes.get(label_key(expression.literal), -1)
            return self.xp.asarray(code, dtype=self.xp.float64)
        return position_of_number(self.xp, expression(scope), codes)

    def is_label(self, name: str, label: str) -> Array:
        position = self.position(name, {label_key(label): 0})
        return flag(self.xp, position == 0, position)

    def is_empty(self, name: str) -> Array:
        return self._cells.is_empty(name)

    def read(self, column: Input) -> Array:
        """Return an input's number, or the code of its level. A level that training never saw gives NaN."""
        if column.levels is None:
            return self.number(column.name)
        position = self.position(column.name, column.codes)
        return self.xp.where(position < 0, math.nan, position)


def position_of_number(xp: Any, value: Array, codes: dict[str, int]) -> Array:
    """Return the code of the label that spells `value`, or -1 if `codes` lacks it."""
    position = value * 0 - 1  # Start from -1, but let NaN stay NaN.
    for key, code in codes.items():
        position = xp.where(value == to_number(key), float(code), position)
    return position
