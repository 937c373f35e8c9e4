"""What the fronts for wide and long tables share.

A graph cannot raise an error, so it passes on NaN. A fault is a value that is 0 in a sound row and NaN in a bad one,
and the sum of a task's faults is added to its answer.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from ...data.direct import Direct
from ...data.inputs import Input
from ...spec.expressions import parse
from ..manifest import Manifest
from ..symbols import Symbol
from .columns import Columns


class Front:
    model_inputs: dict[str, Symbol]  # The graph's `attributes`, `context`, `available` and `codes`.
    output_shapes: dict[str, list[str | int]]

    def __init__(self, manifest: Manifest, columns: Columns) -> None:
        self._data = manifest.spec.data
        self._inputs = manifest.inputs
        self._columns = columns
        self._xp = columns.xp
        self._scope = Direct(columns, self._data.variables)
        self._faults: list[Symbol] = []

    def answer(self, name: str, output: Symbol) -> Symbol:
        """Lay out one of the model's outputs by the table's rows, with NaN for a task that has a fault."""
        raise NotImplementedError

    def _require(self, value: Symbol) -> None:
        """Make it a fault for this value not to be finite."""
        self._faults.append(value * 0)

    def _fault_by_row(self) -> Symbol:
        return self._in_every_row(reduce(add, self._faults))

    def _in_every_row(self, value: Symbol) -> Symbol:
        """Give the shape [rows] to a value that may be a constant."""
        return self._xp.apply("Expand", value, self._columns.rows())

    def _condition(self, text: str) -> Symbol:
        """Evaluate a condition of availability, with NaN for anything but 0 or 1."""
        value = parse(text)(self._scope)
        return self._xp.where((value == 0) | (value == 1), value, math.nan)

    def _read(self, scope: Direct, column: Input, needed: Symbol) -> Symbol:
        """Read an input where it is needed, and give 0 elsewhere."""
        value = self._xp.where(needed, scope.read(column), 0)
        self._require(value)
        return value

    def _stack(self, values: Sequence[Symbol | int]) -> Symbol:
        """Put values side by side, as [rows, len(values)]."""
        xp = self._xp
        rows = self._columns.rows()
        if not values:
            return xp.apply("Expand", np.zeros((1, 0)), xp.apply("Concat", rows, [0], axis=0))
        columns = [xp.apply("Unsqueeze", xp.apply("Expand", value, rows), [1]) for value in values]
        return xp.apply("Concat", *columns, axis=1)
