"""A default fit has no simulation error that matters, and any fit knows how much it has."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import torch

from tastemix.models import InputError, fit
from tastemix.models.estimation.parametric import enough_draws, stages

from ..conftest import public_table
from ..random_tastes import SWISS_ROUTE_IN_WTP_SPACE, choose, fifteen_normals, mean_spread, normals
from ..surveys import estimates, log_likelihood
from . import quadrature
from .test_references import translate

NAMES = ["x0", "x1", "x2"]


class Shape(NamedTuple):
    """The first coefficients are random, with these distributions and spreads. The rest are the same for all."""

    distributions: tuple[str, ...] = ("normal", "normal")
    spreads: tuple[float, ...] = (1.0, 1.5)
    people: int = 120
    tasks: int = 8
    nodes: int = 50
    correlation: float = 0
    weighted: bool = False


SHAPES = {
    "a spread of 0": Shape(spreads=(0, 1)),
    "one choice each": Shape(people=1200, tasks=1, nodes=36),
    "300 choices each": Shape(("normal",), (1.5,), people=25, tasks=300, nodes=400),
    "300 choices each, uniform": Shape(("uniform",), (1.5,), people=25, tasks=300, nodes=160),
    "uniform and triangular": Shape(("uniform", "triangular"), (2, 3), nodes=32),
    "correlation": Shape(correlation=0.7),
    "weights": Shape(weighted=True),
    "lognormals": Shape(("lognormal", "lognormal"), (0.5, 0.9), nodes=70),
    "a lognormal with no spread": Shape(("lognormal", "normal"), (0, 1)),
}


def survey(shape, seed=0):
    random = np.random.default_rng(seed)
    size = shape.people
    variates = {"uniform": lambda: random.uniform(-1, 1, size), "triangular": lambda: random.triangular(-1, 0, 1, size)}
    e = np.array([variates.get(kind, lambda: random.normal(size=size))() for kind in shape.distributions])
    e[1:] = shape.correlation * e[0] + math.sqrt(1 - shape.correlation**2) * e[1:]
    tastes = np.tile([[0.5], [-0.4], [0.8]], size)
    for row, (kind, spread) in enumerate(zip(shape.distributions, shape.spreads, strict=True)):
        tastes[row] += spread * e[row]
        if kind == "lognormal":
            tastes[row] = np.exp(tastes[row])
    table, spec = choose(random.normal(size=(size, shape.tasks, 3, len(NAMES))), tastes.T, random)

    weights = random.lognormal(1, 0.7, size) if shape.weighted else np.ones(size)
    distributions = {name: {"distribution": kind} for name, kind in zip(NAMES, shape.distributions, strict=False)}
    model = {"family": "mixed_logit", "random": distributions, "correlated": bool(shape.correlation)}
    table = table.with_columns(weight=weights[table["id"].to_numpy()])
    return table, spec | {"model": model, "data": spec["data"] | {"weight": "weight"}}


def by_quadrature(shape, table, model):
    """Return what is exactly so at the model's estimates, and the names of its free parameters."""
    free = model.manifest.covariance.parameters
    e, log_weights = quadrature.grid(shape.distributions, shape.nodes)

    def by_person(theta):
        given = dict(zip(free, theta, strict=True))
        tastes = [given.get(name, given.get(f"{name}.mu")).expand(e.shape[1]) for name in NAMES]
        for row, (name, kind) in enumerate(zip(NAMES, shape.distributions, strict=False)):
            tastes[row] = tastes[row] + given.get(f"{name}.sigma", 0) * e[row]
            for column in range(row + 1):
                tastes[row] = tastes[row] + given.get(f"{name}.chol.{NAMES[column]}", 0) * e[column]
            if kind == "lognormal":
                tastes[row] = tastes[row].exp()
        return (quadrature.log_probabilities(table, NAMES, torch.stack(tastes)) + log_weights).logsumexp(dim=1)

    weights = table.unique("id", maintain_order=True)["weight"].to_numpy()
    return quadrature.exact(by_person, np.array([estimates(model)[name] for name in free]), weights), free


