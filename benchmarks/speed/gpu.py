"""The kernels and two whole fits on CUDA. `make gpu-checks` runs it."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from tastemix.models import fit
from tastemix.models.kernel import fused
from tastemix.models.kernel.gpu import find_gpu
from tastemix.models.kernel.likelihood import panel_log_likelihood
from tastemix.models.kernel.plain import plain_log_likelihood
from tastemix.models.links.logit import Logit

from ..common import show
from .families import spec_for
from .measuring import typical
from .shapes import generated

KERNELS = ("plain", "fused")


def plain_autograd(
    base: Tensor, loadings: Tensor, factors: Tensor, log_weights: Tensor | None, available: Tensor
) -> Tensor:
    """The likelihood as it is written on paper."""
    return plain_log_likelihood(Logit(), base, loadings, factors, log_weights, available)


def seconds(work: Callable[[], object], kernel: str) -> float:
    """After a first run, which compiles."""
    os.environ["TASTEMIX_KERNEL"] = kernel
    find_gpu.cache_clear()
    if kernel == "fused" and find_gpu().kernel is None:
        sys.exit(find_gpu().report)
    work()
    return typical(lambda: (work(), torch.cuda.synchronize()))[1]


def kernels() -> Iterator[list[str]]:
    for shape in ((25_000, 10, 3, 2), (12_500, 12, 4, 6)):
        with torch.device("cuda"):
            leaves = torch.randn(shape[:3], requires_grad=True), torch.randn(shape, requires_grad=True)
            rest = torch.randn(shape[0], shape[3], 1024), None, torch.ones(shape[:3], dtype=torch.bool)

        def gradient(kernel: Callable[..., Tensor], leaves: tuple = leaves, rest: tuple = rest) -> object:
            return torch.autograd.grad(kernel(*leaves, *rest).sum(), leaves)

        in_triton = partial(panel_log_likelihood, fused.evaluate, precision=torch.float32)
        plain = seconds(partial(gradient, plain_autograd), "plain")
        own = seconds(partial(gradient, in_triton), "fused")
        yield [" x ".join(map(str, shape)), f"{plain * 1000:.1f} ms", f"{own * 1000:.1f} ms", f"{plain / own:.1f}x"]


def fits() -> Iterator[list[str]]:
    case, neural = generated(100_000), spec_for("mdn_logit")
    neural["estimation"] |= {"device": "cuda"}
    for label, spec in (("Mixed logit", case.spec(device="cuda")), ("MDN-Logit point fit", neural)):
        yield [label, *(f"{seconds(partial(fit, case.table, spec), kernel):.2f}" for kernel in KERNELS)]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This needs a GPU, and a CUDA build of PyTorch.")
    header = ["People x tasks x alternatives x factors", *KERNELS, "Ratio"]
    show(f"Value and gradient on 1,024 draws, on {torch.cuda.get_device_name()}", header, kernels())
    show("Seconds to fit a million choices", ["Fit", *KERNELS], fits())
