"""Fits on the stand-in device. Tests call these in a process of their own."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from tastemix.models import fit
from tastemix.models.estimation import fit as fitting
from tastemix.models.estimation.parametric import grid
from tastemix.models.kernel import compiled, gpu, panel
from tastemix.models.kernel.interface import Results

from . import stand_in


def _in_place_of_triton(gaps, factors, log_weights, results):
    """Triton cannot read the stand-in's tensors, so the compiled kernel works on the numbers inside them."""

    def numbers(*tensors):
        return [None if tensor is None else tensor.numbers for tensor in tensors]

    compiled.evaluate(*numbers(gaps, factors, log_weights), Results(*numbers(*results)))


@contextmanager
def _in_place_of_cuda(kernel=_in_place_of_triton):
    with ExitStack() as stack:
        for sizes in (grid._DENSE_ELEMENTS, panel._CHUNK_ELEMENTS):
            stack.enter_context(patch.dict(sizes, {stand_in.DEVICE.type: sizes["cuda"]}))
        stack.enter_context(patch.object(fitting, "_device", lambda training: stand_in.DEVICE))
        stack.enter_context(patch.object(gpu, "_fused", _in_place_of_triton))
        stack.enter_context(patch.object(gpu, "find_gpu", lambda: gpu.Gpu(True, "", kernel)))
        stack.enter_context(stand_in.running())
        yield


def fit_on_device(table, written, has_kernel=True):
    """Return the model's files, and how often each line made the host wait."""
    with _in_place_of_cuda(_in_place_of_triton if has_kernel else None):
        return fit(table, written, warn=False).files(), Counter(stand_in.WAITS)


def try_device():
    with _in_place_of_cuda():
        return gpu.try_device(stand_in.DEVICE).kernel is not None


def add_across_devices():
    with stand_in.running():
        torch.ones(2, device=stand_in.DEVICE) + torch.ones(2)
