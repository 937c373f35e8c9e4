"""A stand-in for a GPU: a device with CUDA's rules and the CPU's arithmetic.

It refuses to mix its tensors with the CPU's, and notes each call for which the host would wait for a real device.
Importing it registers the device with torch for good, so tests use it in a process of its own.
"""

import traceback
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("stand_in")

DEVICE = torch.device("stand_in", 0)
WAITS = []  # Each is the line of the project that made the host wait.

aten = torch.ops.aten
_COPIES = {aten._to_copy.default, aten.copy_.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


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

    def tolist(self):
        return self.cpu().tolist()


def _is_there(value):
    return isinstance(value, DeviceTensor)


def _dispatch(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_device = any(map(_is_there, tensors))
    asked_device = kwargs.get("device")
    lands_on_device = reads_device if asked_device is None else asked_device.type == DEVICE.type
    if not (reads_device or lands_on_device):
        return operation(*args, **kwargs)
    if reads_device and _mixes_devices(operation, args, tensors):
        raise RuntimeError(f"{operation} was given tensors on the device and on the CPU.")
    if _makes_the_host_wait(operation, args, kwargs, tensors, lands_on_device):
        WAITS.append(_calling_line())

    cpu_args, cpu_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.numbers, (args, kwargs))
    if asked_device is not None:
        cpu_kwargs["device"] = torch.device("cpu")
    results = operation(*cpu_args, **cpu_kwargs)
    changed = {id(getattr(tensor, "numbers", tensor)): tensor for tensor in tensors if operation._schema.is_mutable}

    def placed(result):
        if id(result) in changed:
            return changed[id(result)]
        return DeviceTensor(result) if lands_on_device and isinstance(result, torch.Tensor) else result

    return tree_map(placed, results)


def _mixes_devices(operation, args, tensors):
    """CUDA allows copies, CPU scalars, and CPU indices into a tensor on the device."""
    if operation in _COPIES:
        return False
    first = args[0]
    if operation._schema.is_mutable and isinstance(first, torch.Tensor) and not _is_there(first):
        return True
    indices = args[1] if operation in _INDEXING and _is_there(first) else []
    allowed = {id(index) for index in indices}
    return any(tensor.dim() and not _is_there(tensor) and id(tensor) not in allowed for tensor in tensors)


def _makes_the_host_wait(operation, args, kwargs, tensors, lands_on_device):
    if operation in _COPIES:
        crosses = not (lands_on_device and all(map(_is_there, tensors)))
        return crosses and not (lands_on_device and kwargs.get("non_blocking"))
    if operation in _INDEXING:  # A mask's count must be read, and CPU indices must be copied.
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not _is_there(index) for index in indices)
    return torch.Tag.data_dependent_output in operation.tags or torch.Tag.dynamic_output_shape in operation.tags


def _calling_line():
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals["__name__"].startswith("tastemix"):
            return f"{frame.f_globals['__name__']}:{line}"
    return "outside the project"


class _Factories(TorchDispatchMode):
    """It sees calls such as `torch.zeros(device=...)`, which have no tensor to dispatch on."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _dispatch(operation, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """It sees the calls that make a tensor from Python's values, which torch does not dispatch."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is torch.Tensor.__setitem__ and _is_there(args[0]) and isinstance(args[2], int | float):
            target, index, number = args
            args = target, index, torch.tensor(number, dtype=target.dtype)
        return function(*args, **kwargs)


@contextmanager
def running():
    """Backward passes stay in this thread, where the modes are."""
    WAITS.clear()
    with torch.autograd.set_multithreading_enabled(False), _Constructors(), _Factories():
        yield