def assert_exact(model, exact, free, weight_scale=1):
    """The fit aims at a root mean square of 0.15 in log-likelihood and 0.1 errors in estimates."""
    assert log_likelihood(model) == pytest.approx(exact.log_likelihood, abs=0.4 * weight_scale)
    assert abs(exact.moves).max() < 0.2
    assert [estimates(model, "std_error")[name] for name in free] == pytest.approx(exact.errors, rel=0.06)
    for name, error, robust_error in zip(free, exact.errors, exact.robust_errors, strict=True):
        is_at_zero = robust_error < error / 10  # Every score is 0 there, so the sandwich says nothing.
        assert estimates(model, "robust_std_error")[name] == pytest.approx(
            error if is_at_zero else robust_error, rel=0.1
        )


@pytest.mark.parametrize("name", SHAPES)
def test_a_default_fit_is_that_of_quadrature(name):
    table, spec = survey(SHAPES[name])
    model = fit(table, spec)
    assert {warning.code for warning in model.manifest.warnings} <= {"few_clusters"}
    assert_exact(model, *by_quadrature(SHAPES[name], table, model), weight_scale=table["weight"].mean())


@pytest.mark.parametrize("basis", ["polynomial", "spline"])
def test_a_default_logit_mixed_fit_is_that_of_its_whole_grid(basis):
    table, spec = survey(Shape(people=150, tasks=20))
    bounds = {"x0": {"bounds": [-1.5, 2.5]}, "x1": {"bounds": [-3, 2.5]}}
    model = fit(
        table, spec | {"model": {"family": "logit_mixed", "random": bounds, "grid": 24, "order": 2, "basis": basis}}
    )
    free = model.manifest.covariance.parameters
    line = (torch.arange(24, dtype=torch.float64) + 0.5) / 12 - 1
    points = torch.cartesian_prod(line, line).T
    shapes = [3**0.5 * points, 5**0.5 * (3 * points**2 - 1) / 2]
    if basis == "spline":
        shapes = [1 - points.abs(), points.relu()]

    def by_person(theta):
        given = dict(zip(free, theta, strict=True))
        logits = sum(given[f"x{row}.shape{n + 1}"] * shapes[n][row] for row in range(2) for n in range(2))
        tastes = torch.stack([0.5 + 2 * points[0], -0.25 + 2.75 * points[1], given["x2"].expand(24**2)])
        return (quadrature.log_probabilities(table, NAMES, tastes) + logits.log_softmax(dim=0)).logsumexp(dim=1)

    exact = quadrature.exact(by_person, np.array([estimates(model)[name] for name in free]), np.ones(150))
    assert_exact(model, exact, free)


def test_held_out_people_are_scored_as_by_quadrature():
    shape = Shape(people=60, tasks=60, nodes=110)
    table, spec = survey(shape)
    model = fit(table, spec | {"estimation": {"split": {"test": "id >= 40"}}})
    e, log_weights = quadrature.grid(shape.distributions, shape.nodes)
    found = estimates(model)
    tastes = [found[f"{name}.mu"] + found[f"{name}.sigma"] * e[row] for row, name in enumerate(NAMES[:2])]
    tastes = torch.stack([*tastes, torch.full_like(e[0], found["x2"])])
    by_draw = quadrature.log_probabilities(table.filter(pl.col("id") >= 40), NAMES, tastes)
    score = model.manifest.metrics["test"]
    assert 0 < score.simulation_error < 0.15
    exact = (by_draw + log_weights).logsumexp(dim=1).sum().item()
    assert score.log_likelihood == pytest.approx(exact, abs=4 * score.simulation_error)


@pytest.mark.parametrize("estimation", [{"draws": 32, "draw_type": "sobol"}, {"draws": 16}], ids=["plain", "adapted"])
def test_the_reported_error_is_about_the_true_one(estimation):
    table, spec = normals(300, 10, 3, 4, spread=1.0)
    exact = fit(table, spec | {"estimation": {"draws": 4096}})
    errors = estimates(exact, "std_error")
    fits = [fit(table, spec | {"estimation": estimation | {"seed": seed}}) for seed in range(12)]
    gaps = [[(estimates(model)[name] - estimates(exact)[name]) / errors[name] for name in errors] for model in fits]
    true_errors = {
        "estimates": np.sqrt(np.mean(np.square(gaps), axis=0)).max(),
        "log_likelihood": np.sqrt(np.mean([(log_likelihood(model) - log_likelihood(exact)) ** 2 for model in fits])),
    }
    for figure, true_error in true_errors.items():
        reported = np.mean([getattr(model.manifest.diagnostics.simulation_error, figure) for model in fits])
        assert 0.5 < reported / true_error < 2


