"""Tables as users bring them give the same fit as a clean one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tastemix.models import fit
from tastemix.models.kernel.panel import Panel
from tastemix.models.spec.spec import Spec
from tastemix.models.training.prepare import prepare

from ..surveys import LONG, TRAITS, estimates, log_likelihood, long_table, probabilities, spec, wide_table

WIDE_TABLE = wide_table()
LONG_TABLE = long_table(WIDE_TABLE)
MIXED = {"family": "mixed_logit", "random": ["b_time"]}
NO_CAR = pl.col("has_car") == 0


@pytest.fixture(scope="module")
def clean():
    return fit(WIDE_TABLE, spec())


def marked(yes, no):
    return LONG_TABLE.with_columns(chosen=pl.when(pl.col("chosen") == 1).then(pl.lit(yes)).otherwise(pl.lit(no)))


def padded():
    absent = long_table(WIDE_TABLE.filter(NO_CAR).with_columns(has_car=1)).filter(alt="car")
    return pl.concat([LONG_TABLE.with_columns(av=1), absent.with_columns(av=0, time=None)], how="vertical_relaxed")


SAME = {
    "long with missing rows": (LONG_TABLE, spec(LONG)),
    "long with an availability column": (padded(), spec(LONG, {"availability": "av"})),
    "shuffled long": (LONG_TABLE.sample(fraction=1, shuffle=True, seed=0), spec(LONG)),
    "ids far apart": (WIDE_TABLE.with_columns(id=pl.col("id") * 7919 % 5003), spec()),
    "people in turns": (WIDE_TABLE.sort("trip", "id"), spec()),
    "text ids": (WIDE_TABLE.with_columns(id="p" + (pl.col("id") * 7919 % 5003).cast(str)), spec()),
    "TRUE and FALSE": (marked("TRUE", "FALSE"), spec(LONG)),
    "yes and no": (marked("Yes", "no"), spec(LONG)),
    "booleans": (marked(True, False), spec(LONG)),
    "untidy labels": (
        LONG_TABLE.with_columns(
            alt=pl.when(pl.col("id") < 9).then(pl.col("alt").str.to_titlecase() + " ").otherwise("alt")
        ),
        spec(LONG),
    ),
    "codes as floats": (
        WIDE_TABLE.with_columns(pl.col("mode").replace_strict({"bus": 1.0, "car": 2.0, "walk": 3.0})),
        spec(data={"alternatives": {"bus": 1, "car": "2", "walk": "3.0"}}),
    ),
    "re-cased headers": (WIDE_TABLE.rename(lambda name: f" {name.upper().replace('_', ' ')}"), spec()),
    "junk where unavailable": (
        WIDE_TABLE.with_columns(
            car_time=pl.when(~NO_CAR).then("car_time"),
            car_cost=pl.when(NO_CAR).then(pl.lit("n/a")).otherwise(pl.col("car_cost").cast(str)),
            comment=pl.lit("=1+1"),
        ),
        spec(),
    ),
    "variables": (
        LONG_TABLE.rename({"time": "raw"}),
        spec(LONG, {"variables": {"half": "raw / 2", "time": "half * 2"}}),
    ),
    "composed and decomposed accents": (
        LONG_TABLE.with_columns(
            alt=pl.when(pl.col("alt") != "bus")
            .then("alt")
            .when(pl.col("id") < 70)
            .then(pl.lit("b\u00fcs"))
            .otherwise(pl.lit("bu\u0308s"))
        ),
        spec(LONG),
    ),
    "a backtick in a name": (LONG_TABLE.rename({"chosen": "id` + `trip"}), spec(LONG, {"choice": "id` + `trip"})),
    "pandas": (pd.DataFrame(WIDE_TABLE.to_dict(as_series=False)), spec()),
    "rows": (WIDE_TABLE.to_dicts(), spec()),
    "filtered junk": (
        pl.concat([WIDE_TABLE, WIDE_TABLE.head(3).with_columns(mode=None)]),
        spec(data={"filter": "not empty(mode)"}),
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_same_fit(form, clean):
    model = fit(*SAME[form])
    for field in ("estimate", "std_error", "cluster_std_error"):
        assert estimates(model, field) == pytest.approx(estimates(clean, field), rel=1e-6)
    assert model.manifest.metrics["train"].accuracy == clean.manifest.metrics["train"].accuracy


def test_shuffling_rows_does_not_move_a_simulated_fit():
    shuffled = LONG_TABLE.sample(fraction=1, shuffle=True, seed=1)
    first, second = fit(WIDE_TABLE, spec(model=MIXED)), fit(shuffled, spec(LONG, model=MIXED))
    assert estimates(second) == pytest.approx(estimates(first), rel=1e-3)


@pytest.mark.parametrize("model", [{"family": "mnl"}, MIXED, {"family": "mdn_logit", "steps": 40}], ids=str)
def test_the_units_of_a_column_change_only_its_coefficient(model):
    plain, scaled = (fit(LONG_TABLE.with_columns(pl.col("cost") * by), spec(LONG, model=model)) for by in (1, 10_000))
    assert log_likelihood(scaled) == pytest.approx(log_likelihood(plain), abs=1e-2)
    assert scaled.vot(scale=1e-4).overall.median == pytest.approx(plain.vot().overall.median, rel=1e-3)
    if (before := plain.manifest.parameters.get("b_cost")) is not None:
        assert scaled.manifest.parameters["b_cost"].std_error * 10_000 == pytest.approx(before.std_error, rel=1e-3)


def test_the_log_of_an_unavailable_zero_is_ignored():
    written = spec(utilities={"*": {"b_time": "log(time)"}, "car": {"b_cost": "log(cost)"}})
    zeroed = WIDE_TABLE.with_columns(pl.col("car_time", "car_cost") * pl.col("has_car"))
    model = fit(zeroed, written)
    assert estimates(model) == pytest.approx(estimates(fit(WIDE_TABLE, written)))
    assert np.isfinite(model.vot(cost_of="car").overall.mean)


def test_a_long_history_costs_no_padding():
    table = pl.concat([wide_table(100, 4), wide_table(1, 185, seed=1).with_columns(id=pl.lit(999, pl.Int64))])
    training = prepare(table, Spec.read(spec(model=MIXED)))
    assert Panel(training, training.parts["train"], True, "cpu", None).cells <= 1.25 * 3 * len(table)
    assert fit(table, spec(model=MIXED)).manifest.diagnostics.converged


def test_a_task_with_one_alternative_adds_nothing(clean):
    lone = LONG_TABLE.filter(chosen=1, trip=1).with_columns(trip=pl.lit(99, pl.Int64))
    assert estimates(fit(pl.concat([LONG_TABLE, lone]), spec(LONG))) == pytest.approx(estimates(clean), rel=1e-6)


def test_one_row_one_draw_and_one_coefficient():
    written = spec(
        LONG, utilities={"*": {"b_time": "time"}}, model=MIXED, fixed={"b_time.sigma": 0}, estimation={"draws": 1}
    )
    model, logit = fit(LONG_TABLE, written), fit(LONG_TABLE, spec(LONG, utilities=written["utilities"]))
    assert estimates(model)["b_time.mu"] == pytest.approx(estimates(logit)["b_time"], rel=1e-4)
    assert model.predict(LONG_TABLE[0]).records()[0]["probabilities"] == {"bus": pytest.approx(1)}


def test_a_row_on_a_threshold_has_the_slope_of_the_smooth_part():
    model = fit(LONG_TABLE, spec(LONG, terms={"b_long": "time >= 60"}))
    b, rows = estimates(model), LONG_TABLE.head(3).with_columns(time=60)
    assert model.vot(rows).overall.mean == pytest.approx(b["b_time"] / b["b_cost"])


def test_categories_equal_their_dummies():
    base = {"*": {"b_time": "time"}}
    dummies = fit(
        WIDE_TABLE,
        spec(utilities=base | {"car": {"b[high]": "(income == 'high') * cost", "b[low]": "(income == 'low') * cost"}}),
    )
    category = fit(WIDE_TABLE, spec(utilities=base | {"car": {"b": "category(income, base='mid') * cost"}}))
    assert estimates(category) == pytest.approx(estimates(dummies))


def test_an_outside_option_is_added_where_it_has_no_row():
    inside = {"*": {"b_time": "time", "b_cost": "cost"}, "walk": {"asc_none": "1", "b_age": "age"}}
    written = spec(LONG, {"outside_option": "walk"}, utilities=inside)
    added, listed = fit(LONG_TABLE.filter(pl.col("alt") != "walk"), written), fit(LONG_TABLE, written)
    by_hand = spec(LONG, utilities={"bus": inside["*"], "car": inside["*"], "walk": inside["walk"]})
    for model in (added, listed):
        assert estimates(model) == pytest.approx(estimates(fit(LONG_TABLE, by_hand)), rel=1e-6)
    offers = [{"trip": 1, "alt": f"new {n}", "time": 20, "cost": 3, "age": 40} for n in range(7)]
    found = added.predict(offers).records()[0]["probabilities"]
    b = estimates(added)
    odds = np.exp(20 * b["b_time"] + 3 * b["b_cost"] - b["asc_none"] - 40 * b["b_age"])
    assert len(found) == 8
    assert found["walk"] == pytest.approx(1 / (1 + 7 * odds))


def test_prediction_needs_only_what_the_model_reads():
    model = fit(
        WIDE_TABLE.with_columns(w=2),
        spec(data={"weight": "w"}, characteristics=TRAITS, model={"family": "mnl", "shifted": ["b_time"]}),
    )
    rows = WIDE_TABLE.filter(NO_CAR, income="mid")
    bare = rows.drop("mode", "id", "trip", "car_time", "car_cost").to_dicts()
    np.testing.assert_array_equal(probabilities(model, bare), probabilities(model, rows))
    b = estimates(model)
    found = model.coefficients([{"income": "MID", "age": 30}]).coefficients["b_time"].mean
    assert found == pytest.approx(b["b_time"] + b["b_time.income[mid]"] + 30 * b["b_time.age"])


def test_every_family_gets_the_same_split_by_cluster():
    table, split = WIDE_TABLE.with_columns(home=pl.col("id") // 3), {"split": {"test": 0.2}, "seed": 5}
    logit, neural = (
        prepare(table, Spec.read(spec(data={"cluster": "home"}, model={"family": family}, estimation=split))).parts
        for family in ("mnl", "mdn_logit")
    )
    np.testing.assert_array_equal(logit["test"], neural["test"])
    assert list(logit) == ["train", "test"]
    homes = [set(table["home"].gather(tasks)) for tasks in neural.values()]
    assert list(map(len, homes)) == [33, 8, 10]
    assert len(set.union(*homes)) == 51
