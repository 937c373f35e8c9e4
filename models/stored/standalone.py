"""A model's graph behind a front that reads the table's own columns, so that a caller reimplements nothing.

Each input is one column: float64, or text where the model compares it with text. A task with a missing
number, an unknown label, a repeated alternative or an availability other than 0 or 1 gets NaN.
"""

import json
import math
import re
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from ..data.direct import Direct, position_of_number
from ..data.inputs import Input
from ..spec.expressions import parse
from ..spec.labels import column_key, label_key, to_number
from .graphs import extract
from .manifest import Manifest
from .symbols import Symbol, Symbols

_INNER, _FRONT = "model/", "front/"  # keep the graph's own names apart from the columns'
_FED = ("attributes", "context", "available", "codes")


def standalone_graph(manifest: Manifest, graph: bytes) -> bytes:
    outputs = ("probabilities", "logsums") if manifest.capabilities.logsum else ("probabilities",)
    inner = compose.add_prefix_graph(extract(onnx.load_from_string(graph), _FED, outputs).graph, _INNER)
    columns = _Columns()
    layout = (_Wide if manifest.spec.data.layout == "wide" else _Long)(manifest, columns)
    xp, inputs = columns.xp, columns.declare()
    for name in _FED:
        xp.node("Identity", layout.fed[name], output=_INNER + name)
    xp.nodes += inner.node
    for name in outputs:
        xp.node("Identity", layout.answer(name, Symbol(xp, _INNER + name)), output=name)
    described = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, layout.shapes[name]) for name in outputs]
    model = xp.model(inputs, described, inner.initializer)
    helper.set_model_props(model, {"alternatives": json.dumps(manifest.inputs.alternatives)})
    return model.SerializeToString()


class _Columns:
    """The graph's inputs, found as the model reads them."""

    def __init__(self) -> None:
        self.xp = Symbols()
        self._names: dict[str, str] = {}
        self._numbers: set[str] = set()
        self._texts: set[str] = set()
        self._tested: set[str] = set()

    def _name(self, name: str) -> str:
        return self._names.setdefault(column_key(name), name)

    def text(self, name: str) -> Symbol:
        self._texts.add(self._name(name))
        return Symbol(self.xp, self._name(name))

    def number(self, name: str) -> Symbol:
        self._numbers.add(self._name(name))
        return Symbol(self.xp, f"{_FRONT}number/{self._name(name)}")

    def is_empty(self, name: str) -> Symbol:
        """How to tell depends on the column's type, which is known only once everything has read it."""
        self._tested.add(self._name(name))
        return self.xp.where(Symbol(self.xp, f"{_FRONT}empty/{self._name(name)}"), 1, 0)

    def position(self, name: str, codes: dict[str, int]) -> Symbol:
        if codes and not any(math.isnan(to_number(key)) for key in codes):
            return position_of_number(self.xp, self.number(name), codes)
        position = self.xp.where(self.is_empty(name) == 1, math.nan, -1)
        for key, code in codes.items():
            spelling = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", key)
            matches = self.xp.apply("RegexFullMatch", self.text(name), pattern=rf"(?i)\s*{spelling}\s*")
            position = self.xp.where(matches, code, position)
        return position

    def rows(self) -> Any:
        """Their number, as a shape."""
        return self.xp.apply("Shape", next(iter(self._names.values()))) if self._names else [1]

    def declare(self) -> list[onnx.ValueInfoProto]:
        texts, first = self._texts | (self._tested - self._numbers), Symbols()
        for name in sorted(self._numbers):
            first.node("Cast", name, output=f"{_FRONT}number/{name}", to=TensorProto.DOUBLE)
        for name in sorted(self._tested):
            blank = {"pattern": r"(?i)\s*(nan|none)?\s*"} if name in texts else {}
            first.node("RegexFullMatch" if blank else "IsNaN", name, output=f"{_FRONT}empty/{name}", **blank)
        self.xp.nodes[:0] = first.nodes
        kinds = {name: TensorProto.STRING if name in texts else TensorProto.DOUBLE for name in self._names.values()}
        return [helper.make_tensor_value_info(name, kind, ["rows"]) for name, kind in kinds.items()]


