import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tastemix.models.kernel import compiled
from tastemix.models.kernel.draws import Draws
from tastemix.models.kernel.likelihood import panel_log_likelihood
from tastemix.models.kernel.plain import plain_log_likelihood
from tastemix.models.links.logit import Logit
from tastemix.models.serving.mixing import mix

from ..conftest import fused_kernel
from ..paths import ROOT

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class Place(NamedTuple):
    kernel: Callable
    device: str


@pytest.fixture(scope="module", params=["compiled", "fused", pytest.param("fused cuda", marks=pytest.mark.gpu)])
def place(request):
    """With no GPU, the fused kernel runs in Triton's interpreter. A process has that or the compiler, never both."""
    if request.param == "compiled":
        return Place(compiled.evaluate, "cpu")
    return Place(fused_kernel().evaluate, "cuda" if torch.cuda.is_available() else "cpu")


@st.composite
def cases(draw):
    people, tasks, factors, count = (draw(st.integers(1, most)) for most in (9, 5, 6, 33))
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
@given(case=cases(), in_pieces=st.booleans())
def test_value_and_gradients_match_autograd(place, precision, rounding, case, in_pieces):
    kernel, device = place
    tensors, available, upstream, scale = case
    tensors = [None if tensor is None else tensor.to(device).requires_grad_() for tensor in tensors]
    leaves = [tensor for tensor in tensors if tensor is not None]
    with pytest.MonkeyPatch.context() as patch:
        if in_pieces and kernel is compiled.evaluate:
            patch.setattr("tastemix.models.kernel.threads._FEWEST_PER_THREAD", 1)
            patch.setattr(torch, "get_num_threads", lambda: 3)
        elif in_pieces:
            patch.setattr(fused_kernel(), "_TILE", 64)
        found = panel_log_likelihood(kernel, *tensors, available.to(device), precision)
    expected = plain_log_likelihood(Logit(), *tensors, available.to(device))

    tolerance = rounding * scale  # a utility is only known to its own rounding
    torch.testing.assert_close(found, expected, rtol=rounding, atol=tolerance)
    gradients = (torch.autograd.grad(value @ upstream.to(device), leaves) for value in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * (1 + theirs.abs().max())


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
@pytest.mark.parametrize(("chosen", "rival"), [(90, 89), (-990, -999), (-999, -990), (0, 59), (0, 61), (0, 20_000)])
def test_extreme_utilities_stay_exact(chosen, rival, precision, place):
    kernel, device = place
    with torch.device(device):
        base = torch.tensor([[[chosen, rival]]], dtype=torch.float64)
        nothing = torch.zeros(1, 1, 2, 1, dtype=torch.float64), torch.zeros(1, 1, 1), None
        found = panel_log_likelihood(kernel, base, *nothing, torch.ones(1, 1, 2, dtype=torch.bool), precision)
    assert found.item() == pytest.approx(-np.logaddexp(0, rival - chosen), rel=1e-6)


@pytest.mark.parametrize("scale", [1, 8, 300])
def test_the_compiled_kernel_on_many_tasks_factors_and_draws(scale):
    generator = torch.Generator().manual_seed(0)
    shapes = (3, 21, 4), (3, 21, 4, 9), (3, 9, 301), (3, 301)
    tensors = [torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_() for shape in shapes]
    inputs = (tensors[0] * scale, tensors[1] * scale / 3, *tensors[2:], torch.ones(3, 21, 4, dtype=torch.bool))
    found = panel_log_likelihood(compiled.evaluate, *inputs, torch.float64)
    expected = plain_log_likelihood(Logit(), *inputs)
    results = ([value, *torch.autograd.grad(value.sum(), tensors, retain_graph=True)] for value in (found, expected))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)


def test_a_long_history_does_not_underflow(place):
    kernel, device = place
    with torch.device(device):
        base, available = torch.zeros(1, 2000, 2), torch.ones(1, 2000, 2, dtype=torch.bool)
        tensors = base, base[..., None], torch.randn(1, 1, 8), None, available
        found = panel_log_likelihood(kernel, *tensors, torch.float32)
    assert found.item() == pytest.approx(-2000 * math.log(2), rel=1e-6)


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
@pytest.mark.parametrize("broken", range(4))
def test_a_number_that_is_missing_spoils_that_person_alone(broken, precision):
    tensors = [torch.ones(shape) for shape in ((2, 3, 2), (2, 3, 2, 1), (2, 1, 20), (2, 20))]
    tensors[broken].view(-1)[-1] = math.nan
    found = panel_log_likelihood(compiled.evaluate, *tensors, torch.ones(2, 3, 2, dtype=torch.bool), precision)
    assert found.isnan().tolist() == [False, True]


FIRST_FIT = """
import sys
from tastemix.models import fit
from tests.surveys import spec, wide_table

fit(wide_table(people=40), spec(), warn=False)
assert "numba" not in sys.modules
fit(wide_table(people=40), spec(model={"family": "mixed_logit"}), warn=False)
print(len(sys.modules["tastemix.models.kernel.compiled"]._people.stats.cache_hits))
"""


def test_compiled_code_is_cached_for_a_read_only_install_and_is_not_needed_for_a_logit(tmp_path):
    """Even root cannot make a folder where a file is, so files stand for the folders that cannot be written."""
    copy = tmp_path / "tastemix" / "models"
    shutil.copytree(ROOT / "models", copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "kernel" / "__pycache__").touch()
    (tmp_path / "no home").touch()

    def cache_hits(home):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / home)}
        environment.pop("NUMBA_CACHE_DIR", None)
        return int(subprocess.check_output([sys.executable, "-c", FIRST_FIT], cwd=ROOT, env=environment))

    assert [cache_hits(home) for home in ("no home", "home", "home")] == [0, 0, 1]
    assert list((tmp_path / "home").rglob("compiled.*.nbc"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("draw_type", ["sobol", "halton", "mlhs"])
def test_draws_are_even_independent_and_the_same_in_any_block(draw_type, device):
    draws = Draws(["normal", "uniform", "normal"], 512, 20, 0, torch.device(device), draw_type)
    noise = draws.noise(torch.arange(20, device=device)).cpu()
    assert torch.equal(draws.noise(torch.tensor([7, 3], device=device), 64).cpu(), noise[[7, 3], :, :64])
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
    tensors = {"base": base, "loadings": loadings, "factors": factors, "log_weights": log_weights}
    parts = {name: tensor.numpy() for name, tensor in tensors.items()}
    for name, found in mix(tuple(expected), available.numpy(), parts).items():
        tiny = 1e-12 * scale if "logsums" in name else 1e-100
        np.testing.assert_allclose(found, expected[name], rtol=1e-12 * scale, atol=tiny, strict=True)
