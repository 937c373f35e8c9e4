"""Mistakes are refused or flagged, by name."""

import pickle

import polars as pl
import pytest

from tastemix.models import FitError, InputError, TastemixWarning, fit
from tastemix.models.errors import Problem
from tastemix.models.training.check import check

from ..surveys import LONG, TRAITS, UTILITIES, long_table, spec, warnings, wide_table

WIDE_TABLE = wide_table()
LONG_TABLE = long_table(WIDE_TABLE)
FIRST_TASK = (pl.col("id") == 1) & (pl.col("trip") == 1)
SHIFTED = {"family": "mnl", "shifted": ["b_time"]}
MDN = {"family": "mdn_logit", "steps": 20}


def changed(table, where, **values):
    columns = {name: pl.when(where).then(pl.lit(value)).otherwise(name) for name, value in values.items()}
    return table.with_columns(**columns)


def wide(**values):
    return changed(WIDE_TABLE, (pl.col("id") == 2) & (pl.col("trip") == 1), **values)


REFUSED = [
    (wide(mode="car", has_car=0), spec(), "chosen_unavailable", "row 7"),
    (LONG_TABLE, spec(LONG, {"availability": "id != 3"}), "nothing_available", r"6 tasks, such as id/trip = \[3, 1\]"),
    (changed(LONG_TABLE, FIRST_TASK, chosen=0), spec(LONG), "no_choice", r"\[1, 1\]"),
    (changed(LONG_TABLE, FIRST_TASK, chosen=1), spec(LONG), "several_choices", r"\[1, 1\]"),
    (
        LONG_TABLE,
        spec(LONG, {"outside_option": "none", "filter": "alt != 'bus'"}),
        "no_choice",
        "filter drops the chosen",
    ),
    (LONG_TABLE, spec(LONG, {"person": None}), "repeated_alternative", "give the person column"),
    (wide(trip=2), spec(), "repeated_task", r"\(7, 8\)"),
    (wide(mode="tram"), spec(), "unknown_alternative", "'tram' in row 7"),
    (wide(bus_time=None), spec(), "bad_cell", "'bus_time' is empty in row 7"),
    (wide(bus_time="12 min"), spec(), "bad_cell", r"'bus_time' is not a number \('12 min'\) in row 7"),
    (wide(bus_cost=float("inf")), spec(), "bad_cell", "'bus_cost' is not a number"),
    (wide(bus_cost=-1e308), spec(), "bad_cell", "'bus_cost' is not a number"),
    (wide(id=None), spec(), "bad_cell", "'id' is empty in row 7"),
    (wide(age=None), spec(data={"filter": "age != 6"}), "bad_cell", "'age' is empty in row 7"),
    (wide(has_car=2), spec(), "not_a_condition", "availability.car.*is 2 in row 7"),
    (wide(age=-1), spec(data={"weight": "age"}), "bad_weight", "negative in row 7"),
    (wide(age=99), spec(data={"weight": "age"}), "varies_within_person", "such as 2. .*'cluster'"),
    (wide(age=99), spec(characteristics=TRAITS, model=MDN), "varies_within_person", "'age'.*interaction"),
    (LONG_TABLE, spec(LONG, characteristics={"time": "number"}, model=MDN), "varies_within_task", "'time'"),
    (WIDE_TABLE, spec(data={"filter": "age > 500"}), "no_rows", "leaves no rows"),
    (WIDE_TABLE.rename({"bus_cost": "bus_costs"}), spec(), "unknown_column", "Did you mean 'bus_costs'"),
    (WIDE_TABLE, spec(terms={"b": "log(cost)"}), "not_finite", r"b \('log\(cost\)'\)"),
    (WIDE_TABLE, spec(terms={"b_age": "age"}), "not_identified", "b_age cannot be estimated"),
    (WIDE_TABLE, spec(utilities=UTILITIES | {"bus": {"asc_bus": "1"}}), "not_identified", "asc_car, asc_walk, asc_bus"),
    (WIDE_TABLE, spec(terms={"b_minus": "-time"}), "not_identified", "b_time, b_minus cannot be told apart"),
    (WIDE_TABLE, spec(data={"filter": "mode != 'walk'"}), "not_identified", "asc_walk has no finite estimate"),
    (WIDE_TABLE, spec(terms={"b": "car_time ** 2"}), "invalid_field", "Write 'time' in its place"),
    (WIDE_TABLE, spec(terms={"b": "mode == 'car'"}), "invalid_field", "cannot read the choice column"),
    (LONG_TABLE, spec(LONG, terms={"b": "Time ** 2"}), "invalid_field", "differ only in case"),
    (WIDE_TABLE, spec(data={"attributes": {"time": {"bus": "1"}}}), "invalid_field", "'time', which 'car' lacks"),
    (WIDE_TABLE, spec(utilities={"cars": {"asc": "1"}}), "invalid_field", "Did you mean 'car'"),
    (LONG_TABLE, spec(LONG, utilities={"cars": {"asc": "1"}}), "unknown_alternative", "Did you mean 'car'"),
    (WIDE_TABLE, spec(data={"variables": {"a": "b", "b": "a"}}), "invalid_field", "through itself"),
    (WIDE_TABLE, spec(terms={"b": "category(income, base='rich') * time"}), "unknown_category", "no level 'rich'"),
    (WIDE_TABLE, spec(model={"family": "mnl", "hidden": [3]}), "unknown_field", "hidden"),
    (WIDE_TABLE, spec(model={"family": "probit"}), "invalid_field", "mdn_logit"),
    (WIDE_TABLE, spec(model={"family": "mixed_logit", "random": ["b_tim"]}), "unknown_name", "Did you mean 'b_time'"),
    (
        WIDE_TABLE,
        spec(model={"family": "mixed_logit", "random": ["b_time"]}, fixed={"b_time": 1}),
        "unknown_name",
        "b_time.mu",
    ),
    (
        WIDE_TABLE,
        spec(model=MDN | {"random": ["b_time"]}, fixed={"b_time": 1}),
        "invalid_field",
        "also in model.random",
    ),
    (
        WIDE_TABLE,
        spec(model={"family": "hybrid", "random": {"b_time": {"sign": "negative"}}}),
        "invalid_field",
        "no signs",
    ),
    (WIDE_TABLE, spec(estimation={"split": {"test": 20}}), "invalid_field", "share"),
    (WIDE_TABLE, spec(estimation={"split": {"test": "age > 500"}}), "empty_split", "selects no task"),
    (WIDE_TABLE, spec(model=MDN, estimation={"starts": 3}), "invalid_field", "trains once"),
    (WIDE_TABLE, spec(estimation={"draws": 10**9}), "invalid_field", "estimation.draws"),
]


