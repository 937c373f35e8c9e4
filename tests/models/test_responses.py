"""Rankings, counts and frequencies, against published fits, quadrature, and the same tables written out as choices."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from tastemix.models import Model, Spec, TastemixError, check, fit
from tastemix.models.estimation.fit import fit_with_scores
from tastemix.models.estimation.parametric import curvature
from tastemix.models.families.catalogue import FAMILIES
from tastemix.models.kernel.panel import Panel
from tastemix.models.selection.paired import paired
from tastemix.models.training.prepare import prepare

from ..conftest import public_table
from ..structured_references import references
from ..surveys import estimates, in_plain_python, log_likelihood, run_standalone, warnings
from .quadrature import exact, grid

NAMES = ["a", "b", "c", "d"]
DATA = {"layout": "long", "task": "task", "alternative": "alt"}
CHOICE = DATA | {"choice": "chosen"}
RANK = DATA | {"choice": "rank", "response": "rank"}
COUNT = DATA | {"choice": "count", "response": "count"}
UTILITIES = {"*": {"b_time": "time", "b_cost": "cost"}, "b": {"asc_b": "1"}}
TRUTH = {"b_time": -1, "b_cost": -0.7, "asc_b": 0.5}
MIXED = {"family": "mixed_logit", "random": ["b_time"]}
ERRORS = ("std_error", "robust_std_error", "cluster_std_error")
PERSON = {"person": "id"}
SEEDS = st.integers(0, 2**32)


def survey(people=40, tasks=2, seed=0, spread=0.0, market=None):
    """Return a long table with a response of each kind. A `market` is the total count of every task."""
    random = np.random.default_rng(seed)
    shape = (people * tasks, len(NAMES))
    task = np.arange(shape[0])
    person = task // tasks
    time, cost = random.uniform(1, 4, (2, *shape))
    is_open = (random.random(shape) < 0.7) | [True, True, True, False]
    b_time = TRUTH["b_time"] + spread * random.normal(size=people)[person, None]
    utility = np.where(is_open, b_time * time + TRUTH["b_cost"] * cost + [0, TRUTH["asc_b"], 0, 0], -np.inf)
    rank = (-utility - random.gumbel(size=shape)).argsort(axis=1).argsort(axis=1) + 1
    count = random.multinomial(market or random.integers(0, 6, shape[0]), softmax(utility, axis=1), size=shape[0])
    by_task = {"task": task, "id": person, "home": person // 3, "weight": 1 + person % 3, "stated": task % 2}
    by_task |= {"n": random.integers(0, 4, shape[0]), "depth": random.integers(1, 5, shape[0])}
    by_cell = {"time": time, "cost": cost, "open": is_open, "rank": rank * is_open, "chosen": rank == 1}
    by_cell |= {"count": count * is_open, "extra": random.normal(size=shape) / 4, "alt": np.tile(NAMES, (shape[0], 1))}
    columns = {name: values.repeat(len(NAMES)) for name, values in by_task.items()}
    table = pl.DataFrame(columns | {name: values.ravel() for name, values in by_cell.items()})
    return table.with_columns(top=pl.when(pl.col("rank") <= pl.col("depth")).then("rank"))


def spec(data, **sections):
    return {"data": {"availability": "open"} | data, "utilities": UTILITIES} | sections


def as_tasks(table, *keys):
    return table.sort(*keys, maintain_order=True).with_columns(task=pl.struct(keys).rank("dense"))


def repeated(table):
    """Write each task `n` times."""
    return as_tasks(
        table.join(pl.DataFrame({"copy": range(9)}), how="cross").filter(pl.col("copy") < pl.col("n")), "task", "copy"
    )


def counted_out(table):
    """Write a task for each counted choice."""
    picks = table.select("task", pick="alt", times="count").join(pl.DataFrame({"turn": range(9)}), how="cross")
    rows = table.join(picks.filter(pl.col("turn") < pl.col("times")), on="task", maintain_order="left")
    return as_tasks(rows.with_columns(chosen=pl.col("alt") == pl.col("pick")), "task", "pick", "turn")


def exploded(table, column="rank"):
    """Write a task for each stage of a ranking, which keeps its number as `ranking`."""
    rank = pl.col(column).replace(0, None)
    rows = table.filter("open").with_columns(ranking="task").join(pl.DataFrame({"stage": [1, 2, 3]}), how="cross")
    rows = rows.filter(rank.fill_null(9) >= pl.col("stage")).with_columns(chosen=rank.eq_missing(pl.col("stage")))
    is_a_choice = pl.col("chosen").any() & (pl.len() > 1)
    return as_tasks(rows.filter(is_a_choice.over("task", "stage")), "task", "stage")


def exploded_top(table):
    return exploded(table, "top")


def changed(table, row, **values):
    is_row = pl.int_range(pl.len()) == row - 1
    return table.with_columns(
        **{name: pl.when(is_row).then(pl.lit(value)).otherwise(name) for name, value in values.items()}
    )


def known(values):
    return {name: value for name, value in dict(values).items() if value is not None}


def assert_same_fit(model, expected, tolerance=1e-5):
    for field in ("estimate", *ERRORS):
        assert known(estimates(model, field)) == pytest.approx(known(estimates(expected, field)), rel=tolerance)
    assert model.manifest.metrics.keys() == expected.manifest.metrics.keys()
    for part, metrics in model.manifest.metrics.items():
        assert known(metrics) == pytest.approx(known(expected.manifest.metrics[part]), rel=tolerance)
    assert warnings(model) == warnings(expected)
    assert model.manifest.uncertainty == expected.manifest.uncertainty


TABLE = survey()
UNITS = st.sampled_from([{}, PERSON, {"cluster": "home"}, PERSON | {"cluster": "home"}])
WEIGHTS = st.sampled_from([{}, {"weight": "weight"}])
FORMS = {  # The data section, and how to write the same table as plain choices.
    "frequency": (CHOICE | {"frequency": "n"}, repeated),
    "count": (COUNT, counted_out),
    "count and frequency": (COUNT | {"frequency": "n"}, lambda table: counted_out(repeated(table))),
}


def test_the_published_rankings_of_game_platforms():
    reference = references()["game_rank_ordered"]
    data = {"layout": "long", "task": "chid", "alternative": "platform", "choice": "ch", "response": "rank"}
    utilities = {"*": reference["specification"]["utilities"]["all"]}
    model = fit(public_table(reference["data_file"]), {"data": data, "utilities": utilities})
    expected = reference["recomputed"]
    assert log_likelihood(model) == pytest.approx(expected["log_likelihood"], abs=0.01)
    assert estimates(model) == pytest.approx(expected["coefficients"], rel=1e-4)
    assert estimates(model, "std_error") == pytest.approx(expected["classical_standard_errors"], rel=1e-4)
    assert estimates(model, "robust_std_error") == pytest.approx(expected["robust_standard_errors"], rel=1e-4)
    train = model.manifest.metrics["train"]
    assert (train.people, train.choices) == (91, 455)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(SEEDS, UNITS, WEIGHTS)
def test_a_logit_is_that_of_the_repeated_rows(form, seed, units, weights):
    data, written_out = FORMS[form]
    table = survey(seed=seed)
    short, long = spec(data | units | weights), spec(CHOICE | units | weights)
    model, expected = fit(table, short), fit(written_out(table), long)
    assert_same_fit(model, expected)
    assert check(table, short) == check(written_out(table), long)
    intervals = [one.predict(table[:4], uncertainty=True).frame().to_numpy() for one in (model, expected)]
    np.testing.assert_allclose(*intervals, rtol=1e-5)


@settings(max_examples=8)
@given(SEEDS, st.sampled_from(["rank", "top"]), WEIGHTS, st.booleans())
def test_a_ranking_is_its_stages_with_one_score(seed, column, weights, has_frequency):
    table = survey(seed=seed)
    model = fit(table, spec(RANK | weights | {"choice": column, "frequency": "n" if has_frequency else None}))
    stages = exploded(repeated(table) if has_frequency else table, column)
    expected = fit(stages, spec(CHOICE | weights | {"person": "ranking"}))
    assert estimates(model) == pytest.approx(estimates(expected), abs=1e-6)
    assert estimates(model, "std_error") == pytest.approx(estimates(expected, "std_error"), rel=1e-5)
    assert estimates(model, "robust_std_error") == pytest.approx(estimates(expected, "cluster_std_error"), rel=1e-5)
    assert dict(model.manifest.metrics["train"]) == pytest.approx(dict(expected.manifest.metrics["train"]))


@pytest.fixture
def central_differences(monkeypatch):
    """Forward ones move the errors by a few parts in ten thousand, with the path of the search."""
    monkeypatch.setattr(curvature, "_MOST_ASYMMETRY", 0)


STRUCTURE = {
    "plus": {"*": "size * extra"},
    "utility_scale": "1 + stated * (mu - 1)",
    "utilities": UTILITIES | {"*": {"b_time": "time ** power", "b_cost": "cost"}},
    "parameters": {"size": {}, "power": {"start": 1}, "mu": {"start": 1, "bounds": [0, None]}},
}


@pytest.mark.parametrize("form", ["frequency", "count"])
@pytest.mark.parametrize(
    ("data", "sections"),
    [
        ({"sampling_correction": "extra", "filter": "id != 3"}, STRUCTURE),
        ({}, {"nests": {"near": {"members": ["a", "b"], "lambda": "l"}}, "parameters": {"l": {"start": 1}}}),
        (PERSON, {"estimation": {"split": {"validation": 0.2, "test": "id < 7"}}}),
    ],
)
def test_structures_and_splits_are_those_of_the_repeated_rows(form, data, sections, central_differences):
    table = survey(people=100)
    model = fit(table, spec(FORMS[form][0] | data, **sections))
    assert_same_fit(model, fit(FORMS[form][1](table), spec(CHOICE | data, **sections)), tolerance=1e-4)


def test_a_structure_reaches_every_stage_of_a_ranking(central_differences):
    table = survey(people=100)
    data = PERSON | {"sampling_correction": "extra"}
    model = fit(table, spec(RANK | data | {"choice": "top"}, **STRUCTURE))
    expected = fit(exploded(table, "top"), spec(CHOICE | data, **STRUCTURE))
    for field in ("estimate", "std_error", "cluster_std_error"):
        assert estimates(model, field) == pytest.approx(estimates(expected, field), rel=1e-4)
    assert warnings(model) == {"sampled_rankings"}


@pytest.mark.parametrize(
    "model", [MIXED, {"family": "latent_class", "shared": ["b_cost", "asc_b"]}], ids=lambda model: model["family"]
)
@pytest.mark.parametrize("form", ["frequency", "count"])
def test_a_persons_repeats_share_their_tastes(form, model):
    data, written_out = FORMS[form]
    table = survey(people=80, tasks=3, spread=1)
    fitted = fit(table, spec(data | PERSON, model=model))
    assert_same_fit(fitted, fit(written_out(table), spec(CHOICE | PERSON, model=model)), tolerance=1e-4)


def by_quadrature(table, unit):
    """Return the function from a mixed logit's parameters to the log-likelihood of each unit's plain choices."""
    points, log_weights = grid(["normal"], 121)
    table = table.filter("open").with_columns(asc_b=pl.col("alt") == "b", slot=pl.int_range(pl.len()).over("task"))
    task, slot, units = (
        torch.tensor(table.select(one).to_numpy()[:, 0].astype(int))
        for one in (pl.col("task").rank("dense") - 1, "slot", pl.col(unit).rank("dense") - 1)
    )
    terms = torch.tensor(table.select("time", "cost", "asc_b").to_numpy())
    chosen = torch.tensor(table["chosen"].to_numpy())

    def by_unit(theta):
        utilities = (terms @ theta[:3])[:, None] + terms[:, :1] * theta[3] * points
        cells = utilities.new_full((task.max() + 1, len(NAMES), len(log_weights)), -torch.inf)
        log_sums = cells.index_put((task, slot), utilities).logsumexp(dim=1)
        log_chosen = utilities[chosen] - log_sums[task[chosen]]
        by_draw = log_chosen.new_zeros(units.max() + 1, len(log_weights)).index_add(0, units[chosen], log_chosen)
        return (by_draw + log_weights).logsumexp(dim=1)

    return by_unit, int(units.max()) + 1


@pytest.mark.parametrize(
    ("data", "written_out", "unit"),
    [
        (RANK, exploded, "ranking"),
        (RANK | PERSON | {"choice": "top"}, exploded_top, "id"),
        (RANK | {"frequency": "n"}, lambda table: exploded(repeated(table)), "ranking"),
        (COUNT, counted_out, "task"),
    ],
)
def test_a_mixed_logit_agrees_with_quadrature(data, written_out, unit):
    table = survey(people=300, spread=1.2)
    if data is COUNT:
        table = mixed_markets(table, size=4)
    model = fit(table, spec(data, model=MIXED))
    names = ["b_time.mu", "b_cost", "asc_b", "b_time.sigma"]
    by_unit, units = by_quadrature(written_out(table), unit)
    truth = exact(by_unit, np.array([estimates(model)[name] for name in names]), np.ones(units))
    assert log_likelihood(model) == pytest.approx(truth.log_likelihood, abs=0.5)
    assert np.abs(truth.moves).max() < 0.2
    assert [estimates(model, "std_error")[name] for name in names] == pytest.approx(truth.errors, rel=0.05)
    assert [estimates(model, "robust_std_error")[name] for name in names] == pytest.approx(
        truth.robust_errors, rel=0.05
    )


def mixed_shares(table, theta):
    """Return each task's shares [N,J] under a normal time coefficient, by quadrature."""
    points, log_weights = grid(["normal"], 121)
    time, cost, is_open = (torch.tensor(table[name].to_numpy()).reshape(-1, 4, 1) for name in ("time", "cost", "open"))
    utilities = (theta[0] + theta[3] * points[0]) * time + theta[1] * cost + theta[2] * torch.eye(4)[1, :, None]
    return utilities.masked_fill(~is_open, -torch.inf).softmax(dim=1) @ log_weights.exp()


