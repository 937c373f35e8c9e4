"""Nests, a scale, `plus` and declared parameters, under every family and through every query."""

import inspect

import numpy as np
import polars as pl
import pytest
from scipy.integrate import simpson

from tastemix.models import FitError, fit
from tastemix.models.estimation.export import graph

from ..surveys import NESTED, SCALED, TRAITS, probabilities, spec
from . import test_families as suite
from .test_families import BUS, FEW, TABLE, VARIANTS

FAMILIES = [name for name, written in VARIANTS.items() if name in (written["family"], "mapl regret")]
WITH_A_LOGIT = ["mnl", "mixed_logit", "mdn_logit"]  # A scale alone keeps the logit's kernels and its way of serving.
CASES = {f"{name} nested": (name, NESTED) for name in FAMILIES}
CASES |= {f"{name} scaled": (name, SCALED) for name in WITH_A_LOGIT}


def fitted(case, **estimation):
    variant, structure = CASES[case]
    estimation |= {"replicates": 3, "split": {"validation": 0.15, "test": 0.15}}
    return fit(TABLE, spec(characteristics=TRAITS, model=VARIANTS[variant], estimation=estimation) | structure)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def model(case):
    return fitted(case)


def arguments_of(test):
    return set(inspect.signature(test).parameters)


SHARED_TESTS = [
    pytest.param(test, id=name, marks=getattr(test, "pytestmark", []))
    for name, test in vars(suite).items()
    if name.startswith("test_") and arguments_of(test) in ({"model"}, {"model", "tmp_path"})
]


@pytest.mark.parametrize("test", SHARED_TESTS)
def test_the_shared_suite_holds(model, test, request):
    """Run each test of the shared suite that takes only a fitted model, on the models above."""
    test(**{name: request.getfixturevalue(name) for name in arguments_of(test)})


def test_every_declared_parameter_has_an_error(model):
    for name in set(model.manifest.spec.parameters) - set(model.manifest.spec.fixed):
        assert model.manifest.parameters[name].std_error > 0


def test_a_better_bus_moves_people_only_to_the_bus(model):
    """A calibration raises the bus's utility for everybody, whatever a family makes of its attributes."""
    crowd = pl.concat([FEW] * 30).with_columns(id=pl.int_range(pl.len()))
    better = model.calibrate(FEW, shares={"bus": probabilities(model, FEW)[:, BUS].mean() + 0.1})
    before, after = (one.simulate(crowd, seed=5).frame()["choice"] for one in (model, better))
    assert set(after.filter(before != after)) == {"bus"}


def test_welfare_is_what_simulated_people_gain(model):
    """Each person takes the best utility plus error, before and after a toll. Nothing here reads a logsum."""
    capabilities = model.manifest.capabilities
    if not capabilities.logsum:
        assert model.scenario(FEW, changes={"cost": {"car": "cost + 0.2"}}).welfare is None
        return

    rows = FEW.head(12)
    people = 40_000
    random = np.random.default_rng(0)
    before, after = (suite.by_draw(model, rows.with_columns(pl.col("car_cost") + toll)) for toll in (0, 0.2))
    choices = model.predict(rows).choices
    loss = 0.0
    for task in np.flatnonzero(rows["has_car"]):
        weights = np.broadcast_to(before.weights, (len(rows), before.weights.shape[1]))[task]
        draws = random.choice(len(weights), people, p=weights / weights.sum())
        noise = {"uniforms": random.random((people, 3, capabilities.leaves))}
        if capabilities.channels > 1:
            noise["nest_uniforms"] = random.random((people, capabilities.channels, 2))
        (errors,) = model.engine.run(("errors",), choices, np.full(people, task), **noise)

        utilities = [state.utilities[task][:, draws].T for state in (before, after)]
        cost_slope = (utilities[1] - utilities[0])[:, suite.CAR] / 0.2
        change = (utilities[1] + errors).max(axis=1) - (utilities[0] + errors).max(axis=1)
        loss += np.mean(change / -cost_slope)
    welfare = model.scenario(rows, changes={"cost": {"car": "cost + 0.2"}}).welfare
    assert welfare.total == pytest.approx(loss, rel=0.01)


@pytest.mark.gpu
def test_cuda_gives_the_same_fit(model, case):
    on_gpu = fitted(case, device="cuda")
    assert on_gpu.manifest.lineage.device == "cuda"
    assert suite.log_likelihood(on_gpu) == pytest.approx(suite.log_likelihood(model), rel=0.01)


@pytest.mark.parametrize("structure", [{}, SCALED, NESTED], ids=["logit", "scaled", "nested"])
def test_a_toll_is_worth_the_area_under_demand_where_money_differs_by_alternative(structure):
    written = spec() | structure
    written["utilities"] = written["utilities"] | {"car": {"asc_car": "1", "b_car_cost": "cost"}}
    model = fit(TABLE, written | {"fixed": written.get("fixed", {}) | {"b_car_cost": -0.15}})
    tolls = np.linspace(0, 4, 41)
    demand = [probabilities(model, FEW.with_columns(pl.col("car_cost") + toll))[:, 1].sum() for toll in tolls]
    welfare = model.scenario(FEW, changes={"cost": {"car": "cost + 4"}}).welfare
    assert welfare.total == pytest.approx(-simpson(demand, x=tolls), rel=1e-6)


def test_a_fast_path_that_is_not_the_graph_is_never_served(monkeypatch):
    monkeypatch.setattr(graph, "link_name", lambda training: "logit")
    with pytest.raises(FitError, match="served probabilities differ"):
        fit(TABLE, spec() | NESTED)
