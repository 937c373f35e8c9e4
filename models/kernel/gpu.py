"""Find out, by trying, whether this machine's GPU can fit a model, and with which kernel.

`torch.cuda.is_available()` is not enough: it is also true of a card that this build of torch has no code for.
"""

import gc
import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.backends import python_native

from . import blocked
from .blocked import Results

Kernel = Callable[[Tensor, Tensor, Tensor | None, Results], None]

_CPU = torch.device("cpu")
_TOLERANCE = 1e-4  # It allows for float32 sums in another order.


class Gpu(NamedTuple):
    kernel: Kernel | None  # It is None where no GPU can be used.
    report: str  # It says what was found, in whole sentences.

    @property
    def usable(self) -> bool:
        return self.kernel is not None


@cache
def find_gpu() -> Gpu:
    if torch.version.cuda is None and torch.version.hip is None:
        return Gpu(None, "No GPU is used, since this build of PyTorch has no CUDA.")
    if not torch.cuda.is_available():
        return Gpu(None, "No GPU is used, since PyTorch finds none.")
    return try_device(torch.device("cuda"))


def kernel_for(device: torch.device) -> Kernel:
    gpu_kernel = find_gpu().kernel if device.type == "cuda" else None
    return gpu_kernel or blocked.evaluate


def try_device(device: torch.device) -> Gpu:
    """Choose the fused kernel if it agrees with the blocked one, and else the blocked one if that works."""
    _avoid_broken_triton(device)
    if failure := _failure(blocked.evaluate, device):
        return Gpu(None, f"No GPU is used, since a trial calculation on it failed: {failure}")
    if os.environ.get("TASTEMIX_KERNEL") == "blocked":
        return Gpu(blocked.evaluate, "The GPU uses the blocked kernel, as TASTEMIX_KERNEL asks.")
    if not (failure := _failure(_fused, device)):
        return Gpu(_fused, "The GPU uses the fused kernel, which agrees with the blocked one.")
    if _failure(blocked.evaluate, device):
        remedy = "Set TASTEMIX_KERNEL=blocked."
        return Gpu(None, f"No GPU is used, since trying the fused kernel left it unusable. {remedy} {failure}")
    return Gpu(blocked.evaluate, f"The GPU uses the slower, blocked kernel, since the fused one failed: {failure}")


def release_gpu_memory() -> None:
    """Give back what torch has cached. After a CUDA fault this raises, as every later call in the process would."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def _fused(gaps: Tensor, draws: Tensor, log_weights: Tensor | None, results: Results) -> None:
    from . import fused  # Triton comes only with PyTorch's CUDA builds for Linux.

    fused.evaluate(gaps, draws, log_weights, results)


def _avoid_broken_triton(device: torch.device) -> None:
    """Torch itself sends a batch of outer products through Triton, which fails where there is no C compiler."""
    try:
        column = torch.ones(2, 3, 1, device=device)
        torch.bmm(column, column.mT)
    except Exception:
        python_native.triton.enabled = False  # pyright: ignore[reportAttributeAccessIssue]


def _failure(kernel: Kernel, device: torch.device) -> str | None:
    """Say what goes wrong when the kernel is compared with the blocked one on the CPU, if anything does."""
    try:
        for precision in (torch.float32, torch.float64):
            found = _trial(kernel, device, precision)
            expected = _trial(blocked.evaluate, _CPU, precision)
            if not torch.allclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
                return f"its results are off by {(found - expected).abs().max():.2g}."
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line}"
    return None


def _trial(kernel: Kernel, device: torch.device, precision: torch.dtype) -> Tensor:
    """Work out a small problem's likelihood and all its derivatives, as one vector on the CPU."""
    people, tasks, rivals, factors, count = 5, 4, 2, 3, 1500  # The fused kernel takes these draws in two tiles.
    random = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, dtype=precision).to(device)

    gaps = normal(people, tasks, rivals, factors + 1)
    draws = normal(people, factors, count)
    log_weights = normal(people, count)
    results = Results(
        log_likelihood=gaps.new_empty(people, dtype=torch.float64),
        by_gaps=torch.empty_like(gaps),
        by_draws=torch.empty_like(draws),
        by_weights=torch.empty_like(log_weights),
    )
    kernel(gaps, draws, log_weights, results)
    return torch.cat([result.flatten().double().cpu() for result in results if result is not None])
