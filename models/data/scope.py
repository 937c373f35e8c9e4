"""The values of names in a model's expressions, on NumPy arrays or on torch's."""

from typing import Any, Protocol

from ..spec.conditions import Array, flag, scalar
from ..spec.expressions import parse
from ..spec.labels import label_key
from .inputs import IMPOSSIBLE_CODE, Input, Inputs


class Vocabulary(Protocol):
    """What the names stand for."""

    inputs: Inputs
    definitions: dict[str, str]  # Of the variables.
    values: dict[str, float]  # Of the declared parameters.


class ArrayScope:
    """The model's input arrays serve as a scope for expressions. A nudge reaches arithmetic, never comparisons."""

    def __init__(
        self,
        xp: Any,
        design: Vocabulary,
        attributes: Array,  # [N,J,A]
        context: Array,  # [N,C]
        nudge: Array = None,  # [N,J,A + variables]
        parameters: dict[str, Array] | None = None,  # Each is [N,1] or [1,1]. Left out, they are the design's.
    ) -> None:
        self.xp = xp
        self._design = design
        self._attributes = attributes
        self._context = context
        self._nudge = nudge
        self._parameters = parameters or {name: scalar(xp, value) for name, value in design.values.items()}
        self._cells: Array = None
        self._cache: dict[tuple[str, bool], Array] = {}

    def within(self, cells: Array) -> ArrayScope:
        """Return a scope whose parameters reach only these cells [N,J], so that no other's NaN reaches a gradient."""
        scope = ArrayScope(self.xp, self._design, self._attributes, self._context, self._nudge, self._parameters)
        scope._cells = cells
        return scope

    def of_tasks(self) -> ArrayScope:
        """Return a scope that has no attributes, so that every name has one value in each task."""
        return ArrayScope(self.xp, self._design, None, self._context, parameters=self._parameters)

    def zero_by_task(self) -> Array:
        return self.xp.zeros_like(self._attributes[:, :1].sum(2))

    def number(self, name: str, smooth: bool) -> Array:
        if (name, smooth) in self._cache:
            return self._cache[name, smooth]
        design = self._design
        if name in self._parameters:
            value = self._parameters[name]
            if self._cells is not None:
                value = self.xp.where(self._cells, value, 1.0)
        elif name in design.definitions:
            value = parse(design.definitions[name], smooth)(self)
        else:
            _, value = self._find(name, is_category=False)
        if smooth and self._nudge is not None and name in design.inputs.nudges:
            value = value + self._nudge[:, :, design.inputs.nudges[name]]
        self._cache[name, smooth] = value
        return value

    def is_label(self, name: str, label: str) -> Array:
        column, codes = self._find(name, is_category=True)
        label_code = column.codes.get(label_key(label), IMPOSSIBLE_CODE)
        return flag(self.xp, codes == label_code, codes)

    def is_empty(self, name: str) -> Array:
        raise AssertionError("The spec keeps empty() out of utilities.")

    def _find(self, name: str, *, is_category: bool) -> tuple[Input, Array]:
        """Return an input and its values, [N,J] or [N,1]. One name can be both a number and a category."""

        def matches(column: Input) -> bool:
            has_levels = column.levels is not None
            return column.name == name and has_levels == is_category

        inputs = self._design.inputs
        for position, column in enumerate(inputs.attributes):
            if matches(column) and self._attributes is not None:
                return column, self._attributes[:, :, position]
        for position, column in enumerate(inputs.context):
            if matches(column):
                return column, self._context[:, position].reshape(-1, 1)
        raise KeyError(name)
