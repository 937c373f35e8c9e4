"""Arrays that are values in an ONNX graph: calculating with them adds its nodes. All numbers are float64."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .graphs import Builder

_OPERATOR_OF_FUNCTION = {
    "abs": "Abs",
    "exp": "Exp",
    "isnan": "IsNaN",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "sqrt": "Sqrt",
    "where": "Where",
}


def _applying(operator: str) -> Callable[..., Any]:
    """Make a method that applies an ONNX operator to a symbol and any other operands."""

    def method(self: Symbol, *others: Any) -> Symbol:
        return self.xp.apply(operator, self, *others)

    return method


class Symbol:
    """A named value in the graph that `xp` is building."""

    def __init__(self, xp: Symbols, name: str) -> None:
        self.xp = xp
        self.name = name

    __add__ = _applying("Add")
    __sub__ = _applying("Sub")
    __mul__ = _applying("Mul")
    __truediv__ = _applying("Div")
    __pow__ = _applying("Pow")
    __neg__ = _applying("Neg")

    __and__ = _applying("And")
    __or__ = _applying("Or")
    __invert__ = _applying("Not")

    __lt__ = _applying("Less")
    __le__ = _applying("LessOrEqual")
    __gt__ = _applying("Greater")
    __ge__ = _applying("GreaterOrEqual")
    __eq__ = _applying("Equal")

    def __ne__(self, other: object) -> Any:
        return ~(self == other)


class Symbols(Builder):
    """The array namespace that expressions expect."""

    float64 = float

    def __getattr__(self, function: str) -> Callable[..., Symbol]:
        if function not in _OPERATOR_OF_FUNCTION:
            raise AttributeError(function)
        return partial(self.apply, _OPERATOR_OF_FUNCTION[function])

    def value(self, operand: Any) -> str:
        """Name an operand. A Python int becomes a float64, so write an index as `np.int64` or in a list."""
        if isinstance(operand, Symbol):
            return operand.name
        if type(operand) is int:
            operand = float(operand)
        return super().value(operand)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Symbol:
        return Symbol(self, self.node(operator, *operands, **attributes))

    def constant(self, value: Any) -> Symbol:
        return Symbol(self, self.value(value))

    def asarray(self, value: float, dtype: type) -> Symbol:
        return self.constant(dtype(value))
