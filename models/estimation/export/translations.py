"""The ONNX nodes for each torch call that a family or a link may make.

A translation's signature is its contract. A call with any other argument, or one of another type, is refused, so a
tensor is accepted only where the annotation says `Tensor`.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ...stored.graphs import Builder
from .refusals import UntranslatableError, check_arguments, is_a, require

_OF_NUMBERS = {"abs": "Abs", "neg": "Neg", "sign": "Sign"}
_OF_FLOATS = {"exp": "Exp", "floor": "Floor", "isnan": "IsNaN", "log": "Log", "sin": "Sin", "sqrt": "Sqrt"}
_OF_TWO_NUMBERS = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "matmul": "MatMul", "maximum": "Max", "minimum": "Min",
    "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less",
}  # fmt: skip
_OF_TWO_FLOATS = {"div": "Div", "pow": "Pow"}  # Torch and ONNX mean different things by these on integers.
_OF_TWO_BOOLEANS = {"and": "And", "or": "Or"}
_BINARY = _OF_TWO_NUMBERS | _OF_TWO_FLOATS | _OF_TWO_BOOLEANS
_REFLECTED = {f"r{name}": name for name in _BINARY}  # Python calls `rsub(x, 1)` for `1 - x`.
_TO_THE_END = 2**62  # A slice that stops here runs to the end of its axis.

Operand = Tensor | float


def element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


class Translator(Builder):
    """A tensor is traced if it stands for a value in the graph. Any other becomes a constant."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, str] = {}  # The keys are the ids of traced tensors.
        self._traced: list[Tensor] = []  # Each is kept alive, so that its id stays its own.
        self._traced_memory: set[torch.UntypedStorage] = set()

    def bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = name
        self._traced.append(tensor)
        self._traced_memory.add(tensor.untyped_storage())

    def is_traced(self, operand: Any) -> bool:
        return id(operand) in self._names

    def refuse_alias(self, operand: Any) -> None:
        """A view of a traced tensor that the trace did not see being made would pass for a constant."""
        if isinstance(operand, Tensor) and not self.is_traced(operand):
            is_alias = operand.untyped_storage() in self._traced_memory
            require(not is_alias, "A tensor shares its memory with a traced one, but is not traced itself.")

    def value(self, operand: Any, dtype: torch.dtype | None = None) -> str:
        """Return the name of a traced tensor, or of a constant that holds the operand."""
        if isinstance(operand, str):
            return operand
        if not self.is_traced(operand):
            self.refuse_alias(operand)
            return super().value(torch.as_tensor(operand, dtype=dtype).detach().numpy())
        name = self._names[id(operand)]
        if dtype is None or dtype == operand.dtype:
            return name
        return self.node("Cast", name, to=element_type(dtype))

    def translate(self, call: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
        """Add the nodes for one call, and return the names of its results."""
        if call in _OF_NUMBERS or call in _OF_FLOATS:
            translation = self._unary
            args = [call, *args]
        elif call in _BINARY:
            translation = self._binary
            args = [call, *args]
        elif call in _REFLECTED:
            translation = self._binary
            args = [_REFLECTED[call], *reversed(args)]
        elif hasattr(self, f"_torch_{call}"):
            translation = getattr(self, f"_torch_{call}")
        else:
            raise UntranslatableError(f"Use another call, or add this one to {__name__}.")
        check_arguments(translation, args, kwargs)
        names = translation(*args, **kwargs)
        return [names] if isinstance(names, str) else names

    def _unary(self, call: str, x: Tensor, /) -> str:
        if call in _OF_FLOATS:
            _require_floats(x.dtype)
            return self.node(_OF_FLOATS[call], x)
        return self.node(_OF_NUMBERS[call], x)

    def _binary(self, call: str, first: Operand, second: Operand, /) -> str:
        dtype = torch.result_type(first, second)
        if call in _OF_TWO_FLOATS:
            _require_floats(dtype)
        elif call in _OF_TWO_BOOLEANS:
            require(dtype == torch.bool, "It takes only booleans.")
        else:
            require(dtype != torch.bool, "Convert booleans to numbers first.")
        return self.node(_BINARY[call], *self._promoted(first, second))

    def _promoted(self, first: Operand, second: Operand) -> tuple[str, str]:
        """ONNX needs operands of one type, so give both the one that torch calculates in."""
        dtype = torch.result_type(first, second)
        return self.value(first, dtype), self.value(second, dtype)

    def _torch_eq(self, first: Operand, second: Operand, /) -> str:
        return self.node("Equal", *self._promoted(first, second))

    def _torch_ne(self, first: Operand, second: Operand, /) -> str:
        return self.node("Not", self._torch_eq(first, second))

    def _torch_invert(self, x: Tensor, /) -> str:
        require(x.dtype == torch.bool, "It takes only booleans.")
        return self.node("Not", x)

    def _torch_where(self, condition: Tensor, first: Operand, second: Operand, /) -> str:
        require(condition.dtype == torch.bool, "The condition must be boolean.")
        require(torch.result_type(first, second) != torch.bool, "Choose between booleans with & and |.")
        return self.node("Where", condition, *self._promoted(first, second))

    def _torch_clamp(self, x: Tensor, /, min: Operand) -> str:
        return self._binary("maximum", x, min)

    def _torch_to(self, x: Tensor, /, dtype: torch.dtype) -> str:
        return self.value(x, dtype)

    def _torch_asarray(self, x: Tensor, /, dtype: torch.dtype) -> str:
        return self.value(x, dtype)

    def _torch_detach(self, x: Tensor, /) -> str:
        return self.value(x)

    def _torch_relu(self, x: Tensor, /, inplace: bool = False) -> str:
        """`torch.nn.functional` always passes `inplace`. The tracer has refused the call if that is true."""
        _require_floats(x.dtype)
        return self.node("Relu", x)

    def _torch_silu(self, x: Tensor, /, inplace: bool = False) -> str:
        """Compute x / (1 + exp(-x))."""
        decay = self.node("Exp", self.node("Neg", x))
        return self.node("Div", x, self.node("Add", decay, self.value(1, x.dtype)))

    def _torch_softplus(self, x: Tensor, /) -> str:
        """Compute max(x, 0) + log(1 + exp(-|x|)), which cannot overflow."""
        decay = self.node("Exp", self.node("Neg", self.node("Abs", x)))
        return self.node("Add", self.node("Relu", x), self.node("Log", self.node("Add", decay, self.value(1, x.dtype))))

    def _torch_linear(self, x: Tensor, /, weight: Tensor, bias: Tensor | None = None) -> str:
        product = self.node("MatMul", x, self.node("Transpose", weight))
        return product if bias is None else self.node("Add", product, bias)

    def _torch_amax(self, x: Tensor, /, dim: int, keepdim: bool = False) -> str:
        return self.node("ReduceMax", x, [_axis(x, dim)], keepdims=int(keepdim))

    def _torch_sum(self, x: Tensor, /, dim: int, keepdim: bool = False) -> str:
        return self.node("ReduceSum", self._summand(x), [_axis(x, dim)], keepdims=int(keepdim))

    def _torch_cumsum(self, x: Tensor, /, dim: int) -> str:
        return self.node("CumSum", self._summand(x), _axis(x, dim))

    def _summand(self, x: Tensor) -> str:
        """Torch adds up booleans and all integers as int64."""
        return self.value(x, x.dtype if x.is_floating_point() else torch.int64)

    def _torch_log_softmax(self, x: Tensor, /, dim: int) -> str:
        return self.node("LogSoftmax", x, axis=_axis(x, dim))

    def _torch_cat(self, tensors: Sequence[Tensor], dim: int = 0) -> str:
        require(len({tensor.dim() for tensor in tensors}) == 1, "The tensors must have the same number of axes.")
        return self.node("Concat", *self._all_promoted(tensors), axis=dim)

    def _torch_stack(self, tensors: Sequence[Tensor], dim: int = 0) -> str:
        layers = [self.node("Unsqueeze", name, [dim]) for name in self._all_promoted(tensors)]
        return self.node("Concat", *layers, axis=dim)

    def _all_promoted(self, tensors: Sequence[Tensor]) -> list[str]:
        dtype = reduce(torch.promote_types, [tensor.dtype for tensor in tensors])
        return [self.value(tensor, dtype) for tensor in tensors]

    def _torch_split(self, x: Tensor, sizes: int | Sequence[int], /, dim: int = 0) -> list[str]:
        names = []
        start = 0
        for part in x.split(sizes, dim):
            stop = start + part.shape[dim]
            names.append(self.node("Slice", x, [start], [stop], [dim]))
            start = stop
        return names

    def _torch_gather(self, x: Tensor, /, dim: int, index: Tensor) -> str:
        return self.node("GatherElements", x, index, axis=_axis(x, dim))

    def _torch_scatter_add(self, x: Tensor, /, dim: int, index: Tensor, src: Tensor) -> str:
        return self._scatter(x, dim, index, src, reduction="add")

    def _torch_scatter_reduce(self, x: Tensor, /, dim: int, index: Tensor, src: Tensor, reduce: str) -> str:
        require(reduce == "amax", "It takes only the maximum.")
        return self._scatter(x, dim, index, src, reduction="max")

    def _scatter(self, x: Tensor, dim: int, index: Tensor, src: Tensor, reduction: str) -> str:
        require(index.shape == src.shape, "The index must have the shape of the values.")
        return self.node("ScatterElements", x, index, src, axis=_axis(x, dim), reduction=reduction)

    def _torch_getitem(self, x: Tensor, index: Any, /) -> str:
        """Index one axis: by a slice, by a position, or by a list or a tensor of positions."""
        one_axis = "Index one axis at a time, and add axes with unsqueeze."
        parts = index if isinstance(index, tuple) else (index,)
        require(len(parts) > 0, one_axis)
        *earlier, last = parts
        require(all(map(_is_whole_axis, earlier)) and last is not None and last is not Ellipsis, one_axis)
        axis = len(earlier)

        if isinstance(last, slice):
            require(last.step is None, "A slice may have no step.")
            has_fixed_ends = is_a(last.start, int | None) and is_a(last.stop, int | None)
            require(has_fixed_ends, "The ends of a slice must be Python integers.")
            start = 0 if last.start is None else last.start
            stop = _TO_THE_END if last.stop is None else last.stop
            return self.node("Slice", x, [start], [stop], [axis])

        require(is_a(last, Tensor | int | Sequence[int]), "Put the positions in one tensor.")
        positions = torch.as_tensor(last)
        require(positions.dtype in (torch.int32, torch.int64), "Index by positions. For a mask, use torch.where.")
        return self.node("Gather", x, positions, axis=axis)

    def _torch_unsqueeze(self, x: Tensor, /, dim: int) -> str:
        return self.node("Unsqueeze", x, [dim])

    def _torch_squeeze(self, x: Tensor, /, dim: int) -> str:
        axis = _axis(x, dim)
        require(x.shape[axis] == 1, "The axis must have size 1.")
        return self.node("Squeeze", x, [axis])

    def _torch_transpose(self, x: Tensor, /, dim0: int, dim1: int) -> str:
        order = list(range(x.dim()))
        order[_axis(x, dim0)] = _axis(x, dim1)
        order[_axis(x, dim1)] = _axis(x, dim0)
        return self.node("Transpose", x, perm=order)

    def _torch_reshape(self, x: Tensor, /, *sizes: int) -> str:
        _require_elements(x)
        return self.node("Reshape", x, torch.tensor(sizes, dtype=torch.int64))

    def _torch_reshape_as(self, x: Tensor, other: Tensor, /) -> str:
        return self.node("Reshape", x, self.node("Shape", other), allowzero=1)

    def _torch_expand_as(self, x: Tensor, other: Tensor, /) -> str:
        return self.node("Expand", x, self.node("Shape", other))

    def _torch_flatten(self, x: Tensor, /, start_dim: int = 0, end_dim: int = -1) -> str:
        return self._replace_axes(x, _axis(x, start_dim), _axis(x, end_dim), [-1])

    def _torch_unflatten(self, x: Tensor, /, dim: int, sizes: Sequence[int]) -> str:
        return self._replace_axes(x, _axis(x, dim), _axis(x, dim), sizes)

    def _replace_axes(self, x: Tensor, first: int, last: int, sizes: Sequence[int]) -> str:
        """Reshape the axes from `first` to `last`. The sizes of the others are read when the graph runs."""
        _require_elements(x)
        before = self.node("Shape", x, end=first)
        after = self.node("Shape", x, start=last + 1)
        return self.node("Reshape", x, self.node("Concat", before, list(sizes), after, axis=0))

    def _torch_zeros_like(self, x: Tensor, /) -> str:
        zero = numpy_helper.from_array(x.new_zeros(1).numpy())
        return self.node("ConstantOfShape", self.node("Shape", x), value=zero)


def _require_floats(dtype: torch.dtype) -> None:
    require(dtype.is_floating_point, "Convert to floating point first.")


def _require_elements(x: Tensor) -> None:
    """To ONNX's Reshape, a size of 0 means that the axis keeps its size."""
    require(x.numel() > 0, "The tensor may not be empty.")


def _axis(x: Tensor, dim: int) -> int:
    """Count an axis from the front."""
    require(x.dim() > 0, "The tensor must have an axis.")
    return int(dim) % x.dim()


def _is_whole_axis(index: Any) -> bool:
    return isinstance(index, slice) and all(part is None for part in (index.start, index.stop, index.step))
