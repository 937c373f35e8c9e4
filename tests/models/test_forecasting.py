"""Scenarios, calibration and simulation, against closed forms and brute force."""

import gc

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from tastemix.models import InputError, Model, fit
from tastemix.models.data.keys import combine, key_of
from tastemix.models.data.table import Table

from ..surveys import LONG, MODES, TRAITS, estimates, long_table, probabilities, spec, wide_table

TABLE = wide_table(300).with_columns(w=pl.col("id") % 9 + 1)
LONG_TABLE = long_table(TABLE)
TOLL = {"cost": {"car": "cost + 2"}}
WEIGHT = TABLE["w"].to_numpy()


def column(suffix):
    return np.column_stack([TABLE.get_column(f"{mode}_{suffix}", default=0.0 * TABLE["id"]) for mode in MODES])


TIME, COST = column("time"), column("cost")
CLOSED = np.where(TABLE["has_car"].to_numpy()[:, None] == 0, [0, -np.inf, 0], 0)


@pytest.fixture(scope="module")
def logit():
    return fit(TABLE, spec())


def utility(model, cost=COST, time=TIME):
    b = estimates(model)
    return b["b_time"] * time + b["b_cost"] * cost + [0, b["asc_car"], b["asc_walk"]] + CLOSED


def given_tastes(random, **fixed):
    constants = {"asc_car": 0.5, "asc_walk": -1}
    written = spec(model={"family": "mixed_logit", "random": random}, fixed=constants | fixed)
    return fit(TABLE, written)


def test_a_logit_scenario_is_the_closed_form(logit):
    before, after = utility(logit), utility(logit, COST + np.array([0, 2, 0]))
    change = (logsumexp(after, axis=1) - logsumexp(before, axis=1)) / -estimates(logit)["b_cost"]
    revenue = {"car": {"scenario": "2"}, "bus": "cost"}
    found = logit.scenario(TABLE, changes=TOLL, weight="w", revenue=revenue, by="income")

    assert found.welfare.total == pytest.approx(WEIGHT @ change, rel=1e-8)
    assert (found.welfare.share_defined, found.welfare.gains, found.warnings) == (1, 0, [])
    assert found.outcomes.share_losing == pytest.approx(np.average(TABLE["has_car"], weights=WEIGHT))
    old, new = (WEIGHT[:, None] * softmax(values, axis=1) for values in (before, after))
    assert list(found.scenario.totals.values()) == pytest.approx(new.sum(axis=0))
    assert list(found.base.shares.values()) == pytest.approx(old.sum(axis=0) / WEIGHT.sum())
    assert found.scenario.revenue == pytest.approx({"car": 2 * new[:, 1].sum(), "bus": new[:, 0] @ COST[:, 0]})
    price = np.average(COST[:, 1], weights=old[:, 1])
    arcs = (new.sum(axis=0) - old.sum(axis=0)) / (new + old).sum(axis=0) / (2 / (2 * price + 2))
    assert list(found.arc_elasticities["cost"]["car"].values()) == pytest.approx(arcs)
    for segment in found.segments:
        own = (TABLE["income"] == segment.group["income"]).to_numpy()
        assert segment.welfare.total == pytest.approx(WEIGHT[own] @ change[own], rel=1e-8)


