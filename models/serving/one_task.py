"""Predict one task in plain Python, where setting up arrays would take several times as long as the model.

It takes only rows that leave nothing to check or explain, and gives None for the rest, which `predict` then answers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, repeat
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..data.direct import Direct
from ..data.inputs import Input
from ..spec.expressions import parse
from ..spec.labels import column_key, label_key, label_order
from .engine import Engine, chunk_size

Row = dict[str, Any]

_LARGEST = 2.0**53  # beyond it, a float no longer holds every whole number
_FLOATS = SimpleNamespace(
    float64=float,
    asarray=lambda value, dtype: value,
    where=lambda condition, first, second: first if condition else second,
    abs=abs,
    minimum=min,
    maximum=max,
    **{name: getattr(math, name) for name in ("exp", "isnan", "log", "sqrt")},
)


class _UnusualError(ValueError):
    pass


@lru_cache(maxsize=64)
def _headers(names: tuple[str, ...]) -> dict[str, str]:
    """By key, and by their own spelling."""
    by_key = {column_key(name): name for name in names}
    if len(by_key) < len(names):
        raise _UnusualError
    return by_key | {name: name for name in names}


class _Cells:
    xp = _FLOATS

    def __init__(self, row: Row, headers: dict[str, str]) -> None:
        self._row, self._headers = row, headers

    def _cell(self, name: str) -> Any:
        cell = self._row[self._headers.get(name) or self._headers[column_key(name)]]
        kind = type(cell)
        if kind is str and cell.isascii() and cell.isprintable() and cell and cell == cell.strip():
            return cell
        if (kind is int or kind is float) and -_LARGEST < cell < _LARGEST:
            return cell
        raise _UnusualError

    def number(self, name: str) -> float:
        cell = self._row.get(name)
        return (cell if type(cell) is int and -_LARGEST < cell < _LARGEST else self._cell(name)) + 0.0

    def position(self, name: str, codes: dict[str, int]) -> int:
        cell = self._cell(name)
        return codes[key] if (key := str(cell)) in codes else codes.get(label_key(cell), -1)

    def is_empty(self, name: str) -> float:
        self._cell(name)
        return 0.0

    def id(self, columns: list[str]) -> Any:
        cells = [self._cell(name) for name in columns]
        if float in map(type, cells):
            raise _UnusualError
        return cells[0] if len(cells) == 1 else cells


_Source = tuple[_Cells, Direct]
_Slot = tuple[str, int, _Source, bool]  # an alternative's name, its code, its row, and whether it is available


@dataclass(slots=True)
class Task:
    record: dict[str, Any]  # its ids, and later its answer
    names: tuple[str, ...]
    codes: tuple[int, ...]
    available: tuple[bool, ...]
    attributes: list[list[float]]
    context: tuple[float, ...]


class OneTask:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._data, inputs = engine, engine.manifest.spec.data, engine.inputs
        self._outputs = ("probabilities", "logsums") if engine.capabilities.logsum else ("probabilities",)
        self._absent = dict.fromkeys([] if inputs.any_alternatives else inputs.alternatives, 0.0)
        codes = [*range(len(inputs.alternatives)), -1]
        definitions = [*map(self._data.attributes_of, inputs.alternatives), {}]
        self._attributes = [
            [self._reader(column, own) if inputs.is_read_by(column, code) else None for column in inputs.attributes]
            for code, own in zip(codes, definitions, strict=True)
        ]
        self._context = [
            (
                self._reader(column, {}),
                {code for code in codes if column.characteristic or inputs.is_read_by(column, code)},
            )
            for column in inputs.context
        ]
        listed = self._data.alternatives or {name: name for name in inputs.alternatives}
        self._codes = {label_key(label): inputs.codes[label_key(name)] for name, label in listed.items()}

    def _reader(self, column: Input, definitions: dict[str, str]) -> Callable[[_Cells, Direct], float]:
        """Most inputs are plain columns, which need no scope."""
        name, codes = parse(definitions[column.name]).name if column.name in definitions else column.name, column.codes
        is_plain, is_number = name is not None and name not in self._data.variables, column.levels is None
        low, high = (
            column.usual_range if is_number and not self._engine.capabilities.extrapolates else (-_LARGEST, _LARGEST)
        )

        def read(cells: _Cells, scope: Direct) -> float:
            if not is_plain:
                value = (scope.with_attributes(definitions) if definitions else scope).read(column)
            else:
                value = cells.number(name) if is_number else cells.position(name, codes)  # pyright: ignore
            if not (low <= value <= high and (is_number or value >= 0)):
                raise _UnusualError
            return value

        return read

    def read(self, rows: list[Row]) -> Task | None:
        """None for rows that need more than plain reading."""
        try:
            return self._read(rows)
        except (ValueError, LookupError, TypeError, ArithmeticError):
            return None

    def answer(self, tasks: list[Task]) -> None:
        """Complete the records of tasks with equally many alternatives, as `Predictions.records` gives them.

        One with no finite answer is left as it was.
        """
        size = chunk_size(self._engine.elements(len(tasks[0].codes)))
        for chunk in (tasks[start : start + size] for start in range(0, len(tasks), size)):
            shares, *logsums = self._engine.of_people(
                self._outputs,
                np.array([task.context for task in chunk], float),
                attributes=np.array([task.attributes for task in chunk], float),
                available=np.array([task.available for task in chunk]),
                **{} if self._data.layout == "wide" else {"codes": np.array([task.codes for task in chunk])},
            )
            for task, own, logsum in zip(
                chunk, shares.tolist(), logsums[0].tolist() if logsums else repeat(None), strict=False
            ):
                if math.isfinite(sum(own)):
                    task.record |= {
                        "probabilities": self._absent | dict(zip(task.names, own, strict=True)),
                        "logsum": logsum,
                    }

    def _read(self, rows: list[Row]) -> Task:
        (columns,) = {tuple(row) for row in rows}
        headers = _headers(columns)
        cells = [_Cells(row, headers) for row in rows]
        scopes = [(one, Direct(one, self._data.variables)) for one in cells]
        slots = self._wide(scopes) if self._data.layout == "wide" else self._long(scopes)
        names, codes, sources, available = zip(*slots, strict=True)
        if not (offered := set(compress(codes, available))):
            raise _UnusualError
        attributes = [
            [read(*source) if read and is_available else 0.0 for read in self._attributes[code]]
            for code, source, is_available in zip(codes, sources, available, strict=True)
        ]
        (context,) = {
            tuple([read(*one) if offered & users else 0.0 for read, users in self._context]) for one in scopes
        }
        return Task(self._ids(cells, headers), names, codes, available, attributes, context)

    def _ids(self, cells: list[_Cells], headers: dict[str, str]) -> dict[str, Any]:
        record: dict[str, Any] = {"task": 1}
        for role, columns in (("task", self._data.task), ("person", self._data.person)):
            if any(name in self._data.variables for name in columns):
                raise _UnusualError
            if columns and all(name in headers or column_key(name) in headers for name in columns):
                record[role] = cells[0].id(columns)
                if any(other.id(columns) != record[role] for other in cells[1:]):
                    raise _UnusualError
            elif role == "task" and self._data.layout == "long":
                raise _UnusualError
        return record

    def _is_available(self, scope: Direct, name: str) -> bool:
        conditions = self._data.availability
        text = conditions if isinstance(conditions, str) else conditions.get(name)
        return text is None or {0: False, 1: True}[parse(text)(scope)]

    def _wide(self, scopes: list[_Source]) -> list[_Slot]:
        (source,), names = scopes, self._engine.inputs.alternatives
        return [(name, code, source, self._is_available(source[1], name)) for code, name in enumerate(names)]

    def _long(self, scopes: list[_Source]) -> list[_Slot]:
        """In the order that a table's grid would have."""
        data, inputs, slots = self._data, self._engine.inputs, {}
        if data.outside_option or (data.availability and isinstance(data.availability, dict)):
            raise _UnusualError
        for cells, scope in scopes:
            code = int(scope.position(str(data.alternative), self._codes))
            name = str(cells.id([str(data.alternative)])) if inputs.any_alternatives else inputs.alternatives[code]
            place = label_order(name) if inputs.any_alternatives else code
            if place in slots or (code < 0 and not inputs.any_alternatives):
                raise _UnusualError
            slots[place] = name, code, (cells, scope), self._is_available(scope, name)
        return [slots[place] for place in sorted(slots)]
