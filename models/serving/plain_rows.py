"""Read a model's inputs from a row in Python floats, giving up on any cell that would need a check or a warning."""

import math
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from ..data.direct import Direct
from ..data.inputs import Input
from ..spec.expressions import parse
from ..spec.labels import column_key, label_key

Row = dict[str, Any]

_LARGEST = 2.0**53  # Beyond it, a float no longer holds every whole number.
_NUMBER_TYPES = (int, float)

# The array namespace that expressions expect, for single numbers.
_FLOATS = SimpleNamespace(
    float64=float,
    asarray=lambda value, dtype: value,
    where=lambda condition, first, second: first if condition else second,
    abs=abs,
    minimum=min,
    maximum=max,
    exp=math.exp,
    isnan=math.isnan,
    log=math.log,
    sqrt=math.sqrt,
)


class UnusualError(ValueError):
    """The rows need more than plain reading."""


@lru_cache(maxsize=64)
def header_lookup(headers: tuple[str, ...]) -> dict[str, str]:
    """Map both the key and the exact spelling of each header to that header."""
    by_key = {column_key(header): header for header in headers}
    if len(by_key) < len(headers):
        raise UnusualError
    return by_key | {header: header for header in headers}


class PlainCells:
    """The cells of one row. A plain cell is a number of moderate size, or ASCII text with no space around it."""

    xp = _FLOATS

    def __init__(self, row: Row, headers: dict[str, str]) -> None:
        self._row = row
        self._headers = headers

    def has(self, name: str) -> bool:
        return name in self._headers or column_key(name) in self._headers

    def number(self, name: str) -> float:
        cell: Any = self._row.get(name)  # Most columns are spelled as in the spec, which saves a search.
        if not (type(cell) in _NUMBER_TYPES and -_LARGEST < cell < _LARGEST):
            cell = self._cell(name)
        return cell + 0.0  # Unlike float(), this refuses text.

    def position(self, name: str, codes: dict[str, int]) -> int:
        """Return the code of the cell's label, or -1."""
        cell = self._cell(name)
        spelling = str(cell)
        if spelling in codes:
            return codes[spelling]
        return codes.get(label_key(cell), -1)

    def is_empty(self, name: str) -> float:
        self._cell(name)  # An empty cell is not plain, so this raises for it.
        return 0.0

    def id(self, columns: list[str]) -> Any:
        """Return the id in one column, or the list of those in several."""
        cells = [self._cell(name) for name in columns]
        if float in map(type, cells):
            raise UnusualError
        return cells[0] if len(cells) == 1 else cells

    def _cell(self, name: str) -> Any:
        key = name if name in self._headers else column_key(name)
        cell = self._row[self._headers[key]]
        kind = type(cell)
        if kind in _NUMBER_TYPES and -_LARGEST < cell < _LARGEST:
            return cell
        if kind is str and cell != "" and cell.isascii() and cell.isprintable() and cell == cell.strip():
            return cell
        raise UnusualError


class PlainRow:
    """A row's cells, and the scope in which expressions read them."""

    __slots__ = ("cells", "scope")

    def __init__(self, row: Row, headers: dict[str, str], variables: dict[str, str]) -> None:
        self.cells = PlainCells(row, headers)
        self.scope = Direct(self.cells, variables)


Reader = Callable[[PlainRow], float]


def reader_of(column: Input, definitions: dict[str, str], variables: dict[str, str], extrapolates: bool) -> Reader:
    """Make a function that reads one input from a row. `definitions` are one alternative's attributes."""
    header = _header_of(column, definitions, variables)
    is_number = column.levels is None
    codes = column.codes
    low, high = _accepted_range(column, extrapolates)

    def read(row: PlainRow) -> float:
        if header is None:
            scope = row.scope.with_attributes(definitions) if definitions else row.scope
            value = scope.read(column)
        elif is_number:
            value = row.cells.number(header)
        else:
            value = row.cells.position(header, codes)
        if not low <= value <= high:
            raise UnusualError
        return value

    return read


def _header_of(column: Input, definitions: dict[str, str], variables: dict[str, str]) -> str | None:
    """Name the table's column that holds an input as it is. Most inputs have one, and so need no scope."""
    name = parse(definitions[column.name]).name if column.name in definitions else column.name
    return None if name in variables else name


def _accepted_range(column: Input, extrapolates: bool) -> tuple[float, float]:
    if column.levels is not None:
        return 0, _LARGEST  # An unknown level has the code -1.
    if extrapolates:
        return -_LARGEST, _LARGEST
    return column.usual_range
