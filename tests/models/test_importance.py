"""Adapted draws estimate what plain ones do, wherever they are placed, and histories take them where they help."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from tastemix.models import FitError, fit
from tastemix.models.estimation.adapted.evidence import Units
from tastemix.models.estimation.adapted.mixture_draws import MixtureDraws
from tastemix.models.families.parts.mixture import NormalMixture
from tastemix.models.importance.proposal import Normal, sample
from tastemix.models.kernel.draws import Draws

from ..random_tastes import normals
from . import quadrature

CPU = torch.device("cpu")
DRAWS = 2**16


def any_normal(random, dimensions):
    root = 0.4 * random.normal(size=(1, dimensions, dimensions))
    covariance = root @ root.mT + 0.05 * np.eye(dimensions)
    return Normal.of(np, random.normal(size=(1, dimensions)), covariance)


def as_tensors(normal, dtype):
    return Normal(*(torch.tensor(field, dtype=dtype) for field in normal))


@given(seed=st.integers(0, 2**31), dimensions=st.integers(1, 4))
def test_any_proposal_gives_the_populations_moments_in_numpy_and_in_torch(seed, dimensions):
    random = np.random.default_rng(seed)
    own = any_normal(random, dimensions)
    noise = Draws(["normal"] * dimensions, DRAWS, 1, seed, CPU).noise(torch.arange(1)).double()
    scores, log_ratios = sample(np, own, noise.numpy())
    ratios = np.exp(log_ratios[0])
    assert ratios.max() <= 8.001 / DRAWS
    assert ratios.sum() == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose((scores[0] * ratios) @ scores[0].T, np.eye(dimensions), atol=0.02)
    np.testing.assert_allclose(sample(torch, as_tensors(own, torch.float64), noise).log_ratios, log_ratios)


@settings(max_examples=20)
@given(seed=st.integers(0, 2**31), factors=st.integers(1, 3), components=st.integers(1, 4), joint=st.booleans())
def test_draws_from_a_mixture_give_its_characteristic_function_and_the_gradient(seed, factors, components, joint):
    """For a normal, the mean of exp(i t v) is exp(i t mean - (t sd)^2 / 2)."""
    random = np.random.default_rng(seed)
    weight_sets = 1 if joint else factors
    outputs = torch.tensor(random.normal(size=(1, weight_sets + 2 * factors, components)), dtype=torch.float32)
    outputs[:, -factors:] = 0.5 * outputs[:, -factors:] - 1  # Some components are narrow.
    mixture = NormalMixture.from_outputs(outputs.requires_grad_(), factors)
    t = torch.tensor(random.uniform(-1, 1, (factors, 1)), dtype=torch.float32)
    by_component = torch.exp(1j * t * mixture.means - (t * mixture.sds) ** 2 / 2)
    if joint:
        by_component = by_component.prod(dim=1, keepdim=True)
    expected = (mixture.log_weights.exp() * by_component).sum(dim=2).prod().real

    noise = Draws(["uniform"] * weight_sets + ["normal"] * factors, DRAWS, 1, seed, CPU).noise(torch.arange(1))
    units = Units(*(moment.detach() for moment in mixture.moments()))
    draws = MixtureDraws(noise, as_tensors(any_normal(random, factors), torch.float32), units)
    drawn = draws.utility(SimpleNamespace(mixture=lambda _: mixture, at=lambda _, drawn: drawn), None)
    found = (drawn.log_weights.exp() * (t * drawn.factors).sum(dim=1).cos()).sum()
    assert found.item() == pytest.approx(expected.item(), abs=0.01)
    gradients = (torch.autograd.grad(value, outputs, retain_graph=True)[0] for value in (found, expected))
    torch.testing.assert_close(*gradients, rtol=0, atol=0.01)


@pytest.mark.parametrize("sigma", [5, 40])
@pytest.mark.parametrize("estimation", [{"draws": 64}, {"draws": 64, "split": {"test": 0.3}}])
def test_tastes_that_overflow_give_a_number_or_a_clear_error(sigma, estimation):
    table, spec = normals(60, 20, 3, 3, spread=1.0)
    model = {"family": "mixed_logit", "random": {name: {"distribution": "lognormal"} for name in ("x0", "x1")}}
    fixed = {"x0.sigma": sigma, "x1.sigma": sigma}
    try:
        found = fit(table, spec | {"model": model, "fixed": fixed, "estimation": estimation}, warn=False)
    except FitError as error:
        assert sigma == 40, error
    else:
        assert np.isfinite(found.manifest.metrics["train"].log_likelihood)


def test_long_histories_give_the_posterior_of_bayes_rule_beside_a_short_one_and_a_stranger():
    table, spec = normals(4, 301, 3, 2, spread=1.0)
    known = {"x0.mu": 0.2, "x0.sigma": 1.5, "x1.mu": -0.3, "x1.sigma": 1.0}
    model = fit(table, spec | {"fixed": known})
    task = pl.col("chid") % 301
    asked = table.filter(task == 0).sort(pl.col("id").replace({0: 5}), "alt")  # The people are out of order.
    lengths = {0: 300, 1: 2, 3: 150}
    past = table.filter(task.is_between(1, pl.col("id").replace_strict(lengths, default=0)))
    predicted = dict(zip([1, 2, 3, 0], model.predict(asked, history=past).records(), strict=True))
    samples = model.coefficients(asked, history=past, draws=4000).samples

    line = np.linspace(-4, 4, 161)
    e = np.stack(np.meshgrid(line, line)).reshape(2, -1)
    tastes = np.array([[0.2], [-0.3]]) + np.array([[1.5], [1.0]]) * e
    for person, record in predicted.items():
        log_joint = stats.norm.logpdf(e).sum(axis=0)
        if person in lengths:
            log_joint += quadrature.log_probabilities(past.filter(id=person), ["x0", "x1"], torch.tensor(tastes))[
                0
            ].numpy()
            assert record["effective_draws"] > 4000
        posterior = special.softmax(log_joint)
        shares = special.softmax(asked.filter(id=person).select("x0", "x1").to_numpy() @ tastes, axis=0) @ posterior
        assert list(record["probabilities"].values()) == pytest.approx(shares, abs=2e-3)
        mean = tastes[0] @ posterior
        sd = np.sqrt((tastes[0] - mean) ** 2 @ posterior)
        assert np.mean(samples[str(person)]["x0"]) == pytest.approx(mean, abs=0.07 * sd)
        assert np.std(samples[str(person)]["x0"]) == pytest.approx(sd, rel=0.05)
