"""The front for a wide table, in which each row is a task."""

from collections.abc import Iterable
from functools import reduce
from operator import add

from ...data.inputs import Input
from ..manifest import Manifest
from ..symbols import Symbol
from .base import Front
from .columns import Columns


class WideFront(Front):
    """`probabilities` has a column per alternative, in the order of the file's `alternatives` property."""

    def __init__(self, manifest: Manifest, columns: Columns) -> None:
        super().__init__(manifest, columns)
        xp = self._xp
        inputs = self._inputs
        codes = list(range(len(inputs.alternatives)))

        self._available = self._read_availability()
        attributes = self._read_attributes()
        context = [self._read(self._scope, column, self._needed(column, codes)) for column in inputs.context]

        attributes_shape = xp.apply("Concat", columns.rows(), [len(codes), len(inputs.attributes)], axis=0)
        self.model_inputs = {
            "attributes": xp.apply("Reshape", self._stack(attributes), attributes_shape, allowzero=1),
            "context": self._stack(context),
            "available": self._stack(self._available) > 0,
            "codes": xp.constant([codes]),
        }
        self.output_shapes = {"probabilities": ["rows", len(codes)], "logsums": ["rows"]}
        self._fault = self._fault_by_row()

    def answer(self, name: str, output: Symbol) -> Symbol:
        if name == "probabilities":
            return output + self._xp.apply("Unsqueeze", self._fault, [1])
        return output + self._fault

    def _read_availability(self) -> list[Symbol]:
        """Return 1 or 0 for each alternative. One with no condition is always available."""
        conditions = self._data.availability
        assert isinstance(conditions, dict)
        available = [self._condition(conditions.get(name, "1")) for name in self._inputs.alternatives]
        for value in available:
            self._require(value)
        return available

    def _read_attributes(self) -> list[Symbol | int]:
        """List every attribute of each alternative in turn, with 0 where its utility does not read one."""
        values: list[Symbol | int] = []
        for code, name in enumerate(self._inputs.alternatives):
            scope = self._scope.with_attributes(self._data.attributes_of(name))
            for column in self._inputs.attributes:
                if self._inputs.is_read_by(column, code):
                    values.append(self._read(scope, column, self._needed(column, [code])))
                else:
                    values.append(0)
        return values

    def _needed(self, column: Input, codes: Iterable[int]) -> Symbol:
        """Say in which rows the whole task needs a column, or an available one of these alternatives reads it."""
        by_task = self._xp.asarray(column.is_always_needed, float)
        available_readers = [self._available[code] for code in codes if self._inputs.is_read_by(column, code)]
        return reduce(add, available_readers, by_task) > 0