class _Layout:
    fed: dict[str, Symbol]
    shapes: dict[str, list[Any]]

    def __init__(self, manifest: Manifest, columns: _Columns) -> None:
        self._data, self._inputs, self._columns, self._xp = manifest.spec.data, manifest.inputs, columns, columns.xp
        self._scope = Direct(columns, self._data.variables)
        self._faults: list[Symbol] = []  # per row, 0 or NaN

    def _condition(self, text: str | None) -> Symbol:
        """1, 0, or NaN for anything else."""
        value = parse(text or "1")(self._scope)
        return self._xp.where((value == 0) | (value == 1), value, math.nan)

    def _read(self, scope: Direct, column: Input, needed: Symbol) -> Symbol:
        value = self._xp.where(needed, scope.read(column), 0)
        self._faults.append(value * 0)
        return value

    def _stack(self, values: list[Any]) -> Symbol:
        """[rows, len(values)]."""
        xp, rows = self._xp, self._columns.rows()
        if not values:
            return xp.apply("Expand", np.zeros((1, 0)), xp.apply("Concat", rows, [0], axis=0))
        return xp.apply(
            "Concat", *(xp.apply("Unsqueeze", xp.apply("Expand", one, rows), [1]) for one in values), axis=1
        )


class _Wide(_Layout):
    """`probabilities` has a column per alternative, in the order of the file's `alternatives` property."""

    def __init__(self, manifest: Manifest, columns: _Columns) -> None:
        super().__init__(manifest, columns)
        xp, data, inputs = self._xp, self._data, self._inputs
        assert isinstance(data.availability, dict)
        available = [self._condition(data.availability.get(name)) for name in inputs.alternatives]
        self._faults += [value * 0 for value in available]

        def needed(column: Input, codes: Any) -> Symbol:
            readers = [available[code] for code in codes if inputs.is_read_by(column, code)]
            return reduce(add, readers, xp.asarray(column.characteristic, float)) > 0

        cells = []
        for code, name in enumerate(inputs.alternatives):
            scope = self._scope.with_attributes(data.attributes_of(name))
            cells += [
                self._read(scope, column, needed(column, [code])) if inputs.is_read_by(column, code) else 0
                for column in inputs.attributes
            ]
        everyone = range(len(available))
        context = [self._read(self._scope, column, needed(column, everyone)) for column in inputs.context]
        shape = xp.apply("Concat", columns.rows(), [len(available), len(inputs.attributes)], axis=0)
        self.fed = {
            "attributes": xp.apply("Reshape", self._stack(cells), shape, allowzero=1),
            "context": self._stack(context),
            "available": self._stack(available) > 0,
            "codes": Symbol(xp, xp.value([list(everyone)])),
        }
        self._fault = xp.apply("Expand", reduce(add, self._faults), columns.rows())
        self.shapes = {"probabilities": ["rows", len(available)], "logsums": ["rows"]}

    def answer(self, name: str, value: Symbol) -> Symbol:
        return value + (self._xp.apply("Unsqueeze", self._fault, [1]) if name == "probabilities" else self._fault)


