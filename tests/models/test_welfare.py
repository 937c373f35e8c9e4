"""Welfare against the area under the model's own demand curve, and against integrals of our own."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import softmax

from tastemix.models import fit

from ..surveys import NESTED, estimates, probabilities, spec, wide_table

TABLE = wide_table(200)
FEW = TABLE.head(30)
COSTS = ["cost", "log(cost + 0.1)", "sqrt(cost)", "max(cost - 4, 0) + cost / 3", "cost + 2 * (cost > 3)"]


@cache
def with_cost(term, nested=False):
    nests = {name: NESTED[name] for name in ("nests", "fixed")} | {"parameters": {"share": {"bounds": [0, 1]}}}
    return fit(TABLE, spec(terms={"b_cost": term}) | (nests if nested else {}))


def area(model, bus_change, car_change=0.0, steps=2000):
    """Integrate by the midpoint rule, which no kink or step can mislead."""
    shares = (np.arange(steps) + 0.5) / steps
    changes = FEW.select(bus=bus_change, car=car_change + 0 * pl.col("id")).to_numpy()
    rows = pl.concat([FEW] * steps).with_columns(id=pl.int_range(pl.len()))
    moved = (shares[:, None, None] * changes).reshape(-1, 2)
    rows = rows.with_columns(pl.col("bus_cost") + moved[:, 0], pl.col("car_cost") + moved[:, 1])
    demand = probabilities(model, rows).reshape(steps, len(FEW), 3).mean(axis=0)
    return -(demand[:, :2] * changes).sum()


@pytest.mark.parametrize("term", COSTS)
def test_free_travel_is_worth_the_area_under_demand(term):
    model = with_cost(term)
    free, half = (model.scenario(FEW, changes={"cost": {"bus": f"cost * {left}"}}).welfare for left in (0, 0.5))
    assert free.total == pytest.approx(area(model, -pl.col("bus_cost")), rel=5e-4)
    assert free.total > half.total > 0


@pytest.mark.parametrize("nested", [False, True])
def test_several_prices_move_together(nested):
    model = with_cost("log(cost + 0.1)", nested)
    found = model.scenario(FEW, changes={"cost": {"bus": "cost / 4", "car": "cost + 5"}}).welfare
    assert found.total == pytest.approx(area(model, -0.75 * pl.col("bus_cost"), 5.0), rel=5e-4)


def test_a_prohibitive_toll_costs_what_closing_the_road_does():
    """Demand is gone within the first hundredth of the path."""
    model = with_cost("cost")
    curved = with_cost("cost + max(cost - 500, 0)")
    closed = model.scenario(FEW, availability={"car": "0"}).welfare.total
    assert curved.scenario(FEW, changes={"cost": {"car": "cost + 5000"}}).welfare.total == pytest.approx(
        closed, rel=1e-4
    )


@settings(max_examples=25)
@given(term=st.sampled_from(COSTS), charge=st.floats(0.01, 100), mode=st.sampled_from(["bus", "car"]))
def test_a_charge_costs_between_its_revenue_and_what_base_demand_would_pay(term, charge, mode):
    answer = with_cost(term).scenario(
        FEW, changes={"cost": {mode: f"cost + {charge}"}}, revenue={mode: {"scenario": charge}}
    )
    assert answer.change.total_revenue < -answer.welfare.total < charge * answer.base.totals[mode]
    assert answer.welfare.revenue_change == pytest.approx(answer.change.total_revenue)


def test_time_and_price_together_follow_the_straight_path():
    model = with_cost("log(cost + 1)")
    b = estimates(model)
    (row,) = FEW.filter(has_car=1).head(1).to_dicts()
    time = np.array([row["bus_time"], row["car_time"], row["walk_time"]])

    def worth_of_a_step(share):
        cost = np.array([row["bus_cost"] + 6 * share, row["car_cost"], 0])
        utility = b["b_time"] * (time - [8 * share, 0, 0]) + b["b_cost"] * np.log(cost + 1)
        on_the_bus = softmax(utility + np.array([0, b["asc_car"], b["asc_walk"]]))[0]
        return on_the_bus * (8 * b["b_time"] / (b["b_cost"] / (cost[0] + 1)) - 6)

    found = model.scenario([row], changes={"cost": {"bus": "cost + 6"}, "time": {"bus": "time - 8"}}).welfare
    assert found.total == pytest.approx(quad(worth_of_a_step, 0, 1)[0], rel=5e-3)


def test_a_price_that_is_a_sum_of_attributes():
    data = {"attributes": spec()["data"]["attributes"] | {"toll": {"bus": "0", "car": "age / 50", "walk": "0"}}}
    data["variables"] = {"price": "cost + toll"}
    model = fit(TABLE, spec(data=data, terms={"b_cost": "sqrt(price)"}))
    by_toll, by_cost = (
        model.scenario(FEW, changes={name: {"car": f"{name} + 4"}}, cost="price") for name in ("toll", "cost")
    )
    assert "Only prices change" in by_toll.method
    assert by_toll.welfare.total == pytest.approx(area(model, 0.0 * pl.col("id"), 4.0), rel=5e-4)
    assert by_cost.welfare.total == pytest.approx(by_toll.welfare.total)


def test_a_class_that_ignores_cost_still_pays_a_toll():
    model = fit(TABLE, spec(model={"family": "latent_class"}, fixed={"b_cost.class1": 0}, estimation={"starts": 1}))
    revenue = {"car": {"scenario": 2}}
    toll = model.scenario(FEW, changes={"cost": {"car": "cost + 2"}}, revenue=revenue).welfare
    assert toll.share_defined == pytest.approx(1)
    assert toll.total == pytest.approx(area(model, 0.0 * pl.col("id"), 2.0), rel=5e-4)

    # With time too, that class has no value in money, so the revenue beside the total leaves it out as well.
    both = model.scenario(FEW, changes={"cost": {"car": "cost + 2"}, "time": {"car": "time - 1"}}, revenue=revenue)
    assert both.welfare.share_defined == pytest.approx(estimates(model)["class2.share"])
    assert 0 < both.welfare.revenue_change < both.change.total_revenue
