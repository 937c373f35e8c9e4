import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tastemix.models.kernel import blocked
from tastemix.models.kernel.blocked import panel_log_likelihood
from tastemix.models.kernel.draws import Draws

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def oracle(base, loadings, draws, log_weights, available):
    """The likelihood as it is written on paper, for plain autograd."""
    utility = base[..., None] + loadings @ draws[:, None]
    each = utility.masked_fill(~available[..., None], -math.inf).log_softmax(dim=2)[:, :, 0].sum(dim=1)
    return (each + (-math.log(draws.shape[-1]) if log_weights is None else log_weights)).logsumexp(dim=1)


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


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "rounding"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
@given(case=cases(), block=st.sampled_from([1, 200, 2**19]))
def test_value_and_gradients_match_autograd(device, precision, rounding, case, block):
    tensors, available, upstream, scale = case
    tensors = [None if tensor is None else tensor.to(device).requires_grad_() for tensor in tensors]
    leaves = [tensor for tensor in tensors if tensor is not None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(blocked._BLOCK_ELEMENTS, device, block)
        found = panel_log_likelihood(*tensors, available.to(device), precision)
    expected = oracle(*tensors, available.to(device))

    tolerance = rounding * scale  # a utility is only known to its own rounding
    torch.testing.assert_close(found, expected, rtol=rounding, atol=tolerance)
    gradients = (torch.autograd.grad(value @ upstream.to(device), leaves) for value in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * (1 + theirs.abs().max())


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
@pytest.mark.parametrize(("chosen", "rival"), [(90, 89), (-990, -999), (-999, -990), (0, 20_000)])
def test_extreme_utilities_stay_exact(chosen, rival, precision):
    base = torch.tensor([[[chosen, rival]]], dtype=torch.float64)
    nothing = torch.zeros(1, 1, 2, 1, dtype=torch.float64), torch.zeros(1, 1, 1), None
    found = panel_log_likelihood(base, *nothing, torch.ones(1, 1, 2, dtype=torch.bool), precision)
    assert found.item() == pytest.approx(-np.logaddexp(0, rival - chosen), rel=1e-6)


def test_a_long_history_does_not_underflow():
    base, available = torch.zeros(1, 2000, 4), torch.ones(1, 2000, 4, dtype=torch.bool)
    found = panel_log_likelihood(base, base[..., None], torch.randn(1, 1, 8), None, available, torch.float32)
    assert found.item() == pytest.approx(-2000 * math.log(4), rel=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("draw_type", ["sobol", "halton", "mlhs"])
def test_draws_are_even_independent_and_the_same_in_any_block(draw_type, device):
    draws = Draws(["normal", "uniform", "normal"], 512, 20, 0, torch.device(device), draw_type)
    noise = draws.noise(torch.arange(20, device=device)).cpu()
    assert torch.equal(draws.noise(torch.tensor([7, 3], device=device), 64).cpu(), noise[[7, 3], :, :64])
    assert not torch.equal(noise[0], noise[1])
    for person in noise.numpy():  # pseudo-random draws would be about 0.04 from their distribution
        assert stats.kstest(person[0], "norm").statistic < 0.01
        assert stats.kstest(person[1], "uniform").statistic < 0.01
    assert abs(np.corrcoef(noise[:, 0].ravel(), noise[:, 2].ravel())[0, 1]) < 0.05


def test_halton_draws_are_consecutive_blocks_of_the_plain_sequence():
    noise = Draws(["uniform"] * 4, 50, 30, 0, torch.device("cpu"), "halton").noise(torch.arange(30))
    expected = stats.qmc.Halton(4, scramble=False).random(100 + 30 * 50)[100:]
    np.testing.assert_allclose(noise.transpose(1, 2).reshape(-1, 4), expected, atol=1e-7)
