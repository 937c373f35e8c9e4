"""Predict one task in plain Python, where setting up arrays would take several times as long as the model.

It takes only rows that leave nothing to check or explain, and gives None for the rest, which `predict` then answers.
"""

import math
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..data.direct import Direct
from ..data.inputs import Input
from ..spec.expressions import parse
from ..spec.labels import LARGEST_NUMBER, column_key, label_key
from .engine import Engine

Row = dict[str, Any]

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
        if (kind is int or kind is float) and abs(cell) < 2**53:
            return cell
        raise _UnusualError

    def number(self, name: str) -> float:
        return self._cell(name) + 0.0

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


class OneTask:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._data, inputs = engine, engine.manifest.spec.data, engine.inputs
        self._outputs = ("probabilities", "logsums") if engine.can.logsum else ("probabilities",)
        self._has_range = not engine.can.extrapolates
        codes = [*range(len(inputs.alternatives)), -1]
        self._reads = [[inputs.is_read_by(column, code) for column in inputs.attributes] for code in codes]
        self._readers = [{code for code in codes if inputs.is_read_by(column, code)} for column in inputs.context]
        self._attributes = [self._data.attributes_of(name) for name in inputs.alternatives]
        listed = self._data.alternatives or {name: name for name in inputs.alternatives}
        self._codes = {label_key(label): inputs.codes[label_key(name)] for name, label in listed.items()}

    def predict(self, rows: list[Row]) -> dict[str, Any] | None:
        """The task's record, as `Predictions.records` gives it."""
        try:
            return self._predict(rows)
        except (ValueError, LookupError, TypeError, ArithmeticError):
            return None

    def _predict(self, rows: list[Row]) -> dict[str, Any]:
        data, inputs = self._data, self._engine.inputs
        (names,) = {tuple(row) for row in rows}
        headers = _headers(names)
        cells = [_Cells(row, headers) for row in rows]
        record = self._ids(cells, headers)
        scopes = [Direct(one, data.variables) for one in cells]
        slots = self._wide(scopes) if data.layout == "wide" else self._long(scopes, cells)
        names, codes, views, available = zip(*slots, strict=True)
        offered = {code for code, is_available in zip(codes, available, strict=True) if is_available}
        attributes = [
            [
                self._read(view, column) if is_available and read else 0.0
                for column, read in zip(inputs.attributes, self._reads[code], strict=True)
            ]
            for code, view, is_available in zip(codes, views, available, strict=True)
        ]
        contexts = {
            tuple(
                self._read(scope, column) if column.characteristic or readers & offered else 0.0
                for column, readers in zip(inputs.context, self._readers, strict=True)
            )
            for scope in scopes
        }
        (context,) = contexts
        arrays = {
            "attributes": np.array([attributes], float),
            "available": np.array([available]),
            "codes": np.array([codes]),
        }
        found = self._engine.of_people(self._outputs, np.array([context], float), **arrays)
        shares = found[0][0].tolist()
        if not (offered and math.isfinite(sum(shares))):
            raise _UnusualError
        absent = dict.fromkeys([] if inputs.any_alternatives else inputs.alternatives, 0.0)
        record["probabilities"] = absent | dict(zip(names, shares, strict=True))
        return record | {"logsum": found[1].item() if len(found) > 1 else None}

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

    def _read(self, scope: Direct, column: Input) -> float:
        value = scope.read(column)
        if not abs(value) < LARGEST_NUMBER or (self._has_range and column.levels is None and column.is_far(value)):
            raise _UnusualError
        return value

    def _is_available(self, scope: Direct, name: str) -> bool:
        conditions = self._data.availability
        text = conditions if isinstance(conditions, str) else conditions.get(name)
        return text is None or {0: False, 1: True}[parse(text)(scope)]

    def _wide(self, scopes: list[Direct]) -> list[tuple[str, int, Direct, bool]]:
        (scope,) = scopes
        return [
            (name, code, scope.with_attributes(self._attributes[code]), self._is_available(scope, name))
            for code, name in enumerate(self._engine.inputs.alternatives)
        ]

    def _long(self, scopes: list[Direct], cells: list[_Cells]) -> list[tuple[str, int, Direct, bool]]:
        data, inputs, slots = self._data, self._engine.inputs, {}
        if data.outside_option or (data.availability and isinstance(data.availability, dict)):
            raise _UnusualError
        for scope, row in zip(scopes, cells, strict=True):
            code = int(scope.position(str(data.alternative), self._codes))
            name = str(row.id([str(data.alternative)])) if inputs.any_alternatives else inputs.alternatives[code]
            if label_key(name) in slots or (code < 0 and not inputs.any_alternatives):
                raise _UnusualError
            slots[label_key(name)] = name, code, scope, self._is_available(scope, name)
        return list(slots.values())
