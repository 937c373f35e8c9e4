"""Arrays that are values in an ONNX graph: calculating with them adds its nodes. All numbers are float64."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .graphs import Builder

_FUNCTIONS = {
    "abs": "Abs", "exp": "Exp", "isnan": "IsNaN", "log": "Log", "maximum": "Max", "minimum": "Min", "sqrt": "Sqrt",
    "where": "Where",
}  # fmt: skip


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *others: self.xp.apply(name, self, *others)


class Symbol:
    def __init__(self, xp: "Symbols", name: str) -> None:
        self.xp, self.name = xp, name

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_operator, ("Add", "Sub", "Mul", "Div", "Pow"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"))
    __eq__, __and__, __or__, __invert__, __neg__ = map(_operator, ("Equal", "And", "Or", "Not", "Neg"))

    def __ne__(self, other: object) -> Any:
        return ~(self == other)


class Symbols(Builder):
    """The array namespace that expressions expect."""

    float64 = float

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return partial(self.apply, _FUNCTIONS[name])

    def value(self, operand: Any) -> str:
        if isinstance(operand, Symbol):
            return operand.name
        return super().value(float(operand) if type(operand) is int else operand)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Symbol:
        return Symbol(self, self.node(operator, *operands, **attributes))

    def asarray(self, value: float, dtype: type) -> Symbol:
        return Symbol(self, self.value(dtype(value)))
