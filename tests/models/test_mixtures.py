"""MDN-Logit's samplers and options do what they say."""

import numpy as np
import pytest
import torch

from tastemix.models import fit
from tastemix.models.families.parts.mixture import NormalMixture
from tastemix.models.kernel.draws import Draws
from tastemix.models.truths.commuters import Commuters
from tastemix.models.truths.survey import long_table

POINT = {"estimation": {"replicates": 0}}


def sampled(joint, components_drawn=1):
    """A mixture of three components in two variables, its parameters, and noise for it."""
    mixtures = 1 if joint else 2
    outputs = torch.randn(1, mixtures + 4, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()
    sizes = [mixtures * components_drawn, 2 * components_drawn]
    noise = Draws(["uniform"] * sizes[0] + ["normal"] * sizes[1], 3 * 2**14, 1, 0, torch.device("cpu")).noise(
        torch.arange(1)
    )
    return NormalMixture.from_outputs(outputs, 2), outputs, noise.split(sizes, dim=1)


def second_moments(mixture):
    return (mixture.log_weights.exp() * (mixture.means**2 + mixture.sds**2)).sum(dim=2)[0]


@pytest.mark.parametrize("joint", [False, True])
def test_training_draws_give_the_mixtures_moments_and_their_gradients(joint):
    mixture, outputs, noise = sampled(joint)
    factors, log_weights = mixture.weighted_sample(*noise)
    found, exact = (factors[0] ** 2) @ log_weights[0].exp(), second_moments(mixture)
    torch.testing.assert_close(found, exact, rtol=3e-3, atol=0)
    ours, theirs = (torch.autograd.grad(value.sum(), outputs, retain_graph=True)[0] for value in (found, exact))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=5e-3 * theirs.abs().max().item())
    torch.testing.assert_close((mixture.sample(*noise)[0][0] ** 2).mean(dim=1), exact, rtol=3e-3, atol=0)


def test_gumbel_softmax_shrinks_draws_until_it_is_cold():
    mixture, _, noise = sampled(joint=False, components_drawn=3)
    cold, warm = (
        (mixture.blend(*noise, temperature)[0][0] ** 2).mean(dim=1) / second_moments(mixture)
        for temperature in (1e-3, 1)
    )
    torch.testing.assert_close(cold, torch.ones(2), rtol=0.01, atol=0)
    assert (warm < 0.9).all()


def test_only_a_joint_mixture_lets_tastes_correlate():
    random = np.random.default_rng(0)
    camp, (time, cost) = random.integers(2, size=(600, 1, 1)), random.normal(size=(2, 600, 10, 3))
    table = long_table(
        random, -(0.5 + 2 * camp) * time - (2.5 - 2 * camp) * cost, ["x", "y", "z"], time=time, cost=cost
    )
    spec = Commuters().generate(1).spec | POINT | {"characteristics": {}}

    def correlation(mixture):
        model = fit(table, spec | {"model": {"family": "mdn_logit", "mixture": mixture}})
        return np.corrcoef(list(model.coefficients([{}], draws=4000).samples["1"].values()))[0, 1]

    assert correlation("joint") < -0.8
    assert abs(correlation("independent")) < 0.06


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_strong_penalty_removes_the_differences_between_groups(penalty):
    table, spec = Commuters(group_effect=0.7).generate(300)

    def between(strength):
        model = fit(table, spec | POINT | {"model": {"family": "mdn_logit", "l1": 0, penalty: strength}})
        return model.coefficients(by="group").differences["b_time"].variance_between

    assert between(1e4) < between(0) / 100


@pytest.mark.parametrize("sign", ["positive", "positive_mean"])
def test_a_sign_binds_even_against_the_data(sign):
    table, spec = Commuters(0.5).generate(100)
    model = fit(table, spec | POINT | {"model": {"family": "mdn_logit", "random": {"b_time": {"sign": sign}}}})
    found = model.coefficients([{"group": "a"}])
    assert [notice.code for notice in found.warnings] == ["wrong_sign"]
    if sign == "positive":
        assert found.coefficients["b_time"].share_positive == 1
    else:
        assert min(found.mixtures[0].coefficients["b_time"].means) > 0 < found.coefficients["b_time"].share_negative