@pytest.mark.parametrize(("table", "written", "code", "cause"), REFUSED, ids=[f"{row[2]}: {row[3]}" for row in REFUSED])
def test_refused_before_fitting(table, written, code, cause):
    stages = []
    with pytest.raises(InputError, match=cause) as refusal:
        fit(table, written, on_progress=lambda share, stage: stages.append(stage))
    assert refusal.value.code == code
    assert set(stages) <= {"checking"}


def test_all_mistakes_in_the_data_are_reported_at_once():
    table = changed(wide(mode="tram", bus_time=None), pl.col("id") == 3, walk_time=None)
    found = check(table, spec())
    assert not found.ok
    assert [error.code for error in found.errors] == ["unknown_alternative", "bad_cell", "bad_cell"]
    assert "6 rows (13, 14, 15, 16, 17 and 1 more)" in found.errors[2].detail


def mixed(distribution="normal", **options):
    return {"family": "mixed_logit", "random": {"b_time": {"distribution": distribution}}} | options


SEPARATED = LONG_TABLE.with_columns(a=pl.col("chosen") + pl.col("time") % 7, b=pl.col("time") % 7)
FLAGGED = [
    (WIDE_TABLE, spec(characteristics=TRAITS), "unused_characteristics"),
    (WIDE_TABLE, spec(data={"filter": "income != 'hgih'"}), "unmatched_text"),
    (WIDE_TABLE, spec(estimation={"split": {"test": "trip == 1"}}), "split_by_row"),
    (changed(LONG_TABLE, FIRST_TASK & (pl.col("alt") == "bus"), alt="bus."), spec(LONG), "rare_alternative"),
    (wide(income="<b>high</b>"), spec(characteristics=TRAITS, model=SHIFTED), "rare_level"),
    (wide(income="hig\th"), spec(characteristics=TRAITS, model=SHIFTED), "rare_level"),
    (WIDE_TABLE, spec(data={"cluster": "income"}), "few_clusters"),
    (WIDE_TABLE, spec(model=mixed("lognormal")), "wrong_sign"),
    (WIDE_TABLE, spec(model=mixed("lognormal")), "worse_than_mnl"),
    (WIDE_TABLE, spec(model=mixed(), estimation={"draws": 2}), "too_few_draws"),
    (SEPARATED, spec(LONG, terms={"a": "a", "b": "b"}), "not_converged"),
    (SEPARATED, spec(LONG, terms={"a": "a", "b": "b"}, model=mixed()), "not_converged"),
]