def mixed_markets(table, size):
    """Count the choices of `size` people in each task, each of whom has their own tastes."""
    shares = mixed_shares(table, [*TRUTH.values(), 1.2]).numpy()
    counts = np.random.default_rng(0).multinomial(size, shares)
    return table.with_columns(count=counts.ravel() * table["open"].to_numpy())


@pytest.mark.parametrize("model", [{"family": "mnl"}, MIXED], ids=lambda model: model["family"])
def test_markets_of_millions(model):
    """Written out, they would not fit in memory. The errors are those of the information, which has a closed form."""
    size = 5_000_000
    is_mixed = model is MIXED
    table = mixed_markets(survey(people=15), size) if is_mixed else survey(people=15, market=size)
    fitted = fit(table, spec(COUNT, model=model))
    names = ["b_time.mu", "b_cost", "asc_b", "b_time.sigma"] if is_mixed else list(TRUTH)
    truth = torch.tensor([*TRUTH.values(), 1.2 * is_mixed], dtype=torch.float64)
    is_open = torch.tensor(table["open"].to_numpy())
    roots = torch.func.jacrev(lambda theta: mixed_shares(table, theta).flatten()[is_open].sqrt())(truth)[
        :, : len(names)
    ]
    errors = (4 * size * roots.T @ roots).inverse().diagonal().sqrt().numpy()
    assert np.abs(([estimates(fitted)[name] for name in names] - truth[: len(names)].numpy()) / errors).max() < 4
    for field in ERRORS[:2]:
        assert [estimates(fitted, field)[name] for name in names] == pytest.approx(errors, rel=0.02)
    assert fitted.manifest.metrics["train"].people == 30 * size
    assert not warnings(fitted)


