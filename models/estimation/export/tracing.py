"""Write the torch calls that a function makes as an ONNX graph.

torch.onnx.export takes about as long as a whole fit, rounds Python scalars through float32, and embeds local
paths. Families use few operations, so each is translated here as it runs. A tensor that depends on no graph
input becomes a constant. A size read from `.shape` becomes one too, so read only sizes that never change.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ...stored.graphs import Builder

_UNARY = {
    "abs": "Abs", "exp": "Exp", "invert": "Not", "isnan": "IsNaN", "log": "Log", "neg": "Neg", "relu": "Relu",
    "floor": "Floor", "sign": "Sign", "sqrt": "Sqrt",
}  # fmt: skip
_BINARY = {
    "add": "Add", "and": "And", "div": "Div", "eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater",
    "le": "LessOrEqual", "lt": "Less", "matmul": "MatMul", "maximum": "Max", "minimum": "Min", "mul": "Mul",
    "or": "Or", "pow": "Pow", "sub": "Sub",
}  # fmt: skip
_REDUCTIONS = {"amax": "ReduceMax", "sum": "ReduceSum"}
_LAST = 2**62


def element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


class Tracer(Builder, TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, tuple[Tensor, str]] = {}  # holds each tensor, so that its id stays its own

    def bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = tensor, name

    def value(self, operand: Any, dtype: torch.dtype | None = None) -> str:
        """The name of a traced tensor, or of a constant that holds the operand."""
        if isinstance(operand, str):
            return operand
        if id(operand) in self._names:
            name = self._names[id(operand)][1]
            return name if dtype in (None, operand.dtype) else self.node("Cast", name, to=element_type(dtype))
        return super().value(torch.as_tensor(operand, dtype=dtype).detach().numpy())

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        operands = [part for arg in args for part in (arg if isinstance(arg, list | tuple) else [arg])]
        tensors = [part for part in (result if isinstance(result, tuple) else [result]) if isinstance(part, Tensor)]
        name = func.__name__.strip("_")
        traced = any(id(operand) in self._names for operand in operands)
        if traced and tensors and name != "new_zeros" and not any(result is operand for operand in operands):
            names = self._translate(name, *args, **(kwargs or {}))
            for tensor, value in zip(tensors, [names] if isinstance(names, str) else names, strict=True):
                self.bind(tensor, value)
        return result

    def _translate(self, name: str, *args: Any, **kwargs: Any) -> str | list[str]:
        if name in _UNARY:
            return self.node(_UNARY[name], args[0])
        if name in _BINARY:
            return self._binary(_BINARY[name], *args)
        if name.removeprefix("r") in _BINARY:
            return self._binary(_BINARY[name[1:]], *reversed(args))
        if name in _REDUCTIONS:
            return self._reduce(_REDUCTIONS[name], *args, **kwargs)
        if translate := getattr(self, f"_torch_{name}", None):
            return translate(*args, **kwargs)
        raise NotImplementedError(f"torch's {name} has no ONNX translation. Add one to {__name__}.")

    def _alike(self, first: Any, second: Any) -> tuple[str, str]:
        dtype = torch.result_type(first, second)
        return self.value(first, dtype), self.value(second, dtype)

    def _binary(self, operator: str, first: Any, second: Any) -> str:
        return self.node(operator, *self._alike(first, second))

    def _reduce(self, operator: str, x: Any, dim: int, keepdim: bool = False) -> str:
        return self.node(operator, x, [dim], keepdims=int(keepdim))

    def _slice(self, x: Any, dim: int, start: int, stop: int) -> str:
        return self.node("Slice", x, [start], [stop], [dim])

    def _reshape_between(self, x: Tensor, first: int, last: int, sizes: Sequence[int]) -> str:
        before, after = self.node("Shape", x, end=first), self.node("Shape", x, start=last + 1)
        return self.node("Reshape", x, self.node("Concat", before, list(sizes), after, axis=0))

    def _torch_ne(self, first: Any, second: Any) -> str:
        return self.node("Not", self._binary("Equal", first, second))

    def _torch_where(self, condition: Tensor, first: Any, second: Any) -> str:
        return self.node("Where", condition, *self._alike(first, second))

    def _torch_clamp(self, x: Tensor, min: float) -> str:
        return self._binary("Max", x, min)

    def _torch_silu(self, x: Tensor, inplace: bool) -> str:
        return self.node("Div", x, self.node("Add", self.node("Exp", self.node("Neg", x)), self.value(1, x.dtype)))

    def _torch_softplus(self, x: Tensor) -> str:
        small = self.node("Exp", self.node("Neg", self.node("Abs", x)))
        return self.node("Add", self.node("Relu", x), self.node("Log", self.node("Add", small, self.value(1, x.dtype))))

    def _torch_to(self, x: Tensor, dtype: torch.dtype) -> str:
        return self.value(x, dtype)

    def _torch_linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> str:
        product = self.node("MatMul", x, self.node("Transpose", weight))
        return product if bias is None else self.node("Add", product, bias)

    def _torch_log_softmax(self, x: Tensor, dim: int) -> str:
        return self.node("LogSoftmax", x, axis=dim)

    def _torch_cumsum(self, x: Tensor, dim: int) -> str:
        return self.node("CumSum", x, dim)

    def _torch_gather(self, x: Tensor, dim: int, index: Tensor) -> str:
        return self.node("GatherElements", x, index, axis=dim)

    def _torch_cat(self, tensors: Sequence[Tensor], dim: int) -> str:
        return self.node("Concat", *tensors, axis=dim)

    def _torch_stack(self, tensors: Sequence[Tensor], dim: int) -> str:
        return self.node("Concat", *(self._torch_unsqueeze(tensor, dim) for tensor in tensors), axis=dim)

    def _torch_split(self, x: Tensor, sizes: int | list[int], dim: int) -> list[str]:
        edges = np.cumsum([0, *(part.shape[dim] for part in x.split(sizes, dim))]).tolist()
        return [self._slice(x, dim, edges[part], edges[part + 1]) for part in range(len(edges) - 1)]

    def _torch_unsqueeze(self, x: Tensor, dim: int) -> str:
        return self.node("Unsqueeze", x, [dim])

    def _torch_squeeze(self, x: Tensor, dim: int) -> str:
        return self.node("Squeeze", x, [dim])

    def _torch_transpose(self, x: Tensor, first: int, second: int) -> str:
        order = list(range(x.dim()))
        order[first], order[second] = order[second], order[first]
        return self.node("Transpose", x, perm=order)

    def _torch_reshape(self, x: Any, *sizes: int) -> str:
        return self.node("Reshape", x, torch.tensor(sizes, dtype=torch.int64))

    def _torch_flatten(self, x: Tensor, first: int, last: int) -> str:
        return self._reshape_between(x, first, last, [-1])

    def _torch_unflatten(self, x: Tensor, dim: int, sizes: Sequence[int]) -> str:
        return self._reshape_between(x, dim, dim, sizes)

    def _torch_zeros_like(self, x: Tensor) -> str:
        zero = numpy_helper.from_array(x.new_zeros(1).numpy())
        return self.node("ConstantOfShape", self.node("Shape", x), value=zero)

    def _torch_getitem(self, x: Tensor, index: Any) -> str:
        """Indexing of one axis, by a number, a slice or a tensor of positions."""
        *skipped, last = index if isinstance(index, tuple) else (index,)
        if any(part != slice(None) for part in skipped) or last is None or last is Ellipsis:
            raise NotImplementedError("Index one axis at a time, and add axes with unsqueeze.")
        if isinstance(last, slice):
            return self._slice(x, len(skipped), last.start or 0, _LAST if last.stop is None else last.stop)
        return self.node("Gather", x, last, axis=len(skipped))
