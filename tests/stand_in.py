"""A stand-in for a GPU: a device with CUDA's rules and the CPU's arithmetic.

It refuses to mix its tensors with the CPU's, and notes each call for which the host would wait for a real device.
Importing it registers the device with torch for good, so tests use it in a process of its own.
"""

import traceback
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("stand_in")

DEVICE = torch.device("stand_in", 0)
WAITS = []  # Each is the line of the project that made the host wait.

aten = torch.ops.aten
_COPIES = {aten._to_copy.default, aten.copy_.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
_READING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DeviceTensor(torch.Tensor):
    """It claims to be on the device, and keeps its numbers in a CPU tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, numbers):
        layout = numbers.shape, numbers.stride(), numbers.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=numbers.dtype, device=DEVICE)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _dispatch(operation, args, kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.numbers})"

    def __deepcopy__(self, memo):
        twin = DeviceTensor(self.numbers.clone()).requires_grad_(self.requires_grad)
        vars(twin).update(vars(self) | vars(twin))  # Torch marks parameters and buffers by attributes.
        memo[id(self)] = twin
        return twin

    def __setitem__(self, index, value):
        if isinstance(value, int | float):
            value = torch.tensor(value, dtype=self.dtype)
        super().__setitem__(index, value)

    def tolist(self):
        return self.cpu().tolist()


def _is_there(value):
    return isinstance(value, DeviceTensor)


class _Kind(NamedTuple):
    """What the rules ask about an operation. Torch is slow to answer, so each is asked once."""

    copies: bool
    indexes: bool
    mutates: bool
    reads_values: bool


@cache
def _kind(operation):
    return _Kind(
        copies=operation in _COPIES,
        indexes=operation in _INDEXING,
        mutates=operation._schema.is_mutable,
        reads_values=not _READING_TAGS.isdisjoint(operation.tags),
    )


def _on_the_cpu(values, tensors):
    """Return the values with each device tensor's numbers in its place, and add every tensor to `tensors`.

    A fit makes a great many calls, and this is several times faster than torch's own walk of a tree.
    """
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
            value = getattr(value, "numbers", value)
        elif type(value) in (list, tuple):
            value = _on_the_cpu(value, tensors)
        found.append(value)
    return found


def _placed(result, changed, lands_on_device):
    """`changed` has the tensors that the operation may have changed in place, by the identity of their numbers."""
    if id(result) in changed:
        return changed[id(result)]
    if isinstance(result, torch.Tensor):
        return DeviceTensor(result) if lands_on_device else result
    if isinstance(result, list | tuple):
        return type(result)([_placed(part, changed, lands_on_device) for part in result])
    return result


def _dispatch(operation, args, kwargs):
    tensors = []
    cpu_args = _on_the_cpu(args, tensors)
    cpu_kwargs = dict(zip(kwargs, _on_the_cpu(kwargs.values(), tensors), strict=True)) if kwargs else {}
    places = set(map(_is_there, tensors))
    reads_device = True in places
    reads_cpu = False in places
    asked_device = kwargs.get("device")
    lands_on_device = reads_device if asked_device is None else asked_device.type == DEVICE.type
    if not (reads_device or lands_on_device):
        return operation(*args, **kwargs)
    kind = _kind(operation)
    if reads_device and reads_cpu and _mixes_devices(kind, args, tensors):
        raise RuntimeError(f"{operation} was given tensors on the device and on the CPU.")
    if _makes_the_host_wait(kind, args, kwargs, reads_cpu, lands_on_device):
        WAITS.append(_calling_line())

    if asked_device is not None:
        cpu_kwargs["device"] = torch.device("cpu")
    changed = {id(getattr(tensor, "numbers", tensor)): tensor for tensor in tensors} if kind.mutates else {}
    return _placed(operation(*cpu_args, **cpu_kwargs), changed, lands_on_device)


def _mixes_devices(kind, args, tensors):
    """CUDA allows copies, CPU scalars, and CPU indices into a tensor on the device."""
    if kind.copies:
        return False
    first = args[0]
    if kind.mutates and isinstance(first, torch.Tensor) and not _is_there(first):
        return True
    indices = args[1] if kind.indexes and _is_there(first) else []
    allowed = {id(index) for index in indices}
    return any(tensor.dim() and not _is_there(tensor) and id(tensor) not in allowed for tensor in tensors)


def _makes_the_host_wait(kind, args, kwargs, reads_cpu, lands_on_device):
    if kind.copies:
        crosses = reads_cpu or not lands_on_device
        return crosses and not (lands_on_device and kwargs.get("non_blocking"))
    if kind.indexes:  # A mask's count must be read, and CPU indices must be copied.
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not _is_there(index) for index in indices)
    return kind.reads_values


def _calling_line():
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals["__name__"].startswith("tastemix"):
            return f"{frame.f_globals['__name__']}:{line}"
    return "outside the project"


class _Factories(TorchDispatchMode):
    """It sees calls such as `torch.zeros(device=...)`, which have no tensor to dispatch on."""

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled here, so torch need not import its compiler and turn it off around each call."""
        return False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _dispatch(operation, args, kwargs or {})


def _constructor(name):
    """Torch does not dispatch the calls that make a tensor from Python's values, so they are replaced."""
    original = getattr(torch, name)

    def construct(*args, **kwargs):
        if kwargs.get("device") == DEVICE:
            return original(*args, **kwargs | {"device": None}).to(DEVICE)
        return original(*args, **kwargs)

    return patch.object(torch, name, construct)


@contextmanager
def running():
    """Backward passes stay in this thread, where the modes are."""
    WAITS.clear()
    with (
        torch.autograd.set_multithreading_enabled(False),
        _constructor("tensor"),
        _constructor("as_tensor"),
        _Factories(),
    ):
        yield