@pytest.mark.parametrize("cost", ["negative_lognormal", "normal"])
def test_welfare_with_random_tastes_is_what_simulated_people_gain(cost):
    mu, sigma = (-1, 0.5) if cost == "negative_lognormal" else (-0.4, 0.3)
    tastes = {"b_time.mu": -0.08, "b_time.sigma": 0.04, "b_cost.mu": mu, "b_cost.sigma": sigma}
    model = given_tastes({"b_time": {}, "b_cost": {"distribution": cost}}, **tastes)
    found = model.scenario(changes={"time": {"bus": "time * 0.7"}} | TOLL)

    random, shape = np.random.default_rng(0), (2000, len(TABLE), 1)
    b_time, b_cost = random.normal(-0.08, 0.04, shape), random.normal(mu, sigma, shape)
    b_cost = -np.exp(b_cost) if cost == "negative_lognormal" else b_cost
    before = b_time * TIME + b_cost * COST + [0, 0.5, -1] + CLOSED + random.gumbel(size=(*shape[:2], 3))
    after = before + b_time * TIME * [-0.3, 0, 0] + b_cost * [0, 2, 0]
    defined = b_cost[..., 0] < -found.threshold
    money = ((after.max(axis=2) - before.max(axis=2)) / -b_cost[..., 0])[defined]
    assert found.welfare.mean == pytest.approx(money.mean(), rel=0.03 if cost == "normal" else 0.01)
    assert found.welfare.share_defined == pytest.approx(defined.mean(), abs=0.002)
    assert found.welfare.weight_left_out == pytest.approx(len(TABLE) * (1 - found.welfare.share_defined))
    assert found.threshold == model.vot().threshold
    assert found.welfare.undefined["cost_positive"] == pytest.approx(
        model.vot().overall.undefined.cost_positive, abs=0.005
    )
    if cost == "normal":
        assert model.scenario(changes={"time": "time * 0.7"}, threshold=0).welfare.total is None
        assert model.scenario(changes=TOLL, threshold=0).welfare.share_defined == 1


@pytest.mark.parametrize("term", ["cost", "log(cost + 3)"])
def test_a_toll_costs_the_area_under_the_demand_curve_whatever_the_form_of_cost(term):
    utilities = {"*": {"b_time": "time"}, "bus": {"b_bus": term}, "car": {"b_car": term, "asc": "1"}}
    model = fit(TABLE, spec(utilities=utilities, fixed={"b_bus": -0.1}))
    tolls, weights = np.polynomial.legendre.leggauss(8)
    demand = [probabilities(model, TABLE.with_columns(pl.col("car_cost") + 1 + toll))[:, 1].sum() for toll in tolls]
    assert model.scenario(changes=TOLL).welfare.total == pytest.approx(-weights @ demand, rel=1e-6)


def test_a_new_alternative_and_a_closed_one(logit):
    found = logit.scenario(
        add={"express": "bus"}, changes={"time": {"express": "time / 2"}}, availability={"car": "has_car and age > 40"}
    )
    after = np.column_stack([utility(logit), utility(logit, time=TIME / 2)[:, 0]])
    after[TABLE["age"] <= 40, 1] = -np.inf
    assert found.scenario.shares == pytest.approx(
        dict(zip([*MODES, "express"], softmax(after, 1).mean(0), strict=True))
    )
    change = logsumexp(after, axis=1) - logsumexp(utility(logit), axis=1)
    assert found.welfare.mean == pytest.approx(change.mean() / -estimates(logit)["b_cost"])
    assert found.outcomes.share_gaining == pytest.approx((change > 0).mean())
    assert (found.base.shares["express"], [one.code for one in found.warnings]) == (0, ["independent_errors"])


def test_long_and_wide_tables_give_one_answer():
    sections = {"terms": {"b_slow": "slow", "b_band": "category(band)"}}
    variables = {"variables": {"slow": "max(time - 40, 0)", "band": "cost > 5"}}
    asked = {
        "changes": {"time": {"*": "time + cost", "bus": "time / 2"}, "cost": {"tram": "time / 10"}},
        "add": {"tram": {"like": "car"}},
        "availability": {"walk": "age < 60"},
        "revenue": {"tram": "cost"},
    }
    wide = fit(TABLE, spec(data=variables, **sections))
    long = fit(LONG_TABLE, spec(LONG, variables, **sections))
    first, second = wide.scenario(**asked), long.scenario(LONG_TABLE.reverse(), **asked)
    assert second.scenario.totals == pytest.approx(first.scenario.totals, rel=1e-6)
    assert second.scenario.revenue == pytest.approx(first.scenario.revenue, rel=1e-6)
    assert second.welfare.total == pytest.approx(first.welfare.total, rel=1e-6)
    assert second.arc_elasticities["time"]["*"]["car"] == pytest.approx(first.arc_elasticities["time"]["*"]["car"])
    edited = LONG_TABLE.with_columns(time=pl.col("time") + pl.col("cost"), cost=pl.col("time") / 10)
    swapped = long.scenario(changes={"time": "time + cost", "cost": "time / 10"})
    assert list(swapped.scenario.totals.values()) == pytest.approx(probabilities(long, edited).sum(axis=0))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"changes": {"cots": "1"}}, "Did you mean 'cost'"),
        ({"changes": {"cost": {"cars": "1"}}}, "Did you mean 'car'"),
        ({"changes": {"cost": {"car": "1 / (age - age)"}}}, "no finite value"),
        ({"changes": {"cost": {"car": "tol"}}}, "no column 'tol'"),
        ({"availability": {"car": "1"}}, "'car' becomes available in .* all 0"),
        ({"availability": dict.fromkeys(MODES, "0")}, "No alternative is available"),
        ({"add": {"Bus": "car"}}, "cannot name a new alternative"),
        ({"cost": "fare"}, "'fare' enters no utility"),
    ],
)
def test_a_wrong_scenario_is_refused(logit, asked, cause):
    with pytest.raises(InputError, match=cause):
        logit.scenario(TABLE.with_columns(pl.col("car_time", "car_cost") * pl.col("has_car")), **asked)


