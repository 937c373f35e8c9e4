"""The stand-alone graph, on ONNX Runtime alone."""

import numpy as np
import onnx
import polars as pl
import pytest

from tastemix.models import fit

from ..conftest import public_file
from ..public_data import swissmetro
from ..surveys import LONG, TRAITS, long_table, probabilities, run_standalone, spec, wide_table

WIDE_TABLE = wide_table().with_columns(
    car_time=pl.when(pl.col("has_car") == 1).then("car_time"), base=pl.col("age") // 20
)
LONG_TABLE = long_table(WIDE_TABLE)
SHIFTED = {"characteristics": TRAITS, "model": {"family": "mnl", "shifted": ["b_time"]}}
PLAIN = {"*": {"b_time": "time", "b_cost": "cost"}}
INSIDE = PLAIN | {"walk": {"asc_none": "1", "b_age": "age"}}
RICH = {"variables": {"rich": "income in ['high', 'very (high)']", "band": "time > 30"}}
FARES = {"bus": "bus_cost * (not rich) + min(age, 30) ** 0.5", "car": "abs(-car_cost) / exp(age / 40)", "walk": "0"}
CASES = {
    "wide": (WIDE_TABLE, spec(**SHIFTED)),
    "wide with expressions": (
        WIDE_TABLE,
        spec(
            data=RICH
            | {
                "attributes": spec()["data"]["attributes"]
                | {"cost": FARES, "kind": {"bus": "'a'", "car": "'b'", "walk": "income"}},
                "availability": {"car": "not empty(car_time) and (has_car or age > 99)"},
            },
            terms={"b_band": "category(band)", "b_kind": "(kind == 'low') * time", "b_age": "category(base) * time"},
        ),
    ),
    "constants alone": (WIDE_TABLE, spec(utilities={"car": {"asc": "1"}})),
    "long": (LONG_TABLE, spec(LONG, RICH, terms={"b": "rich * cost"}, **SHIFTED)),
    "long with no labels": (LONG_TABLE, spec(LONG, utilities=PLAIN)),
    "long with conditions": (
        LONG_TABLE,
        spec(LONG, {"availability": {"walk": "chosen or time < 60"}}, utilities=PLAIN),
    ),
    "long with codes": (
        LONG_TABLE.with_columns(pl.col("alt").replace_strict({"bus": 7, "car": 3, "walk": 5})),
        spec(LONG, {"alternatives": {"bus": 7, "car": 3, "walk": 5}, "availability": "chosen or time < 60"}),
    ),
    "an outside option with some rows": (
        LONG_TABLE.filter((pl.col("alt") != "walk") | (pl.col("id") < 50)),
        spec(LONG, {"outside_option": "walk"}, utilities=INSIDE),
    ),
}


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_tables_own_columns_give_the_same_answers(case, calibrated):
    table, written = CASES[case]
    model, table = fit(table, written), table.sample(fraction=1, shuffle=True, seed=0)
    model = model.calibrate(shares={"bus": 0.6}) if calibrated else model
    onnx.checker.check_model(model.standalone(), full_check=True)
    found, logsums = run_standalone(model, table)
    if written["data"].get("layout") == "long":
        names = {code: name for name, code in written["data"].get("alternatives", {}).items()}
        rows = table.select(person="id", task="trip", alternative=pl.col("alt").cast(str).replace(names))
        expected = rows.join(model.predict(table).frame("long"), on=rows.columns, maintain_order="left")
        np.testing.assert_allclose(found, expected["probability"], rtol=1e-10)
    else:
        expected = model.predict(table).frame()
        np.testing.assert_allclose(found, probabilities(model, table), rtol=1e-10)
    np.testing.assert_allclose(logsums, expected["logsum"], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "cells", [{"income": "rich"}, {"income": ""}, {"has_car": 2}, {"bus_time": None}, {"age": None}]
)
def test_a_task_that_would_be_refused_gets_nan(cells):
    model = fit(
        WIDE_TABLE,
        spec(characteristics=TRAITS, model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0}),
    )
    rows = WIDE_TABLE.head(2).with_columns(pl.col("income").str.to_uppercase() + " ").to_dicts()
    found, logsums = run_standalone(model, pl.DataFrame([rows[0] | cells, rows[1]]))
    assert np.isnan([*found[0], logsums[0]]).all()
    np.testing.assert_allclose(found[1:], probabilities(model, rows[1:]))


@pytest.mark.parametrize("case", ["long", "long with no labels", "long with codes"])
def test_a_task_with_a_repeated_alternative_gets_nan(case):
    table, written = CASES[case]
    model, (first, second, *_) = fit(table, written), table.partition_by("id", "trip")
    found, _ = run_standalone(model, pl.concat([second, first, first.head(1)]))
    np.testing.assert_allclose(found[: len(second)], run_standalone(model, second)[0])
    assert np.isnan(found[len(second) :]).all()


def test_swissmetro_as_it_comes():
    public_file("swissmetro.dat")
    table, written = swissmetro()
    model = fit(table, written | {"model": written["model"] | {"steps": 20}, "estimation": {"replicates": 0}})
    rows = table.filter(pl.col("AGE") != 6, pl.col("PURPOSE") != 9)[::10]
    np.testing.assert_allclose(run_standalone(model, rows)[0], model.predict(rows).probabilities, rtol=1e-10)
