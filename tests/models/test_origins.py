"""A fit does not depend on where a column's zero lies, or on a few huge values."""

import polars as pl
import pytest

from tastemix.models import fit

from ..surveys import UTILITIES, estimates, log_likelihood, spec, warnings, wide_table

TABLE = wide_table(300).with_columns(year=pl.col("id") % 3 - 1)
TREND = {"utilities": UTILITIES | {"car": {"asc_car": "1", "b_year": "year"}}}
YEAR = {"characteristics": {"year": "number"}}
TIME = {"random": ["b_time"]}
CLASSES = {"family": "latent_class", "shared": ["b_cost", "asc_car", "asc_walk"]}
CASES = {
    "a logit": ("b_year", TREND),
    "a mixed logit": ("b_year", TREND | {"model": {"family": "mixed_logit"} | TIME}),
    "a grid": ("b_year", TREND | {"model": {"family": "logit_mixed", "order": 2} | TIME}),
    "nests": ("b_year", TREND | {"nests": {"slow": {"members": ["bus", "walk"]}}, "fixed": {"slow.lambda": 0.8}}),
    "classes": ("b_year", TREND | {"model": CLASSES | {"shared": [*CLASSES["shared"], "b_year"]}}),
    "a shift": ("b_time.year", YEAR | {"model": {"family": "mixed_logit", "shifted": ["b_time"]} | TIME}),
    "membership": ("class2.year", YEAR | {"model": CLASSES}),
}


@pytest.mark.parametrize(("name", "sections"), CASES.values(), ids=CASES)
def test_a_year_gives_the_fit_of_a_centred_one(name, sections):
    centred, calendar = (fit(TABLE.with_columns(pl.col("year") + origin), spec() | sections) for origin in (0, 2019))
    assert warnings(calendar) == warnings(centred)
    assert calendar.manifest.diagnostics.converged
    assert log_likelihood(calendar) == pytest.approx(log_likelihood(centred), abs=0.05)

    error = estimates(centred, "std_error")[name]
    assert abs(estimates(calendar)[name]) == pytest.approx(abs(estimates(centred)[name]), abs=0.02 * error)
    assert estimates(calendar, "std_error")[name] == pytest.approx(error, rel=0.02)
    assert calendar.vot(uncertainty=True).overall.intervals["mean"] == pytest.approx(
        centred.vot(uncertainty=True).overall.intervals["mean"], rel=0.02
    )


@pytest.mark.parametrize("model", [{"family": "mnl"}, {"family": "mixed_logit", "random": ["asc_walk"]}])
@pytest.mark.parametrize("huge", [1e5, 1e9])
def test_a_huge_time_and_cost_are_as_good_as_an_unavailable_car(model, huge):
    is_odd = (pl.col("id") % 100 == 1) & (pl.col("mode") != "car")
    closed = fit(TABLE.with_columns(has_car=pl.col("has_car") * ~is_odd), spec(model=model))
    coded = TABLE.with_columns(
        pl.when(is_odd).then(huge).otherwise(name).alias(name) for name in ("car_time", "car_cost")
    )
    found = fit(coded, spec(model=model))
    assert not warnings(found)
    for field in ("estimate", "std_error"):
        for name in ("b_time", "b_cost"):
            assert estimates(found, field)[name] == pytest.approx(estimates(closed, field)[name], rel=0.01)