SHORT = {"steps": 20}
TIME = {"random": ["b_time"]}
MODELS = {
    "mnl": {},
    "mixed_logit": TIME,
    "latent_class": {"shared": ["b_cost", "asc_b"]},
    "logit_mixed": TIME | {"order": 2},
    "tastenet": TIME | SHORT,
    "neural_net": SHORT,
    "mdn_logit": TIME | SHORT,
    "hybrid": TIME | SHORT,
    "mapl": SHORT | {"framework": "regret"},
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("data", "written_out"), [(RANK | {"choice": "top"}, exploded_top), FORMS["count"]], ids=["rank", "count"]
)
def test_every_family_predicts_the_choices_that_it_scored(family, data, written_out):
    table = survey(people=60, spread=0.7)
    estimation = {"replicates": 0, "draws": 64, "split": {"validation": 0, "test": "id < 20"}}
    model = fit(table, spec(data, model={"family": family} | MODELS[family], estimation=estimation), warn=False)
    choices = written_out(table.filter(pl.col("id") < 20)).filter("open")
    predicted = model.predict(choices.select("task", "alt", "open", "time", "cost")).frame("long")
    chosen = predicted.join(choices.filter("chosen"), left_on=["task", "alternative"], right_on=["task", "alt"])
    test = model.manifest.metrics["test"]
    assert test.choices == len(chosen)
    assert test.marginal_log_likelihood == pytest.approx(chosen["probability"].log().sum(), rel=0.01)
    logit = fit(written_out(table.filter(pl.col("id") >= 20)), spec(CHOICE))
    assert log_likelihood(model) > log_likelihood(logit) - 2  # Every family can be a logit, and starts near one.