def test_a_change_that_misses_says_so(logit):
    found = logit.scenario(changes={"cost": {"car": "cost + 5 * (income == 'hihg')"}})
    assert [one.code for one in found.warnings] == ["unmatched_text", "no_effect"]


@given(shares=st.lists(st.floats(0.001, 1), min_size=3, max_size=3))
@settings(max_examples=15)
def test_any_possible_targets_are_met(logit, shares):
    targets = dict(zip(MODES, np.array(shares) / sum(shares), strict=True))
    if targets["car"] >= np.average(TABLE["has_car"], weights=WEIGHT):
        with pytest.raises(InputError, match=r"only .* of the weight has it available"):
            logit.calibrate(TABLE, shares=targets, weight="w")
    else:
        found = probabilities(logit.calibrate(TABLE, shares=targets, weight="w"), TABLE)
        assert np.average(found, axis=0, weights=WEIGHT) == pytest.approx(list(targets.values()), abs=1e-7)


def test_calibration_can_be_partial_repeated_and_saved(logit, tmp_path):
    logit.calibrate(shares={"walk": 0.5}).calibrate(shares={"car": 0.1}).save(tmp_path)
    model = Model.load(tmp_path, TABLE)
    offsets = model.manifest.calibration.offsets
    assert (offsets["bus"], offsets["walk"]) == (
        0,
        logit.calibrate(shares={"walk": 0.5}).manifest.calibration.offsets["walk"],
    )
    np.testing.assert_allclose(probabilities(model, TABLE), softmax(utility(logit) + list(offsets.values()), axis=1))
    found = model.scenario(changes=TOLL, uncertainty=True)
    assert found.base.intervals["shares"]["car"] == pytest.approx([0.1, 0.1], abs=1e-4)
    assert np.ptp(found.change.intervals["points"]["car"]) > 1e-3
    assert logit.manifest.calibration is None


def test_partial_targets_that_leave_almost_nothing_are_met(logit):
    calibrated = logit.calibrate(shares={"bus": 0.5, "car": 0.499995})
    assert probabilities(calibrated, TABLE).mean(axis=0) == pytest.approx([0.5, 0.499995, 0.000005], abs=1e-7)


def test_a_model_with_no_labels_can_be_calibrated():
    model = fit(LONG_TABLE, spec(LONG, utilities={"*": {"b_time": "time", "b_cost": "cost"}}))
    calibrated = model.calibrate(shares={"bus": 0.6, "car": 0.1, "walk": 0.3})
    assert probabilities(calibrated, LONG_TABLE).mean(axis=0) == pytest.approx([0.6, 0.1, 0.3])
    rows = [{"trip": 1, "alt": name, "time": 1, "cost": 1} for name in ("bus", "new", "car")]
    found = calibrated.predict(rows).records()[0]["probabilities"]
    assert found["bus"] > found["new"] > found["car"]


