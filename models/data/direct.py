"""A model's inputs straight from a table's own cells, with no checks: for one plain task, or inside a graph."""

from typing import Any, Protocol

from ..spec.expressions import Array, flag, parse
from ..spec.labels import label_key, to_number
from .inputs import Input


class Cells(Protocol):
    xp: Any

    def number(self, name: str) -> Array: ...
    def is_empty(self, name: str) -> Array: ...
    def position(self, name: str, codes: dict[str, int]) -> Array:
        """The code of the cell's label, or -1."""


class Direct:
    """A scope in which attributes and variables stand for their expressions, as they do in a `Table`."""

    def __init__(self, cells: Cells, variables: dict[str, str]) -> None:
        self.xp, self._cells, self._variables = cells.xp, cells, variables
        self._plain: Direct | None = None
        self._attributes, self._numbers = {}, {}

    def with_attributes(self, attributes: dict[str, str]) -> "Direct":
        view = Direct(self._cells, self._variables)
        view._plain, view._attributes = self, attributes
        return view

    def _definition(self, name: str) -> tuple["Direct", str | None]:
        if self._plain and name in self._attributes:
            return self._plain, self._attributes[name]
        return self, self._variables.get(name)

    def number(self, name: str, smooth: bool = True) -> Array:
        if name not in self._numbers:
            scope, text = self._definition(name)
            self._numbers[name] = self._cells.number(name) if text is None else parse(text)(scope)
        return self._numbers[name]

    def position(self, name: str, codes: dict[str, int]) -> Array:
        scope, text = self._definition(name)
        if text is None:
            return self._cells.position(name, codes)
        expression = parse(text)
        if expression.name is not None:
            return scope.position(expression.name, codes)
        if expression.literal is not None:
            return self.xp.asarray(codes.get(label_key(expression.literal), -1), dtype=self.xp.float64)
        return position_of_number(self.xp, expression(scope), codes)

    def is_label(self, name: str, label: str) -> Array:
        position = self.position(name, {label_key(label): 0})
        return flag(self.xp, position == 0, position)

    def is_empty(self, name: str) -> Array:
        return self._cells.is_empty(name)

    def read(self, column: Input) -> Array:
        """NaN for a level that training never saw."""
        if column.levels is None:
            return self.number(column.name)
        position = self.position(column.name, column.codes)
        return self.xp.where(position < 0, float("nan"), position)


def position_of_number(xp: Any, value: Array, codes: dict[str, int]) -> Array:
    position = value * 0 - 1  # NaN stays NaN
    for key, code in codes.items():
        position = xp.where(value == to_number(key), float(code), position)
    return position