def test_the_bootstrap_counts_the_copies():
    """With no characteristics the network is a logit, so the replicates spread as that one's errors say."""
    table = survey(people=20, market=200)
    estimation = {"replicates": 12, "split": {"validation": 0, "test": 0}}
    tastenet = {"family": "tastenet", "steps": 100} | TIME
    model = fit(table, spec(COUNT, model=tastenet, estimation=estimation))
    logit = fit(table, spec(COUNT))
    for name in ("b_cost", "asc_b"):
        assert 0.5 < estimates(model, "std_error")[name] / estimates(logit, "robust_std_error")[name] < 2


def test_a_network_on_counts_is_that_of_the_repeated_rows():
    """A batch holds everybody, so both take the same steps, under a penalty that matters."""
    table = survey(people=30).with_columns(count=2 * pl.col("chosen"))
    sections = {"model": {"family": "neural_net", "steps": 60, "l2": 0.3}}
    sections["estimation"] = {"replicates": 0, "split": {"validation": 0, "test": 0}}
    model, expected = fit(table, spec(COUNT, **sections)), fit(counted_out(table), spec(CHOICE, **sections))
    assert log_likelihood(model) == pytest.approx(log_likelihood(expected), rel=1e-4)
    assert log_likelihood(model) > log_likelihood(fit(table, spec(COUNT))) + 1


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([3, 1000, 10**9]))
def test_a_share_is_of_the_counted_people(seed, market):
    split = {"validation": 0.2, "test": 0.1}
    table = survey(people=20, seed=seed, market=market)
    training = prepare(table, Spec.read(spec(COUNT, estimation={"seed": seed, "split": split})))
    np.testing.assert_array_equal(sum(training.frequencies.values()), training.choices.observations.frequency)
    for part, share in split.items():
        assert training.frequencies[part].min() >= 0
        assert training.frequencies[part].sum() == pytest.approx(share * 40 * market, rel=1e-4)
    assert not training.warnings

    frequency = training.frequencies["train"]
    panel = Panel(training, training.parts["train"], False, torch.device("cpu"), torch.float64, frequency)
    evened = panel.evened()
    assert evened.counted_choices == panel.counted_choices == frequency.sum()
    assert evened.weights().sum() == pytest.approx(frequency.sum())
    assert evened.people <= 2 * panel.people
    assert evened.copies().max() < panel.copies().mean() + 1


