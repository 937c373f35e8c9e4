"""Predict one task in plain Python, where setting up arrays would take several times as long as the model.

It takes only rows that leave nothing to check or explain, and gives None for the rest, which `predict` then answers.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.inputs import Input
from ..spec.expressions import parse
from ..spec.labels import label_key, label_order
from .engine import Engine, chunk_size
from .plain_rows import PlainRow, Reader, Row, UnusualError, header_lookup, reader_of

_UNLISTED = -1  # The code of any alternative that the model does not list.


@dataclass(slots=True)
class Task:
    record: dict[str, Any]  # The task's ids, to which `OneTask.answer` adds the answer.
    names: list[str]  # [J]
    codes: list[int]  # [J]
    available: list[bool]  # [J]
    attributes: list[list[float]]  # [J,A]
    context: tuple[float, ...]  # [C]


@dataclass(slots=True)
class _Slot:
    """One alternative of a task, and the row that describes it."""

    name: str
    code: int
    row: PlainRow
    is_available: bool


class _ContextColumn(NamedTuple):
    read: Reader
    needed_by: set[int]  # The codes of the alternatives that need it.


class OneTask:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._reader = _TaskReader(engine)
        self._is_long = engine.manifest.spec.data.layout == "long"
        self._has_logsum = engine.capabilities.logsum
        self._outputs = ("probabilities", "logsums") if self._has_logsum else ("probabilities",)
        always_reported = [] if engine.inputs.any_alternatives else engine.inputs.alternatives
        self._zero_probabilities = dict.fromkeys(always_reported, 0.0)

    def read(self, rows: list[Row]) -> Task | None:
        """Return the task in these rows, or None if they need more than plain reading."""
        try:
            return self._reader.read(rows)
        except ValueError, LookupError, TypeError, ArithmeticError:
            return None

    def answer(self, tasks: list[Task]) -> None:
        """Complete the records of tasks with equally many alternatives, as `Predictions.records` gives them.

        A task with no finite answer is left as it was.
        """
        size = chunk_size(self._engine.elements(slots=len(tasks[0].codes)))
        for start in range(0, len(tasks), size):
            self._answer_chunk(tasks[start : start + size])

    def _answer_chunk(self, tasks: list[Task]) -> None:
        inputs = {
            "context": np.array([task.context for task in tasks], float),
            "attributes": np.array([task.attributes for task in tasks], float),
            "available": np.array([task.available for task in tasks]),
        }
        if self._is_long:  # A wide task has every alternative in order, which is the graph's default.
            inputs["codes"] = np.array([task.codes for task in tasks])
        outputs = self._engine.run_on_arrays(self._outputs, **inputs)
        logsums = outputs[1].tolist() if self._has_logsum else [None] * len(tasks)

        for task, probabilities, logsum in zip(tasks, outputs[0].tolist(), logsums, strict=True):
            if math.isfinite(sum(probabilities)):
                by_name = dict(zip(task.names, probabilities, strict=True))
                task.record["probabilities"] = self._zero_probabilities | by_name
                task.record["logsum"] = logsum


class _TaskReader:
    """Turn rows into a `Task`, or raise. Whatever does not depend on the rows is worked out once, beforehand."""

    def __init__(self, engine: Engine) -> None:
        data = engine.manifest.spec.data
        inputs = engine.inputs
        self._data = data
        self._inputs = inputs
        self._extrapolates = engine.capabilities.extrapolates
        self._is_wide = data.layout == "wide"

        codes = [*range(len(inputs.alternatives)), _UNLISTED]
        self._attribute_readers = {code: self._attribute_readers_of(code) for code in codes}
        self._context_columns = [self._context_column(column, codes) for column in inputs.context]

        self._id_columns = {"task": data.task, "person": data.person}
        self._has_computed_ids = any(name in data.variables for name in data.task + data.person)

        labels = data.alternatives or {name: name for name in inputs.alternatives}
        self._code_of_label = {label_key(label): inputs.codes[label_key(name)] for name, label in labels.items()}

        # Availability is either one condition for every row, or a condition for each of some alternatives.
        self._shared_condition = data.availability if isinstance(data.availability, str) else None
        self._conditions = data.availability if isinstance(data.availability, dict) else {}

    def _attribute_readers_of(self, code: int) -> list[Reader | None]:
        """List a reader for each attribute, with None where this alternative's utility does not read it."""
        definitions = {} if code == _UNLISTED else self._data.attributes_of(self._inputs.alternatives[code])
        return [
            self._reader_of(column, definitions) if self._inputs.is_read_by(column, code) else None
            for column in self._inputs.attributes
        ]

    def _context_column(self, column: Input, codes: list[int]) -> _ContextColumn:
        needed_by = {code for code in codes if column.is_always_needed or self._inputs.is_read_by(column, code)}
        return _ContextColumn(self._reader_of(column, definitions={}), needed_by)

    def _reader_of(self, column: Input, definitions: dict[str, str]) -> Reader:
        return reader_of(column, definitions, self._data.variables, extrapolates=self._extrapolates)

    def read(self, raw_rows: list[Row]) -> Task:
        (headers,) = {tuple(row) for row in raw_rows}  # This raises unless all rows have the same columns.
        lookup = header_lookup(headers)
        rows = [PlainRow(row, lookup, self._data.variables) for row in raw_rows]

        slots = self._wide_slots(rows) if self._is_wide else self._long_slots(rows)
        available_codes = {slot.code for slot in slots if slot.is_available}
        if not available_codes:
            raise UnusualError

        (context,) = {self._context(row, available_codes) for row in rows}  # This raises unless all rows agree.
        return Task(
            record=self._ids(rows),
            names=[slot.name for slot in slots],
            codes=[slot.code for slot in slots],
            available=[slot.is_available for slot in slots],
            attributes=[self._attributes(slot) for slot in slots],
            context=context,
        )

    def _wide_slots(self, rows: list[PlainRow]) -> list[_Slot]:
        (row,) = rows
        return [
            _Slot(name, code, row, _meets(row, self._conditions.get(name)))
            for code, name in enumerate(self._inputs.alternatives)
        ]

    def _long_slots(self, rows: list[PlainRow]) -> list[_Slot]:
        """Return a slot for each row, in the order that a table's grid would have."""
        if self._data.outside_option or self._conditions:
            raise UnusualError
        column = str(self._data.alternative)
        by_place = {}
        for row in rows:
            code = int(row.scope.position(column, self._code_of_label))
            if self._inputs.any_alternatives:
                name = str(row.cells.id([column]))
                place = label_order(name)
            elif code == _UNLISTED:
                raise UnusualError
            else:
                name = self._inputs.alternatives[code]
                place = code
            if place in by_place:
                raise UnusualError
            by_place[place] = _Slot(name, code, row, _meets(row, self._shared_condition))
        return [by_place[place] for place in sorted(by_place)]

    def _attributes(self, slot: _Slot) -> list[float]:
        readers = self._attribute_readers[slot.code]
        if not slot.is_available:
            return [0.0] * len(readers)
        return [read(slot.row) if read else 0.0 for read in readers]

    def _context(self, row: PlainRow, available_codes: set[int]) -> tuple[float, ...]:
        values = [column.read(row) if column.needed_by & available_codes else 0.0 for column in self._context_columns]
        return tuple(values)

    def _ids(self, rows: list[PlainRow]) -> dict[str, Any]:
        """Return the ids of the task and its person. A wide row with no id is task 1."""
        if self._has_computed_ids:
            raise UnusualError
        first = rows[0].cells
        ids: dict[str, Any] = {"task": 1}
        for role, columns in self._id_columns.items():
            if columns and all(map(first.has, columns)):
                ids[role] = first.id(columns)
                for other in rows[1:]:
                    if other.cells.id(columns) != ids[role]:
                        raise UnusualError
            elif role == "task" and not self._is_wide:
                raise UnusualError
        return ids


def _meets(row: PlainRow, condition: str | None) -> bool:
    """Say whether a row meets a condition of availability, which must come to 0 or 1."""
    if condition is None:
        return True
    value = parse(condition)(row.scope)
    if value not in (0, 1):
        raise UnusualError
    return value == 1