@pytest.mark.parametrize(("table", "written", "code"), FLAGGED, ids=[row[2] for row in FLAGGED])
def test_flagged(table, written, code):
    assert code in warnings(fit(table, written))


def test_a_sound_fit_has_no_warnings():
    assert not warnings(fit(WIDE_TABLE, spec(model=mixed("negative_lognormal"))))


def test_starts_that_end_apart_are_counted():
    model = fit(WIDE_TABLE, spec(model={"family": "latent_class", "classes": 5}, estimation={"replicates": 0}))
    found = model.manifest.diagnostics
    assert 1 <= found.starts_at_best < found.starts == 10
    assert f"{found.starts_at_best} of 10 starts reached" in model.summary()


def test_a_fit_that_did_not_converge_says_so_everywhere():
    with pytest.warns(TastemixWarning, match="Do not use these estimates"):
        model = fit(SEPARATED, spec(LONG, terms={"a": "a", "b": "b"}))
    with pytest.warns(TastemixWarning):
        model.vot().frame()
    assert "NOT A CLEAN FIT" in repr(model)
    assert model.manifest.diagnostics.converged is False
    assert model.manifest.parameters["a"].std_error is None
    for answer in (model.predict(SEPARATED), model.coefficients(), model.vot(), model.elasticities(attribute="time")):
        # Time and cost have no part in these choices, so the value of time may also warn of their signs.
        assert [notice.code for notice in answer.warnings if notice.code != "wrong_sign"] == ["not_converged"]


def test_a_fit_that_did_not_converge_has_no_intervals():
    with pytest.raises(InputError, match="did not converge"):
        fit(SEPARATED, spec(LONG, terms={"a": "a", "b": "b"})).vot(uncertainty=True)


def test_a_start_with_no_likelihood_fails():
    with pytest.raises(FitError, match="not finite at the start"):
        fit(WIDE_TABLE, spec(model=mixed("negative_lognormal"), start={"b_time.mu": 1000}))


@pytest.fixture(scope="module")
def neural():
    terms = {"b_long": "time >= 60", "b_dear": "fare > 5"}
    written = spec(LONG, terms=terms, characteristics=TRAITS, model=MDN | {"random": ["b_time"]})
    return fit(LONG_TABLE.with_columns(fare="cost"), written)


ROWS = LONG_TABLE.filter(FIRST_TASK).with_columns(fare="cost")


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        (lambda model: model.predict(ROWS.with_columns(income=pl.lit("rich"))), "'rich'.*training never saw"),
        (lambda model: model.predict(changed(ROWS, pl.col("alt") == "bus", alt="tram")), "'tram' in row 1"),
        (lambda model: model.predict(ROWS.drop("time")), "no column 'time'"),
        (lambda model: model.predict([]), "no rows"),
        (lambda model: model.elasticities(attribute="tme"), "enters no utility. Did you mean 'time'"),
        (lambda model: model.elasticities(attribute="fare"), "only through comparisons"),
        (lambda model: model.vot(attribute="age"), "shapes tastes"),
        (lambda model: model.vot(cost_of="tram"), "'tram' is not an alternative"),
        (lambda model: model.vot(by="time"), "differs between the rows"),
        (lambda model: model.vot(scael=60), "scael: there is no such field"),
    ],
)
def test_a_wrong_question_is_refused(neural, question, cause):
    with pytest.raises(InputError, match=cause):
        question(neural)


def test_a_network_warns_far_outside_its_training_range(neural):
    assert not neural.predict(ROWS).warnings
    (warning,) = neural.predict(ROWS.with_columns(age=400)).warnings
    assert "'age' is far outside its training range" in warning.detail


def test_an_error_crosses_between_processes_whole():
    error = pickle.loads(pickle.dumps(InputError.of([Problem("first", "One."), Problem("second", "Two.")])))
    assert (type(error), error.code, str(error), len(error.problems)) == (InputError, "first", "One.\nTwo.", 2)


def test_two_spellings_of_one_column_are_named():
    with pytest.raises(InputError, match="'Has car' and 'has_car' differ only"):
        fit(WIDE_TABLE, spec(terms={"b": "time * (has_car + `Has car`)"}))
