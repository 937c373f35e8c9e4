"""The front for a long table, in which each row is one alternative of a task.

Shapes: N tasks, J slots, C context columns.
"""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ...data.inputs import Input
from ...spec.labels import label_key
from ..manifest import Manifest
from ..symbols import Symbol
from .base import Front
from .columns import FRONT, Columns


class _Grid(NamedTuple):
    task_of_row: Symbol  # [rows]
    cell_of_row: Symbol  # [rows,2], the task and the slot
    row_in_cell: Symbol  # [N,J], or -1 where a task has fewer rows than there are slots


class _Rows(NamedTuple):
    """What the model reads from each row."""

    code: Symbol  # [rows]
    available: Symbol  # [rows], 1 or 0
    attributes: list[Symbol]  # each [rows]
    context: Symbol  # [rows,C]


class _Distinct(NamedTuple):
    rank: Symbol  # [rows], each value's position among the sorted distinct values
    counts: Symbol  # how often each of those occurs


class LongFront(Front):
    """The ids are text, and rows may come in any order. Both outputs have a value per row."""

    def __init__(self, manifest: Manifest, columns: Columns) -> None:
        super().__init__(manifest, columns)
        outside_option = self._data.outside_option
        self._outside_code = self._inputs.codes[label_key(outside_option)] if outside_option else None
        self._grid = self._lay_out()
        self.model_inputs, self._fault_by_task = self._gather_into_grid(self._read_rows())
        self.output_shapes = {"probabilities": ["rows"], "logsums": ["rows"]}

    def answer(self, name: str, output: Symbol) -> Symbol:
        xp = self._xp
        if name == "probabilities":
            by_row = xp.apply("GatherND", output, self._grid.cell_of_row)
        else:
            by_row = xp.apply("Gather", output, self._grid.task_of_row)
        return by_row + xp.apply("Gather", self._fault_by_task, self._grid.task_of_row)

    def _lay_out(self) -> _Grid:
        """Number the tasks, and give each task's rows its slots in the order in which they come."""
        xp = self._xp
        first_id, *other_ids = self._data.person + self._data.task
        tasks = self._distinct(self._columns.text(first_id))
        rows = self._columns.rows()
        for name in other_ids:  # A rank is less than the number of rows, so each pair of ranks has its own sum.
            tasks = self._distinct(tasks.rank * rows + self._distinct(self._columns.text(name)).rank)
        task = tasks.rank

        row = xp.apply("Range", np.int64(0), xp.apply("Squeeze", rows), np.int64(1))
        place_in_task_order = self._distinct(task * rows + row).rank
        start_of_task = xp.apply("CumSum", tasks.counts, np.int64(0), exclusive=1)  # [N]
        slot = place_in_task_order - xp.apply("Gather", start_of_task, task)
        cell = xp.apply("Concat", xp.apply("Unsqueeze", task, [1]), xp.apply("Unsqueeze", slot, [1]), axis=1)

        shape = xp.apply("Concat", xp.apply("Shape", tasks.counts), xp.apply("ReduceMax", tasks.counts), axis=0)
        empty_grid = xp.apply("Expand", np.int64(-1), shape)
        return _Grid(task_of_row=task, cell_of_row=cell, row_in_cell=xp.apply("ScatterND", empty_grid, cell, row))

    def _read_rows(self) -> _Rows:
        """Read the table row by row, and note its faults."""
        position = self._position_of_alternative()
        code = self._xp.apply("Cast", position, to=TensorProto.INT64)
        available = self._availability()
        self._require(available)
        self._require(position)
        self._faults.append(self._fault_if_unlisted(position))
        self._faults.append(self._fault_if_repeated(code))

        always = self._xp.constant(np.True_)
        attributes = [
            self._read(self._scope, column, self._needed(column, code, available)) for column in self._inputs.attributes
        ]
        context = [self._read(self._scope, column, always) for column in self._inputs.context]
        return _Rows(code, available, attributes, self._stack(context))

    def _gather_into_grid(self, rows: _Rows) -> tuple[dict[str, Symbol], Symbol]:
        """Return the model's inputs, and each task's fault. An empty slot repeats its task's first row, unavailable."""
        xp = self._xp
        is_filled = xp.apply("GreaterOrEqual", self._grid.row_in_cell, np.int64(0))  # [N,J]
        first_row = xp.apply("Slice", self._grid.row_in_cell, [0], [1], [1])  # [N,1]
        row_in_cell = xp.where(is_filled, self._grid.row_in_cell, first_row)

        faults = xp.apply("Gather", self._fault_by_row(), row_in_cell)  # [N,J]
        fault_by_task = xp.apply("ReduceSum", faults, [1], keepdims=0)
        codes = xp.apply("Gather", self._in_every_row(rows.code), row_in_cell)  # [N,J]
        available = is_filled & (xp.apply("Gather", self._in_every_row(rows.available), row_in_cell) > 0)

        if self._outside_code is not None:  # One more slot serves the tasks that have no row for the outside option.
            outside = np.int64(self._outside_code)
            is_outside = xp.where(xp.apply("Equal", codes, outside), 1, 0)
            lacks_outside = xp.apply("ReduceSum", is_outside, [1]) == 0  # [N,1]
            available = xp.apply("Concat", available, lacks_outside, axis=1)
            codes = xp.apply("Pad", codes, [0, 0, 0, 1], outside)
            row_in_cell = xp.apply("Concat", row_in_cell, first_row, axis=1)

        model_inputs = {
            "attributes": xp.apply("Gather", self._stack(rows.attributes), row_in_cell),
            "context": xp.apply("Gather", rows.context, xp.apply("Squeeze", first_row, [1])),
            "available": available,
            "codes": codes,
        }
        return model_inputs, fault_by_task

    def _distinct(self, values: Symbol) -> _Distinct:
        xp = self._xp
        outputs = {part: f"{FRONT}{len(xp.nodes)}/{part}" for part in ("values", "first", "number", "count")}
        xp.nodes.append(helper.make_node("Unique", [values.name], list(outputs.values())))
        return _Distinct(rank=Symbol(xp, outputs["number"]), counts=Symbol(xp, outputs["count"]))

    def _position_of_alternative(self) -> Symbol:
        if not self._inputs.alternatives:
            return self._xp.asarray(-1, float)
        return self._position_among(self._inputs.alternatives)

    def _position_among(self, names: list[str]) -> Symbol:
        """Return the position of each row's alternative among these names, or -1."""
        labels = [self._data.alternatives.get(name, name) for name in names]
        codes = {label_key(label): code for code, label in enumerate(labels)}
        return self._scope.position(str(self._data.alternative), codes)

    def _availability(self) -> Symbol:
        if isinstance(self._data.availability, str):
            return self._condition(self._data.availability)
        available = self._xp.asarray(1, float)
        for name, text in self._data.availability.items():
            applies = self._position_among([name]) == 0
            available = self._xp.where(applies, self._condition(text), available)
        return available

    def _needed(self, column: Input, code: Symbol, available: Symbol) -> Symbol:
        """Say which rows must have an attribute: those whose alternative is available and reads it."""
        if self._inputs.is_read_by(column, self._outside_code):  # An added outside option borrows another's row.
            return self._xp.constant(np.True_)
        all_codes = [*range(len(self._inputs.alternatives)), -1]  # The code -1 gathers the last entry.
        reads = [self._inputs.is_read_by(column, candidate) for candidate in all_codes]
        return self._xp.apply("Gather", reads, code) & (available > 0)

    def _fault_if_unlisted(self, position: Symbol) -> Symbol:
        fault = 0 if self._inputs.any_alternatives else math.nan
        return self._xp.where(position < 0, fault, 0)

    def _fault_if_repeated(self, code: Symbol) -> Symbol:
        """Give NaN in the rows of an alternative that a task has twice, as when task ids restart and tasks merge."""
        xp = self._xp
        alternative = self._columns.text(str(self._data.alternative)) if self._inputs.any_alternatives else code
        pairs = self._distinct(self._grid.task_of_row * self._columns.rows() + self._distinct(alternative).rank)
        occurrences = xp.apply("Gather", pairs.counts, pairs.rank)
        return xp.where(xp.apply("Greater", occurrences, np.int64(1)), math.nan, 0)
