"""Find out, by trying, whether this machine's GPU can fit a model, and with which kernel.

`torch.cuda.is_available()` is not enough: it is also true of a card that this build of torch has no code for.
"""

import gc
import os
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.backends import python_native

from ..links.logit import Logit
from .interface import Kernel, Results
from .likelihood import panel_log_likelihood
from .plain import plain_log_likelihood

_CPU = torch.device("cpu")
_TOLERANCE = 1e-4  # Float32 sums in another order may differ by this much.
_TRIAL_DRAWS = 1500  # The fused kernel takes these in two tiles.


class Gpu(NamedTuple):
    usable: bool
    report: str  # What was found, in whole sentences.
    kernel: Kernel | None = None  # None where the GPU must use plain autograd.


@cache
def find_gpu() -> Gpu:
    if torch.version.cuda is None and torch.version.hip is None:
        return Gpu(False, "No GPU is used, since this build of PyTorch has no CUDA.")
    if not torch.cuda.is_available():
        return Gpu(False, "No GPU is used, since PyTorch finds none.")
    return try_device(torch.device("cuda"))


def kernel_for(device: torch.device) -> Kernel | None:
    """Return the logit's kernel on this device, if it has one."""
    if device.type != "cpu":
        return find_gpu().kernel
    from . import compiled  # Numba is slow to load, and a fit with no random tastes never gets here.

    return compiled.evaluate


def try_device(device: torch.device) -> Gpu:
    """Choose the fused kernel if it agrees with the plain one, and else the plain one if that works."""
    _avoid_broken_triton(device)
    plain_failure = _failure(None, device)
    if plain_failure:
        return Gpu(False, f"No GPU is used, since a trial calculation on it failed: {plain_failure}")
    if (os.environ.get("TASTEMIX_KERNEL") or "fused") != "fused":
        return Gpu(True, "The GPU uses the plain kernel, as TASTEMIX_KERNEL asks.")

    fused_failure = _failure(_fused, device)
    if not fused_failure:
        return Gpu(True, "The GPU uses the fused kernel, which agrees with the plain one.", _fused)
    if _failure(None, device):
        remedy = "Set TASTEMIX_KERNEL=plain."
        return Gpu(False, f"No GPU is used, since trying the fused kernel left it unusable. {remedy} {fused_failure}")
    return Gpu(True, f"The GPU uses the slower, plain kernel, since the fused one failed: {fused_failure}")


def release_gpu_memory() -> None:
    """Give back what torch has cached. After a CUDA fault this raises, as every later call in the process would."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def _fused(gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    from . import fused  # Triton comes only with PyTorch's CUDA builds for Linux.

    fused.evaluate(gaps, factors, log_weights, results)


def _avoid_broken_triton(device: torch.device) -> None:
    """Torch itself sends a batch of outer products through Triton, which fails where there is no C compiler."""
    try:
        column = torch.ones(2, 3, 1, device=device)
        torch.bmm(column, column.mT)
    except Exception:
        python_native.triton.enabled = False  # pyright: ignore[reportAttributeAccessIssue]


def _failure(kernel: Kernel | None, device: torch.device) -> str | None:
    """Say what goes wrong when a kernel is compared with plain autograd on the CPU, if anything does."""
    try:
        for precision in (torch.float32, torch.float64):
            actual = _trial(kernel, device, precision)
            expected = _trial(None, _CPU, precision)
            if not torch.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
                return f"its results are off by {(actual - expected).abs().max():.2g}."
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line}"
    return None


@torch.enable_grad()
def _trial(kernel: Kernel | None, device: torch.device, precision: torch.dtype) -> Tensor:
    """Work out a small problem's likelihood and all its derivatives, as one vector on the CPU."""
    people = 5
    tasks = 4
    alternatives = 3
    factor_count = 3
    random = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, dtype=precision).to(device).requires_grad_()

    base = normal(people, tasks, alternatives)
    loadings = normal(people, tasks, alternatives, factor_count)
    factors = normal(people, factor_count, _TRIAL_DRAWS)
    log_weights = normal(people, _TRIAL_DRAWS)
    inputs = (base, loadings, factors, log_weights)
    available = torch.ones_like(base, dtype=torch.bool)
    if kernel is None:
        by_person = plain_log_likelihood(Logit(), *inputs, available)
    else:
        by_person = panel_log_likelihood(kernel, *inputs, available, precision)
    results = [by_person.detach(), *torch.autograd.grad(by_person.sum(), inputs)]
    return torch.cat([result.flatten().double().cpu() for result in results])
