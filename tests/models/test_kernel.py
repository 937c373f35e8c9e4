import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tastemix.models.kernel import blocked, likelihood
from tastemix.models.kernel.draws import Draws
from tastemix.models.kernel.likelihood import panel_log_likelihood
from tastemix.models.kernel.plain import plain_log_likelihood
from tastemix.models.links.logit import Logit
from tastemix.models.serving.mixing import PARTS, mix

from ..conftest import fused_kernel

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(
    scope="module",
    params=[
        "blocked cpu",
        "fused cpu",
        *(pytest.param(f"{kernel} cuda", marks=pytest.mark.gpu) for kernel in ("blocked", "fused")),
    ],
)
def device(request):
    """On a CPU, the fused kernel runs in Triton's interpreter."""
    kernel, device = request.param.split()
    if request.param == "fused cpu" and torch.cuda.is_available():
        device = "cuda"  # a process has the interpreter or the compiler, never both
    with pytest.MonkeyPatch.context() as patch:
        module = fused_kernel() if kernel == "fused" else blocked
        patch.setattr(likelihood, "kernel_for", lambda _: module.evaluate)
        yield device


@st.composite
def cases(draw):
    people, tasks, factors, count = (draw(st.integers(1, most)) for most in (9, 5, 4, 33))
    alternatives, rows = draw(st.integers(2, 5)), draw(st.sampled_from([1, people]))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    available = normal(people, tasks, alternatives) > -0.7
    available[:, :, 0] = True
    scale = draw(st.sampled_from([1.0, 30.0, 3000.0]))
    log_weights = normal(rows, count).log_softmax(dim=1) if draw(st.booleans()) else None
    base, loadings = normal(people, tasks, alternatives), normal(people, tasks, alternatives, factors)
    return [base * scale, loadings * scale, normal(rows, factors, count), log_weights], available, normal(people), scale


@pytest.mark.parametrize(("precision", "rounding"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
@given(case=cases(), block=st.sampled_from([1, 200, 2**19]))
def test_value_and_gradients_match_autograd(device, precision, rounding, case, block):
    tensors, available, upstream, scale = case
    tensors = [None if tensor is None else tensor.to(device).requires_grad_() for tensor in tensors]
    leaves = [tensor for tensor in tensors if tensor is not None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(blocked._BLOCK_ELEMENTS, device, block)
        if likelihood.kernel_for(device) is not blocked.evaluate:
            patch.setattr(fused_kernel(), "_TILE", 64 if block == 1 else 4096)
        found = panel_log_likelihood(*tensors, available.to(device), precision)
    codes = torch.arange(available.shape[2], device=device).expand(available.shape)
    expected = plain_log_likelihood(Logit(), *tensors, available.to(device), codes)

    tolerance = rounding * scale  # a utility is only known to its own rounding
    torch.testing.assert_close(found, expected, rtol=rounding, atol=tolerance)
    gradients = (torch.autograd.grad(value @ upstream.to(device), leaves) for value in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * (1 + theirs.abs().max())


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
@pytest.mark.parametrize(("chosen", "rival"), [(90, 89), (-990, -999), (-999, -990), (0, 20_000)])
def test_extreme_utilities_stay_exact(chosen, rival, precision, device):
    with torch.device(device):
        base = torch.tensor([[[chosen, rival]]], dtype=torch.float64)
        nothing = torch.zeros(1, 1, 2, 1, dtype=torch.float64), torch.zeros(1, 1, 1), None
        found = panel_log_likelihood(base, *nothing, torch.ones(1, 1, 2, dtype=torch.bool), precision)
    assert found.item() == pytest.approx(-np.logaddexp(0, rival - chosen), rel=1e-6)


def test_a_long_history_does_not_underflow(device):
    with torch.device(device):
        base, available = torch.zeros(1, 2000, 2), torch.ones(1, 2000, 2, dtype=torch.bool)
        found = panel_log_likelihood(base, base[..., None], torch.randn(1, 1, 8), None, available, torch.float32)
    assert found.item() == pytest.approx(-2000 * math.log(2), rel=1e-6)


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("draw_type", ["sobol", "halton", "mlhs"])
def test_draws_are_even_independent_and_the_same_in_any_block(draw_type, place):
    draws = Draws(["normal", "uniform", "normal"], 512, 20, 0, torch.device(place), draw_type)
    noise = draws.noise(torch.arange(20, device=place)).cpu()
    assert torch.equal(draws.noise(torch.tensor([7, 3], device=place), 64).cpu(), noise[[7, 3], :, :64])
    assert not torch.equal(noise[0], noise[1])
    assert noise.is_contiguous()  # else whatever reads it is several times slower
    for person in noise.numpy():  # pseudo-random draws would be about 0.04 from their distribution
        assert stats.kstest(person[0], "norm").statistic < 0.01
        assert stats.kstest(person[1], "uniform").statistic < 0.01
    assert abs(np.corrcoef(noise[:, 0].ravel(), noise[:, 2].ravel())[0, 1]) < 0.05


def test_halton_draws_are_consecutive_blocks_of_the_plain_sequence():
    noise = Draws(["uniform"] * 4, 50, 30, 0, torch.device("cpu"), "halton").noise(torch.arange(30))
    expected = stats.qmc.Halton(4, scramble=False).random(100 + 30 * 50)[100:]
    np.testing.assert_allclose(noise.transpose(1, 2).reshape(-1, 4), expected, atol=1e-7)


def test_the_fused_kernel_compiles_for_an_h100(tmp_path):
    fused_kernel()
    script = """
import triton
from triton.backends.compiler import GPUTarget
from tastemix.models.kernel.fused import _person

for kind, tile in (("*fp32", (4, 1024)), ("*fp64", (8, 2))):
    constants = dict(zip(_person.arg_names[11:], (True, True, *tile)))
    kinds = [kind] * 3 + ["*fp64"] + [kind] * 2 + ["i32"] * 5 + ["constexpr"] * 4
    source = triton.compiler.ASTSource(_person, dict(zip(_person.arg_names, kinds)), constants)
    print(len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.run([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert [int(size) > 1000 for size in printed.split()] == [True, True]


@given(case=cases())
def test_served_mixing_is_the_softmax_on_paper(case):
    (base, loadings, factors, log_weights), available, _, scale = case
    base, loadings, available = base[:, 0], loadings[:, 0], available[:, 0].flip(1)
    log_weights = factors[:1, 0].log_softmax(dim=1) if log_weights is None else log_weights
    utility = (base[..., None] + loadings @ factors).masked_fill(~available[..., None], -math.inf)
    expected = {"probabilities_by_draw": utility.softmax(dim=1), "logsums_by_draw": utility.logsumexp(dim=1)}
    expected["substitutes"] = utility.softmax(dim=1)[:, :, None]
    expected["probabilities"] = (utility.softmax(dim=1) * log_weights.exp()[:, None]).sum(dim=2)
    expected["logsums"] = (utility.logsumexp(dim=1) * log_weights.exp()).sum(dim=1)
    parts = dict(zip(PARTS, (tensor.numpy() for tensor in (base, loadings, factors, log_weights)), strict=True))
    for name, found in mix(tuple(expected), available.numpy(), parts).items():
        tiny = 1e-12 * scale if "logsums" in name else 1e-100
        np.testing.assert_allclose(found, expected[name], rtol=1e-12 * scale, atol=tiny, strict=True)
