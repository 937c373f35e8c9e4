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

from . import blocked
from .interface import Kernel, Results

_CPU = torch.device("cpu")
_TOLERANCE = 1e-4  # Float32 sums in another order may differ by this much.
_TRIAL_DRAWS = 1500  # The fused kernel takes these in two tiles.


class Gpu(NamedTuple):
    kernel: Kernel | None  # None where no GPU can be used.
    report: str  # What was found, in whole sentences.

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
    if device.type != "cuda":
        return blocked.evaluate
    gpu_kernel = find_gpu().kernel
    return blocked.evaluate if gpu_kernel is None else gpu_kernel


def try_device(device: torch.device) -> Gpu:
    """Choose the fused kernel if it agrees with the blocked one, and else the blocked one if that works."""
    _avoid_broken_triton(device)
    blocked_failure = _failure(blocked.evaluate, device)
    if blocked_failure:
        return Gpu(None, f"No GPU is used, since a trial calculation on it failed: {blocked_failure}")
    if os.environ.get("TASTEMIX_KERNEL") == "blocked":
        return Gpu(blocked.evaluate, "The GPU uses the blocked kernel, as TASTEMIX_KERNEL asks.")

    fused_failure = _failure(_fused, device)
    if not fused_failure:
        return Gpu(_fused, "The GPU uses the fused kernel, which agrees with the blocked one.")
    if _failure(blocked.evaluate, device):
        remedy = "Set TASTEMIX_KERNEL=blocked."
        return Gpu(None, f"No GPU is used, since trying the fused kernel left it unusable. {remedy} {fused_failure}")
    report = f"The GPU uses the slower, blocked kernel, since the fused one failed: {fused_failure}"
    return Gpu(blocked.evaluate, report)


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


def _failure(kernel: Kernel, device: torch.device) -> str | None:
    """Say what goes wrong when the kernel is compared with the blocked one on the CPU, if anything does."""
    try:
        for precision in (torch.float32, torch.float64):
            actual = _trial(kernel, device, precision)
            expected = _trial(blocked.evaluate, _CPU, precision)
            if not torch.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
                return f"its results are off by {(actual - expected).abs().max():.2g}."
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line}"
    return None


def _trial(kernel: Kernel, device: torch.device, precision: torch.dtype) -> Tensor:
    """Work out a small problem's likelihood and all its derivatives, as one vector on the CPU."""
    people = 5
    tasks = 4
    rivals = 2
    factor_count = 3
    random = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, dtype=precision).to(device)

    gaps = normal(people, tasks, rivals, factor_count + 1)
    factors = normal(people, factor_count, _TRIAL_DRAWS)
    log_weights = normal(people, _TRIAL_DRAWS)
    results = Results(
        log_likelihood=gaps.new_empty(people, dtype=torch.float64),
        by_gaps=torch.empty_like(gaps),
        by_factors=torch.empty_like(factors),
        by_weights=torch.empty_like(log_weights),
    )
    kernel(gaps, factors, log_weights, results)
    return torch.cat([result.flatten().double().cpu() for result in results if result is not None])