@pytest.mark.parametrize("seed", range(5))
def test_electricity_reaches_its_exact_likelihood(seed):
    _, table, spec, _ = translate("electricity_mixed_panel_600")
    model = fit(table, spec | {"estimation": {"seed": seed}})
    assert not model.manifest.warnings
    assert log_likelihood(model) == pytest.approx(-3878.9, abs=0.5)


def test_fifteen_normals_reach_their_exact_likelihood_and_spread():
    model = fit(*fifteen_normals())
    assert not model.manifest.warnings
    assert log_likelihood(model) == pytest.approx(-4888.3, abs=1.5)
    assert mean_spread(model) == pytest.approx(0.79, abs=0.01)
    assert "Simulation error" in str(model.summary())


def test_the_usual_value_of_time_model_has_errors_that_are_not_noise():
    model = fit(public_table("swiss_route_choice.csv"), SWISS_ROUTE_IN_WTP_SPACE)
    assert not model.manifest.warnings
    assert model.vot(scale=60).overall.median == pytest.approx(16.4, abs=0.3)
    assert estimates(model, "robust_std_error")["b_time.mu"] == pytest.approx(0.079, rel=0.15)


def codes(notices):
    return [notice.code for notice in notices]


def test_plain_draws_keep_their_errors_and_warn_in_every_answer():
    table, spec = fifteen_normals()
    model = fit(table, spec | {"estimation": {"draws": 256, "draw_type": "halton"}})
    assert model.manifest.diagnostics.draws == 256
    assert log_likelihood(model) < -4950
    assert all(estimates(model, "std_error").values())
    assert "too_few_draws" in codes(model.predict(table.head(3)).warnings)
    assert "too_few_draws" in codes(model.coefficients().warnings)


def test_a_fit_that_cannot_afford_enough_draws_says_so(monkeypatch):
    monkeypatch.setattr(enough_draws, "_most_draws", lambda likelihood: 1)
    monkeypatch.setattr(stages, "_CHEAP_UTILITIES", 1)
    model = fit(public_table("swiss_route_choice.csv"), SWISS_ROUTE_IN_WTP_SPACE)
    assert model.manifest.diagnostics.draws == 128
    assert "too_few_draws" in codes(model.coefficients().warnings)


def test_errors_that_are_mostly_noise_are_not_shown():
    table, spec = normals(600, 10, 3, 4, spread=1.0)
    model = fit(table, spec | {"estimation": {"draws": 2}})
    assert "too_few_draws" in codes(model.coefficients().warnings)
    assert not any(estimates(model, "std_error").values())
    assert "simulation noise" in model.manifest.parameters["x0.mu"].note
    with pytest.raises(InputError, match="simulation noise"):
        model.coefficients(uncertainty=True)


@pytest.mark.parametrize("family", ["mdn_logit", "hybrid"])
def test_a_mixture_recovers_the_spread_of_twelve_dummies(family):
    table, spec = normals(900, 16, 4, 12, spread=1.5, dummies=True)
    model = fit(table, spec | {"model": {"family": family}, "estimation": {"replicates": 0}})
    assert not model.manifest.warnings
    assert mean_spread(model) == pytest.approx(1.5, rel=0.1)


def test_a_network_that_trains_on_too_few_plain_draws_says_so():
    table, spec = normals(200, 16, 3, 8, spread=1.0)
    estimation = {"replicates": 0, "draws": 32, "draw_type": "sobol"}
    model = fit(table, spec | {"model": {"family": "mdn_logit", "steps": 40}, "estimation": estimation})
    assert "too_few_draws" in codes(model.coefficients().warnings)
