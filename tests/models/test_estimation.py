"""The parametric fit: each short cut against the long way round, and where an error means nothing."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.differentiate import jacobian

from tastemix.models import Spec, fit
from tastemix.models.estimation.parametric import kernel_likelihood, likelihood, stages
from tastemix.models.estimation.parametric.grid import GridLikelihood
from tastemix.models.estimation.parametric.kernel_likelihood import KernelLikelihood
from tastemix.models.estimation.parametric.logit import LogitLikelihood
from tastemix.models.kernel.draws import Draws
from tastemix.models.kernel.panel import Panel
from tastemix.models.training.prepare import prepare
from tastemix.models.truths.survey import long_data, long_table

from ..surveys import TRAITS, estimates, log_likelihood, spec, untrained, warnings, wide_table

CPU, DRAWS = torch.device("cpu"), 64
UNEVEN = wide_table(people=40).filter(pl.col("trip") <= pl.col("id") % 6 + 1).with_columns(weight=pl.col("id") % 4 + 1)


def prepared(model):
    written = spec(data={"weight": "weight"}, characteristics=TRAITS, model=model, fixed={"asc_walk": -1})
    training = prepare(UNEVEN, Spec.read(written))
    panel = Panel(training, training.parts["train"], training.spec.model.has_random_tastes, CPU, torch.float64)
    return untrained(training), panel


class InFloat64(Draws):
    def noise(self, people, count=None):
        return super().noise(people, count).double()


def on_draws(kind, model, panel):
    count = DRAWS if model.family.noise_kinds else 1
    draws = InFloat64(model.family.noise_kinds, count, panel.people_in_table, 0, CPU)
    return kind(model, panel, draws, count, lambda: None)


def all_scores(likelihood, values):
    tasks, scores, _ = map(np.concatenate, zip(*likelihood.scores(values), strict=True))
    return scores[np.argsort(tasks)]


def assert_information_is_the_fall_of_the_gradient(exact, reference, values):
    """In units of utility, so that one tolerance suits every entry."""
    gradient = partial(np.apply_along_axis, lambda at: reference(at * exact.basis.units)[1] * exact.basis.units, 0)
    expected = -jacobian(gradient, values / exact.basis.units, initial_step=1e-3, maxiter=1, order=4).df
    np.testing.assert_allclose(
        exact.information(values) * np.outer(exact.basis.units, exact.basis.units), expected, atol=1e-6
    )


@pytest.mark.parametrize("shifted", [False, {"b_time": ["income"], "asc_car": ["age"]}])
@settings(max_examples=5)
@given(seed=st.integers(0, 2**31), size=st.sampled_from([1, 300]))
def test_the_logit_in_closed_form_is_the_kernels(shifted, seed, size):
    model, panel = prepared({"family": "mnl", "shifted": shifted})
    closed, kernel = LogitLikelihood(model, panel, lambda: None), on_draws(KernelLikelihood, model, panel)
    values = np.random.default_rng(seed).normal(size=len(closed.basis.units)) * closed.basis.units
    for ours, theirs in zip(closed(values * size), kernel(values * size), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    np.testing.assert_allclose(all_scores(closed, values), all_scores(kernel, values), rtol=1e-9, atol=1e-12)
    assert_information_is_the_fall_of_the_gradient(closed, kernel, values)


@pytest.mark.parametrize("options", [{}, {"basis": "step"}, {"basis": "spline", "order": 2, "correlated": True}])
def test_the_logit_mixed_hessian_is_exact(options, monkeypatch):
    monkeypatch.setattr(kernel_likelihood, "_SIMULATED", torch.float64)
    model, panel = prepared({"family": "logit_mixed", "random": ["b_time", "asc_car"]} | options)
    grid = on_draws(GridLikelihood, model, panel)
    values = np.random.default_rng(0).normal(size=len(grid.basis.units)) * grid.basis.units / 2
    assert_information_is_the_fall_of_the_gradient(grid, grid, values)


@pytest.mark.parametrize(
    "model",
    [
        {"family": "mnl"},
        {"family": "mixed_logit", "random": ["b_time"]},
        {"family": "latent_class", "shared": ["b_cost", "asc_car", "asc_walk", "b_rare"]},
    ],
    ids=lambda model: model["family"],
)
def test_a_search_begun_on_a_sample_ends_where_one_on_everybody_does(model, monkeypatch):
    """Six people have the rare term, so a twentieth of the people says little or nothing of it."""
    table = wide_table(people=600)
    written = spec(terms={"b_rare": "(id <= 6) * time"}, model=model, estimation={"draws": 128, "draw_type": "sobol"})
    whole = fit(table, written)
    monkeypatch.setattr(stages, "START_CHOICES", 180)
    sampled = fit(table, written)

    assert sampled.manifest.diagnostics.converged and "not_converged" not in warnings(sampled)
    assert log_likelihood(sampled) == pytest.approx(log_likelihood(whole), abs=1e-3)
    shared = ["b_cost", "b_rare"]  # classes can end in either order
    for name in shared:
        error = estimates(whole, "std_error")[name]
        assert estimates(sampled)[name] == pytest.approx(estimates(whole)[name], abs=0.01 * error)
        assert estimates(sampled, "std_error")[name] == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize("model", [{"family": "mnl"}, {"family": "mixed_logit", "random": ["b_time"]}])
def test_more_data_takes_no_more_passes_over_it(model, monkeypatch):
    begin_pass = likelihood.Likelihood._begin_pass
    choices = []

    def counted(self, values):
        choices.append(self.panel.task_count)
        return begin_pass(self, values)

    monkeypatch.setattr(likelihood.Likelihood, "_begin_pass", counted)
    passes = []
    for people in (200, 10_000):
        choices.clear()
        fit(wide_table(people), spec(model=model, estimation={"draws": 128}))
        passes.append(sum(choices) / max(choices))
    assert passes[1] <= passes[0]


def fitted_correlation(truth, seed):
    random = np.random.default_rng(seed)
    shared, own = random.normal(size=(2, 200, 1, 1))
    time, cost = random.uniform(0, 3, (2, 200, 8, 3))
    utility = (shared - 1) * time + (truth * shared + np.sqrt(1 - truth**2) * own - 1) * cost
    table = long_table(random, utility, ["x", "y", "z"], time=time, cost=cost)
    written = {"data": long_data(), "utilities": {"*": {"a": "time", "b": "cost"}}}
    model = fit(table, written | {"model": {"family": "mixed_logit", "correlated": True}})
    return model.manifest.parameters["b.corr.a"]


def test_a_correlation_has_an_honest_error_or_none():
    """At 1, the delta method gives an error of 0, however little the data says."""
    found = [fitted_correlation(0.9, seed) for seed in range(10)]
    with_errors = [one for one in found if one.note is None]
    assert 0 < len(with_errors) < len(found)
    assert all(abs(one.estimate - 0.9) < 4 * one.std_error for one in with_errors)
    assert all(one.std_error is None for one in found if one.note)