@pytest.mark.parametrize("outside_option", [None, "walk"])
def test_the_offsets_of_each_replicate_have_the_level_of_the_estimates(outside_option):
    """Complete targets leave the level open, and it decides the share of an alternative that they do not name."""
    data = {"outside_option": outside_option}
    model = fit(LONG_TABLE, spec(LONG, data, utilities={"*": {"b_time": "time", "b_cost": "cost"}}))
    targets = {"bus": 0.6, "car": 0.1, "walk": 0.3}
    calibrated = model.calibrate(shares=targets)
    calibration = calibrated.manifest.calibration
    anchor = {outside_option: 1} if outside_option else targets
    weights = [anchor.get(name, 0) for name in calibration.offsets]
    assert np.array(calibration.replicate_offsets)[:, :-1] @ weights == pytest.approx(0, abs=1e-9)

    rows = [{"trip": 1, "alt": name, "time": 1, "cost": 1} for name in ("bus", "new", "car", "walk")]
    low, high = calibrated.predict(rows, uncertainty=True).records()[0]["intervals"]["new"]
    assert high - low < 0.05


@pytest.mark.parametrize(
    ("shares", "cause"),
    [
        ({"bus": 30, "car": 50, "walk": 20}, "sum to 100, and must sum to 1"),
        ({"bus": 0.5, "car": 0.5}, "leave some"),
        ({"bus": 0.5, "car": 0.5, "walk": 0}, "never gives an available alternative a share of 0"),
        ({"tram": 0.1}, "'tram' is not an alternative"),
    ],
)
def test_impossible_targets_are_refused_with_the_reason(logit, shares, cause):
    with pytest.raises(InputError, match=cause):
        logit.calibrate(shares=shares)


def test_targets_that_are_impossible_only_together():
    offers = ["abcd", "cd", "cd", "cd"]
    rows = [{"trip": trip, "alt": name, "time": 9, "cost": 1} for trip, names in enumerate(offers) for name in names]
    model = fit(LONG_TABLE, spec(LONG, utilities={"*": {"b_time": "time", "b_cost": "cost"}}))
    with pytest.raises(InputError, match=r"'a' or 'b' is 40\.0000%, but only 25\.0000%"):
        model.calibrate(rows, shares={"a": 0.2, "b": 0.2, "c": 0.3, "d": 0.3})


def test_tastes_belong_to_the_person_and_errors_to_the_task():
    model = given_tastes(["b_time"], **{"b_time.mu": 0, "b_time.sigma": 50, "b_cost": 0})
    rows = TABLE.with_columns(bus_time=10, car_time=20, walk_time=30)
    by_person = model.simulate(rows).frame().group_by("person").agg(pl.col("choice").n_unique())
    assert (by_person["choice"] == 1).mean() > 0.98
    tied = model.simulate(rows.with_columns(bus_time=30)).frame().group_by("person").agg(pl.col("choice").n_unique())
    assert (tied["choice"] > 1).mean() > 0.4
    assert not model.simulate(rows, seed=1).frame().equals(model.simulate(rows).frame())


def test_simulated_choices_follow_ids_however_they_are_typed(logit):
    expected = logit.simulate(TABLE).frame()["choice"]
    for kind in (pl.String, pl.Float64, pl.UInt16):
        assert logit.simulate(TABLE.with_columns(pl.col("id", "trip").cast(kind))).frame()["choice"].equals(expected)
    long = fit(LONG_TABLE, spec(LONG, characteristics=TRAITS))
    assert long.simulate(LONG_TABLE.reverse()).frame()["choice"].reverse().equals(expected)
    with pytest.raises(InputError, match="keyed by task id"):
        logit.simulate(TABLE.drop("trip"))


def test_keys_are_splitmix64():
    """The generator's published first output for the seed 0. Users' simulated choices depend on these."""
    assert combine(np.zeros(1, dtype=np.uint64), 0)[0] == 0xE220A8397B1DCDAF
    assert [key_of(label) for label in (12, "12", -1)] == [12, 12, 2**64 - 1]
    assert key_of("012") != key_of("12")


def test_no_answer_leaves_its_table_to_the_garbage_collector(logit):
    """A worker goes through thousands of large tables between two full collections."""
    table = TABLE[:77]
    gc.disable()
    try:
        logit.predict(table), logit.vot(table), logit.scenario(table, changes=TOLL), logit.simulate(table)
        logit.coefficients(table), logit.elasticities(table, attribute="cost")
        assert not [one for one in gc.get_objects() if type(one) is Table and len(one) == len(table)]
    finally:
        gc.enable()