class _Long(_Layout):
    """The ids are text, and rows may come in any order. Both outputs have a value per row."""

    def __init__(self, manifest: Manifest, columns: _Columns) -> None:
        super().__init__(manifest, columns)
        xp, data, inputs = self._xp, self._data, self._inputs
        self._task, self._cell, row_in = self._grid()
        position = self._positions()
        code = xp.apply("Cast", position, to=TensorProto.INT64)
        available = self._availability()
        self._faults += [
            available * 0,
            position * 0,
            xp.where(position < 0, 0 if inputs.any_alternatives else math.nan, 0),
            self._repeats(code),
        ]

        def needed(column: Input) -> Symbol:
            reads = [inputs.is_read_by(column, code) for code in [*range(len(inputs.alternatives)), -1]]
            return xp.apply("Gather", reads, code) & (available > 0)

        always = Symbol(xp, xp.value(True))
        outside = inputs.codes[label_key(data.outside_option)] if data.outside_option else None
        attributes = [
            self._read(self._scope, column, always if inputs.is_read_by(column, outside) else needed(column))
            for column in inputs.attributes
        ]
        context = self._stack([self._read(self._scope, column, always) for column in inputs.context])

        filled = xp.apply("GreaterOrEqual", row_in, np.int64(0))
        first_row = xp.apply("Slice", row_in, [0], [1], [1])
        row_in = xp.where(filled, row_in, first_row)
        fault = xp.apply("Gather", xp.apply("Expand", reduce(add, self._faults), columns.rows()), row_in)
        self._fault = xp.apply("ReduceSum", fault, [1], keepdims=0)
        codes = xp.apply("Gather", xp.apply("Expand", code, columns.rows()), row_in)
        available = filled & (xp.apply("Gather", xp.apply("Expand", available, columns.rows()), row_in) > 0)
        if outside is not None:  # one more slot, for the tasks that have no row for it
            listed = xp.apply("ReduceSum", xp.where(xp.apply("Equal", codes, np.int64(outside)), 1, 0), [1])
            available = xp.apply("Concat", available, listed == 0, axis=1)
            codes = xp.apply("Pad", codes, [0, 0, 0, 1], np.int64(outside))
            row_in = xp.apply("Concat", row_in, first_row, axis=1)
        self.fed = {
            "attributes": xp.apply("Gather", self._stack(attributes), row_in),
            "context": xp.apply("Gather", context, xp.apply("Squeeze", first_row, [1])),
            "available": available,
            "codes": codes,
        }
        self.shapes = {"probabilities": ["rows"], "logsums": ["rows"]}

    def _unique(self, values: Symbol) -> tuple[Symbol, Symbol]:
        """Each value's number among the distinct ones, and their counts."""
        xp = self._xp
        names = [f"{_FRONT}{len(xp.nodes)}/{part}" for part in ("values", "first", "number", "count")]
        xp.nodes.append(helper.make_node("Unique", [values.name], names))
        return Symbol(xp, names[2]), Symbol(xp, names[3])

    def _grid(self) -> tuple[Symbol, Symbol, Symbol]:
        """Each row's task, its (task, slot) pair, and the row in each cell of the grid, or -1."""
        xp, (first, *others) = self._xp, self._data.person + self._data.task
        task, counts = self._unique(self._columns.text(first))
        rows = self._columns.rows()
        for name in others:
            task, counts = self._unique(task * rows + self._unique(self._columns.text(name))[0])
        row = xp.apply("Range", np.int64(0), xp.apply("Squeeze", rows), np.int64(1))
        rank = self._unique(task * rows + row)[0]
        slot = rank - xp.apply("Gather", xp.apply("CumSum", counts, np.int64(0), exclusive=1), task)
        cell = xp.apply("Concat", *(xp.apply("Unsqueeze", part, [1]) for part in (task, slot)), axis=1)
        shape = xp.apply("Concat", xp.apply("Shape", counts), xp.apply("ReduceMax", counts), axis=0)
        return task, cell, xp.apply("ScatterND", xp.apply("Expand", np.int64(-1), shape), cell, row)

    def _repeats(self, code: Symbol) -> Symbol:
        """NaN in the rows of an alternative that a task has twice, as when task ids restart and tasks merge."""
        xp = self._xp
        label = self._columns.text(str(self._data.alternative)) if self._inputs.any_alternatives else code
        pair, counts = self._unique(self._task * self._columns.rows() + self._unique(label)[0])
        return xp.where(xp.apply("Greater", xp.apply("Gather", counts, pair), np.int64(1)), math.nan, 0)

    def _position_among(self, names: list[str]) -> Symbol:
        codes = {label_key(self._data.alternatives.get(name, name)): code for code, name in enumerate(names)}
        return self._scope.position(str(self._data.alternative), codes)

    def _positions(self) -> Symbol:
        names = self._inputs.alternatives
        return self._position_among(names) if names else self._xp.asarray(-1, float)

    def _availability(self) -> Symbol:
        if isinstance(self._data.availability, str):
            return self._condition(self._data.availability)
        available = self._xp.asarray(1, float)
        for name, text in self._data.availability.items():
            available = self._xp.where(self._position_among([name]) == 0, self._condition(text), available)
        return available

    def answer(self, name: str, value: Symbol) -> Symbol:
        xp = self._xp
        own = (
            xp.apply("GatherND", value, self._cell)
            if name == "probabilities"
            else xp.apply("Gather", value, self._task)
        )
        return own + xp.apply("Gather", self._fault, self._task)
