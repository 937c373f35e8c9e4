"""Many alternatives: elasticities for some of them or by group, and queries whose cost grows only in proportion."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from tastemix.models import FitError, InputError, Model, fit
from tastemix.models.queries.parts import responses
from tastemix.models.queries.parts.market import Market
from tastemix.models.serving import profiles
from tastemix.models.serving.outputs import Outputs
from tastemix.models.serving.population import Rows, read_population

from ..surveys import spec, wide_table


def trips(tasks, zones, offered=None, seed=0):
    """A long table of destinations. Each task has `offered` of the zones, or all, and a few of those are closed."""
    random = np.random.default_rng(seed)
    zone = random.random((tasks, zones)).argsort(axis=1)[:, :offered]
    trip = np.arange(tasks)[:, None] + 0 * zone
    time, cost = random.uniform(0.2, 3, (2, *zone.shape))
    is_open = random.random(zone.shape) < 0.9
    is_open[:, 0] = True
    b_time = random.normal(-1.5, 0.8, tasks)[trip // 4]
    utility = np.where(is_open, b_time * time - cost + random.gumbel(size=zone.shape), -np.inf)
    columns = {"id": trip // 4, "trip": trip, "zone": zone, "time": time, "cost": cost, "open": is_open.astype(int)}
    columns |= {"chosen": (utility == utility.max(axis=1, keepdims=True)).astype(int), "region": zone % 3}
    columns |= {"size": trip % 3 + 1, "half": trip % 2}
    return pl.DataFrame({name: values.ravel() for name, values in columns.items()})


DATA = {"layout": "long", "choice": "chosen", "alternative": "zone", "person": "id", "task": "trip"}
TERMS = {"b_time": "time", "b_cost": "cost"}
MIXED = {"family": "mixed_logit", "random": ["b_time"]}
SPECS = {
    "logit": {},
    "curved": {"utilities": {"*": {"b_time": "log(time)", "b_cost": "cost"}}},
    "mixed": {"model": MIXED, "estimation": {"draws": 32, "draw_type": "sobol", "replicates": 4}},
    "regret": {"model": {"family": "mapl", "framework": "regret", "hidden": [4]}, "estimation": {"replicates": 0}},
}
TABLES = {"every zone": trips(12, 6), "sampled zones": trips(12, 14, offered=4)}


def written(name):
    return {"data": DATA | {"availability": "open"}, "utilities": {"*": TERMS}} | SPECS[name]


@cache
def fitted(name):
    return fit(trips(240, 6), written(name), warn=False)


def demand(model, table, labels):
    """The weighted demand for each label that the expression `labels` gives the rows."""
    predicted = model.predict(table).frame("long", warn=False)
    predicted = predicted.select("probability", trip="task", zone=pl.col("alternative").cast(int))
    rows = table.join(predicted, on=["trip", "zone"])
    return dict(rows.group_by(labels.cast(str)).agg((pl.col("probability") * pl.col("size")).sum()).drop_nulls().rows())


def by_differences(model, table, labels):
    """The elasticities by label, from predictions with time a little higher and a little lower."""
    matrix = {}
    for changed in demand(model, table, labels):
        is_changed = (labels.cast(str) == changed).fill_null(False)
        up, down = (
            demand(model, table.with_columns(pl.col("time") * factor ** is_changed.cast(int)), labels)
            for factor in (1.00001, 1 / 1.00001)
        )
        matrix[changed] = {
            name: np.log(up[name] / down[name]) / (2 * np.log(1.00001)) if up[name] else None for name in up
        }
    return matrix


def assert_same(found, expected, tolerance=1e-6):
    """A row is missing only where the changed group is never open, so that nothing responds to it."""
    assert found.keys() <= expected.keys()
    for changed, row in expected.items():
        if changed in found:
            assert found[changed] == pytest.approx(row, abs=tolerance)
        else:
            assert not any(row.values())


ZONE = pl.col("zone")
QUESTIONS = {  # The options, and the label that they give each row.
    "all": ({}, ZONE),
    "some": ({"alternatives": [5, "1", 2]}, pl.when(ZONE.is_in([1, 2, 5])).then(ZONE)),
    "listed groups": (
        {"groups": {"near": [0, 3], "far": ["1", "4", "5"]}},
        pl.when(ZONE.is_in([0, 3])).then(pl.lit("near")).when(ZONE.is_in([1, 4, 5])).then(pl.lit("far")),
    ),
    "a column": ({"groups": "region"}, pl.col("region")),
}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", ["curved", "mixed", "regret"])
def test_elasticities_are_the_response_of_predictions(name, table, question):
    model, table, (options, labels) = fitted(name), TABLES[table], QUESTIONS[question]
    found = model.elasticities(table, attribute="time", weight="size", **options)
    assert_same(found.elasticities, by_differences(model, table, labels))
    assert found.shares == pytest.approx({key: value / 24 for key, value in demand(model, table, labels).items()})


@pytest.mark.parametrize("name", ["mixed", "regret"])
def test_groups_may_differ_between_tasks_and_leave_rows_out(name):
    band = pl.when(pl.col("cost") < 2.5).then((pl.col("cost") * 4).floor().cast(int))
    table = TABLES["sampled zones"].with_columns(band=band)
    found = fitted(name).elasticities(table, attribute="time", weight="size", groups="band")
    assert_same(found.elasticities, by_differences(fitted(name), table, band))


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", ["mixed", "regret"])
def test_segments_and_rows_are_the_answers_for_their_own_tasks(name, question):
    model, table, (options, labels) = fitted(name), TABLES["sampled zones"], QUESTIONS[question]
    options = options | {"attribute": "time", "weight": "size"}
    found = model.elasticities(table, by="half", per_row=True, **options)
    assert_same(found.elasticities, model.elasticities(table, **options).elasticities, 1e-9)
    odd_alone = model.elasticities(table, **options | {"weight": "size * half"})
    assert_same(found.segments[1].elasticities, odd_alone.elasticities, 1e-9)
    for trip in (0, 7):
        assert_same(found.rows[trip].elasticities, by_differences(model, table.filter(trip=trip), labels))


def test_some_alternatives_have_the_intervals_of_the_whole_matrix():
    def ask(**options):
        return fitted("mixed").elasticities(TABLES["every zone"], attribute="cost", uncertainty=True, **options)

    whole, some, alone = ask(), ask(alternatives=[4, 1]), ask(groups={"a": [4], "b": [1]})
    assert list(some.shares) == ["4", "1"]
    expected = pytest.approx(whole.intervals["elasticities"]["4"]["1"])
    assert some.intervals["elasticities"]["4"]["1"] == expected
    assert alone.intervals["elasticities"]["a"]["b"] == expected


def test_replicates_that_take_turns_with_the_draws_give_nearly_the_same_intervals(monkeypatch):
    def width():
        answer = fitted("mixed").elasticities(trips(32, 256), attribute="time", groups="region", uncertainty=True)
        return answer.frame().select(pl.col("elasticity_high") - pl.col("elasticity_low")).to_numpy()

    in_turns = width()
    monkeypatch.setattr(responses, "_SLOTS_WITH_EVERY_DRAW", 1000)
    exact = width()
    assert not np.array_equal(in_turns, exact)
    np.testing.assert_allclose(in_turns, exact, rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternatives": ["9"]}, "alternatives: '9' is not an alternative"),
        ({"alternatives": []}, "alternatives.*at least 1"),
        ({"groups": {"far": [9]}}, "groups.far: '9' is not an alternative"),
        ({"groups": {"far": []}}, "far.*at least 1"),
        ({"groups": {"near": [1, 2], "far": [2]}}, "'2' is in both 'near' and 'far'"),
        ({"groups": "regoin"}, "no column 'regoin'. Did you mean 'region'"),
        ({"groups": "blank"}, "'blank' is empty in every row"),
        ({"groups": "region", "alternatives": [1]}, "not both"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fitted("logit").elasticities(TABLES["every zone"].with_columns(blank=None), attribute="time", **options)


def test_an_outside_option_with_no_row_is_in_no_group_of_a_column():
    with_home = written("logit")
    with_home["data"] |= {"outside_option": "home"}
    model = fit(trips(240, 6).filter(ZONE != 5), with_home)
    table = TABLES["every zone"]
    by_column = model.elasticities(table, attribute="time", groups="region")
    listed = model.elasticities(table, attribute="time", groups={0: [0, 3], 1: [1, 4], 2: [2, 5], "home": ["home"]})
    assert list(listed.elasticities) == list(by_column.shares) == ["0", "1", "2"]
    assert by_column.elasticities["1"]["2"] == pytest.approx(listed.elasticities["1"]["2"])
    assert sum(by_column.shares.values()) == pytest.approx(1 - listed.shares["home"])
    assert model.elasticities(table, attribute="time", alternatives=["home"]).elasticities == {}


def test_a_wide_table_has_no_column_of_groups():
    with pytest.raises(InputError, match="only a long table"):
        fit(wide_table(), spec()).elasticities(attribute="time", groups="income")


def test_more_alternatives_than_a_reply_lists_can_be_asked_about_in_part():
    table = trips(300, 4).with_columns(zone=pl.int_range(1200))
    with pytest.raises(InputError, match="Ask for some with 'alternatives'"):
        fitted("logit").elasticities(table, attribute="time")
    found = fitted("logit").elasticities(table, attribute="time", weight="size", groups="region")
    assert_same(found.elasticities, by_differences(fitted("logit"), table, pl.col("region")))


@pytest.fixture
def signed_channels(monkeypatch):
    """Write the logit's PP' as three channels, of which one is negative and none is in proportion to P."""
    run = Outputs.run

    def run_with_channels(self, wanted, inputs):
        outputs = run(self, wanted, inputs)
        if "substitutes" in wanted:
            shares = outputs["substitutes"]
            channels = [(shares + shares**2) / 2**0.5, shares**2, (shares - shares**2) / 2**0.5]
            outputs["substitutes"] = np.concatenate(channels, axis=2)
        return outputs | {"channel_signs": np.array([[1.0, -1.0, 1.0]])}

    monkeypatch.setattr(Outputs, "run", run_with_channels)


@pytest.mark.usefixtures("signed_channels")
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", ["mixed", "regret"])
def test_elasticities_honour_the_signs_of_channels(name, table):
    found = fitted(name).elasticities(TABLES[table], attribute="time", weight="size", groups="region")
    assert_same(found.elasticities, by_differences(fitted(name), TABLES[table], pl.col("region")))


@pytest.mark.usefixtures("signed_channels")
@pytest.mark.parametrize("offered", [3, 6])
def test_calibration_has_the_slopes_of_the_log_shares(offered):
    engine = fitted("mixed").calibrate(TABLES["every zone"], shares={"0": 0.2, "2": 0.1, "3": 0.1, "4": 0.1}).engine
    choices = read_population(engine, trips(12, 6, offered), Rows())
    market = Market(engine, choices, np.arange(12), [engine.inputs.codes[zone] for zone in "4203"])
    offsets = np.linspace(1, 0, len(engine.inputs.alternatives) + 1)
    steps = 1e-5 * np.eye(len(offsets))[market.free]
    slopes = [np.log(market.shares(offsets + step) / market.shares(offsets - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(market.log_jacobian(offsets, turns=1), np.transpose(slopes), atol=1e-8)


@pytest.mark.parametrize("rough_slopes_fail", [False, True])
def test_many_targets_are_met(monkeypatch, rough_slopes_fail):
    log_jacobian, turns_taken = Market.log_jacobian, []

    def watched(self, offsets, turns):
        turns_taken.append(turns)
        return log_jacobian(self, offsets, turns) * (-1 if rough_slopes_fail and turns > 1 else 1)

    monkeypatch.setattr(Market, "log_jacobian", watched)
    table, mixed = trips(16, 64), fitted("mixed")
    sizes = np.random.default_rng(0).uniform(1, 4, 64)
    targets = {str(zone): size / sizes.sum() for zone, size in enumerate(sizes)}
    calibrated = Model(mixed.manifest, mixed.graph, None).calibrate(table, shares=targets, weight="size")
    met = demand(calibrated, table, ZONE)
    assert {zone: value / sum(met.values()) for zone, value in met.items()} == pytest.approx(targets, rel=1e-8)
    assert set(turns_taken) == ({1, 2} if rough_slopes_fail else {2})


@pytest.mark.parametrize("name", ["curved", "mixed"])
def test_an_alternatives_value_of_time_is_that_of_its_own_rows(name, monkeypatch):
    monkeypatch.setattr(profiles, "_BLOCK_CELLS", 100)
    table = trips(30, 20)
    everything = fitted(name).vot(table, weight="size")
    own_rows = fitted(name).vot(table.filter(zone=7, open=1), weight="size").overall
    for figure in ("weight", "mean", "sd", "quantiles"):
        assert getattr(everything.alternatives["7"], figure) == pytest.approx(getattr(own_rows, figure), rel=1e-6)

    some = fitted(name).vot(table, weight="size", alternatives=[7])
    assert (some.overall, some.alternatives) == (everything.overall, {"7": everything.alternatives["7"]})


def test_a_report_shows_the_first_alternatives():
    logit = fitted("logit")
    page = Model(logit.manifest, logit.graph, logit.engine.replicates, lambda: trips(10, 40)).report()
    assert page.count("The first 12 alternatives") == 2
    assert (page.count("<tr><td>11</td>"), page.count("<tr><td>12</td>")) == (3, 0)


def test_a_large_choice_set_is_checked_at_export_too(monkeypatch):
    by_fast_path, draws_checked = Outputs.by_fast_path, []

    def a_little_wrong(self, from_graph, available):
        draws_checked.append(from_graph["substitutes"].shape[3])
        return {name: values + 1e-4 for name, values in by_fast_path(self, from_graph, available).items()}

    monkeypatch.setattr(Outputs, "by_fast_path", a_little_wrong)
    with pytest.raises(FitError, match="served probabilities differ"):
        fit(trips(24, 256), written("mixed"), warn=False)
    assert draws_checked == [512]
