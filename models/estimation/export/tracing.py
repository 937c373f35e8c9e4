"""Write the torch calls that a function makes as an ONNX graph.

torch.onnx.export takes about as long as a whole fit, rounds Python scalars through float32, and embeds local
paths. Families use few operations, so each is translated as it runs, and any other call on a traced tensor is refused.

A tensor that depends on no graph input becomes a constant. A size read from `.shape` or `len` becomes one too, and
that cannot be detected, so read only sizes that never change.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from .refusals import UntranslatableError, require
from .translations import Translator

# These read a tensor's shape or type, and none of its values.
_READS_NO_VALUES = {
    "shape", "size", "len", "numel", "dim", "ndim", "dtype", "device", "is_floating_point", "requires_grad",
    "new_zeros", "new_ones",
}  # fmt: skip
# These return the tensor itself where there is nothing to do, whatever its shape.
_MAY_DO_NOTHING = {"to", "type_as", "double", "long", "cpu", "contiguous", "as_tensor", "asarray", "dropout"}


class Tracer(Translator, TorchFunctionMode):
    """Bind each input's tensor to its name, and then run the function inside `with tracer`."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        call = _name_of(func)
        try:
            self._record(call, args, kwargs, result)
        except UntranslatableError as error:
            raise UntranslatableError(f"torch's {call} has no ONNX translation here. {error}") from None
        return result

    def _record(self, call: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        if call in _READS_NO_VALUES:
            args = args[1:]  # A traced tensor among the other arguments would give a size or an axis.
        operands = list(_tensors_in([*args, *kwargs.values()]))
        for operand in operands:
            self.refuse_alias(operand)
        if not any(map(self.is_traced, operands)):
            return

        is_in_place = call.endswith("_") or call == "setitem" or "out" in kwargs or kwargs.get("inplace", False)
        require(not is_in_place, "A graph's values never change, so make a new tensor in place of writing to one.")
        if call in _MAY_DO_NOTHING and args and result is args[0]:
            return
        results = list(_tensors_in(result))
        require(len(results) > 0, "A traced value may not leave torch, where it would become a constant.")
        for tensor, name in zip(results, self.translate(call, args, kwargs), strict=True):
            self.bind(tensor, name)


def _name_of(func: Any) -> str:
    """Name a function, a method or a property without its double underscores."""
    if func is Tensor.where:  # The method takes its arguments in another order than `torch.where`.
        return "Tensor.where"
    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    return name.removeprefix("__").removesuffix("__")


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, slice):
        yield from _tensors_in([value.start, value.stop, value.step])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
