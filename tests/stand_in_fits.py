"""Fits on the stand-in device. Tests call these in a process of their own."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from tastemix.models import fit
from tastemix.models.estimation import fit as fitting
from tastemix.models.estimation.parametric import grid
from tastemix.models.kernel import blocked, gpu, panel

from . import stand_in


@contextmanager
def _in_place_of_cuda():
    with ExitStack() as stack:
        for sizes in (blocked._BLOCK_ELEMENTS, grid._DENSE_ELEMENTS, panel._CHUNK_ELEMENTS):
            stack.enter_context(patch.dict(sizes, {stand_in.DEVICE.type: sizes["cuda"]}))
        stack.enter_context(patch.object(fitting, "_device", lambda training: stand_in.DEVICE))
        stack.enter_context(patch.object(gpu, "_fused", blocked.evaluate))  # Triton cannot read its tensors.
        stack.enter_context(stand_in.running())
        yield


def fit_on_device(table, written):
    """Return the model's files, and how often each line made the host wait."""
    with _in_place_of_cuda():
        return fit(table, written, warn=False).files(), Counter(stand_in.WAITS)


def try_device():
    with _in_place_of_cuda():
        return gpu.try_device(stand_in.DEVICE).usable


def add_across_devices():
    with stand_in.running():
        torch.ones(2, device=stand_in.DEVICE) + torch.ones(2)