@pytest.mark.parametrize("units", [{}, {"cluster": "home"}])
def test_a_comparison_counts_the_copies(units):
    def gain(table, data):
        free = spec(data | units, estimation={"split": {"test": "id < 15"}})
        first, second = (fit_with_scores(table, Spec.read(one)) for one in (free, free | {"fixed": {"asc_b": 0}}))
        return paired(first.by_cluster["test"] - second.by_cluster["test"], first.cluster_copies["test"], 0.9)

    assert gain(TABLE, COUNT).interval == pytest.approx(gain(counted_out(TABLE), CHOICE).interval, rel=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_summaries_of_the_training_data_count_the_copies(form):
    data, written_out = FORMS[form]
    sections = {"utilities": UTILITIES | {"*": {"b_time": "log(time)", "b_cost": "cost"}}}
    model = fit(TABLE, spec(data | {"weight": "weight"}, **sections))
    expected = fit(written_out(TABLE), spec(CHOICE | {"weight": "weight"}, **sections))
    questions = [
        lambda one: one.vot().overall.mean,
        lambda one: one.vot(weight="1 + stated", filter="alt != 'a'").overall.mean,
        lambda one: one.elasticities(attribute="cost").elasticities["a"],
        lambda one: one.scenario(changes={"cost": {"a": "cost * 2"}}, add={"e": {"like": "b"}}).frame().to_dicts()[0],
        lambda one: one.calibrate(shares={"a": 0.4}).predict(TABLE[:4]).frame().row(0),
    ]
    for ask in questions:
        assert ask(model) == pytest.approx(ask(expected), rel=1e-4)
    assert model.vot(TABLE).overall.mean == pytest.approx(model.vot().overall.mean)
    unweighted = expected.vot(TABLE, weight="1").overall.mean
    assert model.vot(TABLE, weight="1").overall.mean == pytest.approx(unweighted, rel=1e-4)


def test_a_summary_says_which_of_the_weight_the_frequency_and_the_counts_it_used():
    model = fit(TABLE, spec(COUNT | {"weight": "1 + stated", "frequency": "n"}))
    assert model.vot().weighted_by == model.vot(TABLE).weighted_by == "(1 + stated) * n * total(count)"
    assert model.vot(TABLE.drop("count", "stated")).weighted_by == "n"
    assert model.vot(TABLE.drop("count", "stated", "n")).weighted_by is None
    assert model.vot(TABLE, weight="weight").weighted_by == "weight"
    empty_where_closed = TABLE.with_columns(count=pl.when("open").then("count"))
    assert model.coefficients(empty_where_closed).frame().equals(model.coefficients().frame())

    no_counts_yet = TABLE.with_columns(count=None)
    assert model.predict(no_counts_yet).frame().equals(model.predict(TABLE).frame())
    with pytest.raises(TastemixError, match="count"):
        model.vot(no_counts_yet)


@pytest.mark.parametrize(
    ("data", "written_out", "model"),
    [
        (RANK | {"choice": "top"}, exploded_top, MIXED),
        (RANK, exploded, {"family": "mapl"} | MODELS["mapl"]),
        (*FORMS["count and frequency"], MIXED),
    ],
)
def test_a_history_is_read_as_the_training_data_is(data, written_out, model):
    table = survey(people=30, tasks=8, spread=1.5)
    fitted = fit(table, spec(data | PERSON, model=model, estimation={"draws": 64, "replicates": 0}), warn=False)
    plain_spec = Spec.read(spec(CHOICE | PERSON, model=model))
    on_choices = Model(fitted.manifest.model_copy(update={"spec": plain_spec}), fitted.graph, None)
    history = table.filter(pl.col("id") < 3)
    rows = history.filter(pl.col("task") % 8 == 0).select("id", "task", "alt", "open", "time", "cost")
    expected = on_choices.predict(rows, history=written_out(history)).frame("long")["probability"]
    np.testing.assert_allclose(fitted.predict(rows, history=history).frame("long")["probability"], expected, atol=1e-7)
    assert (fitted.predict(rows).frame("long")["probability"] - expected).abs().max() > 0.01


def test_a_history_without_the_frequency_counts_each_task_once():
    model = fit(survey(spread=1), spec(CHOICE | PERSON | {"frequency": "n"}, model=MIXED), warn=False)
    rows = TABLE[:8]
    once = model.predict(rows, history=rows.with_columns(n=1)).frame()
    assert model.predict(rows, history=rows.drop("n")).frame().equals(once)
    with pytest.raises(TastemixError, match="the limit is 10,000"):
        model.predict(rows, history=rows.with_columns(n=10**9))


@pytest.mark.parametrize(("data", "column"), [(RANK, "top"), (COUNT, "count")])
def test_a_wide_table_has_its_responses_in_an_attribute(data, column):
    wide = TABLE.with_columns(pl.col("open").cast(int)).pivot(
        "alt", index="task", values=["time", "cost", "open", column]
    )
    attributes = {name: {alt: f"{name}_{alt}" for alt in NAMES} for name in ("time", "cost", column)}
    layout = {"alternatives": NAMES, "attributes": attributes, "availability": {"d": "open_d"}, "task": "task"}
    written = spec(layout | {"choice": column, "response": data["response"]})
    model = fit(wide, written)
    assert_same_fit(model, fit(TABLE, spec(data | {"choice": column})))

    assert model.vot(wide).overall.weight == model.vot().overall.weight

    rows = wide.drop(attributes[column].values())
    logsums = model.predict(rows).frame()["logsum"]
    assert in_plain_python(model, rows[:1].to_dicts())["logsum"] == pytest.approx(logsums[0])
    assert len(run_standalone(model, rows)[0]) == len(rows)
    with pytest.raises(TastemixError, match="a utility cannot read"):
        fit(wide, written | {"utilities": {"*": {"b": column}}})


def test_an_outside_option_with_no_row_is_unranked_or_else_first():
    """Its row may be left out wherever it is not ranked, or is the only one that is."""
    outside_rank = pl.col("top").filter(pl.col("alt") == "a").first().over("task")
    is_kept = (pl.col("top") < outside_rank) | outside_rank.is_null() | (pl.col("top") == 1)
    table = TABLE.with_columns(top=pl.when(is_kept).then("top"))
    written = spec(RANK | {"choice": "top", "outside_option": "a"})
    assert_same_fit(fit(table.filter(pl.col("alt") != "a"), written), fit(table, written))


def test_only_the_order_of_a_full_ranking_matters():
    model = fit(TABLE, spec(RANK | {"filter": "alt != 'c'"}))
    renumbered = TABLE.filter("open", pl.col("alt") != "c").with_columns(pl.col("rank").rank().over("task"))
    assert_same_fit(model, fit(renumbered, spec(RANK)))
    checked = check(TABLE, spec(RANK))
    assert checked == check(TABLE, spec(CHOICE))


FIRST = TABLE.with_columns(
    open=pl.col("open") | (pl.col("task") == 0),
    rank=pl.when(task=0).then(pl.int_range(1, pl.len() + 1)).otherwise("rank"),
)
OUTSIDE = {"outside_option": "none"}
NESTS = {"nests": {"near": {"members": ["a", "b"]}}}
MISTAKES = [
    (changed(FIRST, 3, rank=2), spec(RANK), "tied_ranks", "task = 0"),
    (changed(FIRST, 2, rank=None), spec(RANK), "gap_in_ranks", "task = 0"),
    (changed(FIRST, 4, rank=5), spec(RANK | OUTSIDE), "gap_in_ranks", "task = 0"),
    (changed(FIRST, 2, rank=2.5), spec(RANK), "bad_rank", "2.5 in row 2"),
    (changed(FIRST, 2, rank=-1), spec(RANK), "bad_rank", "-1 in row 2"),
    (changed(FIRST.cast({"rank": str}), 2, rank="last"), spec(RANK), "bad_cell", "'last'.* row 2"),
    (changed(FIRST, 4, open=False), spec(RANK), "chosen_unavailable", "task = 0"),
    (FIRST.with_columns(rank=pl.col("rank") * (pl.col("task") != 5)), spec(RANK), "no_choice", "task = 5"),
    (
        FIRST,
        spec(RANK | OUTSIDE | {"choice": "chosen", "filter": "task > 0 or not chosen"}),
        "no_choice",
        "filter drops",
    ),
    (FIRST.drop("rank"), spec(RANK), "unknown_column", "'rank'"),
    (FIRST, spec(RANK, **NESTS), "invalid_field", "nests cannot have ranks"),
    (
        FIRST,
        spec({"choice": "rank", "response": "rank", "alternatives": NAMES, "availability": {}}),
        "invalid_field",
        "long table",
    ),
    (changed(FIRST, 2, count=0.5), spec(COUNT), "bad_count", "0.5 in row 2"),
    (changed(FIRST, 2, count=None), spec(COUNT), "bad_cell", "empty in row 2"),
    (changed(FIRST, 4, count=1, open=False), spec(COUNT), "chosen_unavailable", "task = 0"),
    (FIRST, spec(COUNT | OUTSIDE), "no_outside_count", "80 tasks"),
    (FIRST.with_columns(count=0), spec(COUNT), "no_choice", "total count of 0"),
    (changed(FIRST, 2, count=1e14), spec(COUNT), "too_large", "row 2"),
    (FIRST.with_columns(n=10**12), spec(COUNT | {"frequency": "n"}), "too_large", "stands for"),
    (changed(FIRST, 2, count=10**6), spec(COUNT | PERSON, model=MIXED), "too_large", "leave out 'person'"),
    (changed(FIRST, 2, n=7), spec(CHOICE | {"frequency": "n"}), "varies_within_task", "task = 0"),
    (FIRST, spec(CHOICE | {"frequency": "1 - 2 * (task == 1)"}), "bad_frequency", r"-1 in 4 rows \(5, "),
    (FIRST, spec(CHOICE | {"frequency": "stated", "weight": "1 - stated"}), "bad_weight", "Every task"),
]


@pytest.mark.parametrize(("table", "written", "code", "words"), MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_named(table, written, code, words):
    with pytest.raises(TastemixError, match=words) as raised:
        fit(table, written)
    assert raised.value.code == code
