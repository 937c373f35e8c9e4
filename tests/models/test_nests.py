"""Nests, scales and declared parameters against closed forms, and the mistakes that users make with them."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import boxcox

from tastemix.models import InputError, Spec, check, compare, fit, search
from tastemix.models.estimation.structure.module import Structure, TaskInputs
from tastemix.models.training.prepare import prepare
from tastemix.models.truths.pooled_surveys import PooledSurveys

from ..surveys import (
    LONG,
    estimates,
    in_plain_python,
    log_likelihood,
    long_table,
    run_standalone,
    spec,
    warnings,
    wide_table,
)

TRUTH = PooledSurveys()
POOLED, WRITTEN = TRUTH.generate(people=400)
REAL = POOLED.filter(pl.col("stated") == 0, pl.col("person") <= 30)
TABLE = wide_table()
LETTERS = list("abcdef")


@pytest.fixture(scope="module")
def model():
    return fit(POOLED, WRITTEN)


def shares(model, table):
    return model.predict(table).probabilities


@st.composite
def trees(draw):
    """Draw up to four nests, each in the root or in an earlier one, and up to two leaves for each alternative."""
    names = [f"nest{number}" for number in range(draw(st.integers(1, 4)))]
    members = {name: {} for name in names}
    lambdas = {}
    for number, name in enumerate(names):
        parent = draw(st.sampled_from([None, *names[:number]]))
        lambdas[name] = lambdas.get(parent, 1) * draw(st.sampled_from([0.3, 0.7, 1, 1.3]))
        if parent:
            members[parent][name] = 1
        members[name][LETTERS[number]] = 1
    for letter in LETTERS[len(names) :]:
        for name in draw(st.lists(st.sampled_from(names), unique=True, max_size=2)):
            members[name][letter] = draw(st.sampled_from([0.2, 0.5, 1]))
    return members, lambdas


def link_of(members, lambdas, available):
    random = np.random.default_rng(0)
    table = pl.DataFrame({"task": np.repeat(range(6), 6), "alt": LETTERS * 6, "x": random.normal(size=36)})
    written = {
        "data": {"layout": "long", "task": "task", "alternative": "alt", "choice": "chosen"},
        "utilities": {"*": {"b": "x"}},
        "nests": {name: {"members": own} for name, own in members.items()},
        "fixed": {f"{name}.lambda": value for name, value in lambdas.items()},
    }
    training = prepare(table.with_columns(chosen=np.eye(6).ravel()), Spec.read(written))
    tasks = TaskInputs(torch.zeros(1, 6, 1), torch.zeros(1, 0), torch.arange(6)[None], available[None])
    return Structure(training).setting(tasks).link, len(training.tree.nodes)


def log_generating_function(members, lambdas, utilities):
    """McFadden's G, by recursion over the spec as it was written."""

    def nest_value(children, own_lambda):
        values = [
            nest_value(members[child], lambdas[child]) if child in members else allocation * utilities[child].exp()
            for child, allocation in children.items()
            if child in members or child in utilities
        ]
        terms = [value ** (1 / own_lambda) for value in values if value > 0]
        return sum(terms) ** own_lambda if terms else torch.tensor(0.0)

    held = {child for children in members.values() for child in children}
    return nest_value({name: 1 for name in [*members, *LETTERS] if name not in held}, 1).log()


@settings(max_examples=40)
@given(tree=trees(), offered=st.sets(st.integers(0, 5), min_size=1), seed=st.integers(0, 100))
def test_the_link_is_the_generating_function_and_its_derivatives(tree, offered, seed):
    available = torch.tensor([slot in offered for slot in range(6)])
    link, nest_count = link_of(*tree, available)
    values = torch.tensor(np.random.default_rng(seed).normal(size=6), requires_grad=True)

    def logsum(values):
        return log_generating_function(*tree, {LETTERS[slot]: values[slot] for slot in offered})

    utilities = values.detach().masked_fill(~available, -torch.inf)[None, :, None]
    adjusted = link.adjusted(utilities)
    probabilities = adjusted.softmax(dim=1)
    torch.testing.assert_close(adjusted.logsumexp(dim=1)[0, 0], logsum(values))
    torch.testing.assert_close(probabilities[0, :, 0], torch.autograd.functional.jacobian(logsum, values))

    channels, signs = link.substitutes(utilities, probabilities)
    diversions = (channels[0, :, :, 0] * signs) @ channels[0, :, :, 0].T
    others = ~torch.eye(6, dtype=torch.bool)
    torch.testing.assert_close(diversions[others], -torch.autograd.functional.hessian(logsum, values)[others])

    if (signs > 0).all():
        people = 20_000
        generator = torch.Generator().manual_seed(seed)
        uniforms = torch.rand(people, *link.nests.shape[1:], generator=generator, dtype=torch.float64)
        nest_uniforms = torch.rand(people, nest_count, 2, generator=generator, dtype=torch.float64)
        crowd = link._replace(nests=link.nests.expand(people, -1, -1))
        best, chosen = (utilities[..., 0] + crowd.errors(uniforms, nest_uniforms)).max(dim=1)
        np.testing.assert_allclose(chosen.bincount(minlength=6) / people, probabilities[0, :, 0], atol=0.016)
        assert best.mean().item() == pytest.approx(logsum(values).item() + np.euler_gamma, abs=0.04)


def test_predictions_are_the_textbook_nested_logit(model):
    found = estimates(model)
    time, cost, stated = (POOLED[name].to_numpy().reshape(-1, 3) for name in ("time", "cost", "stated"))
    utility = found["b_time"] * time + found["b_cost"] * cost + [0, found["asc_car"], found["asc_train"]]
    scaled = np.where(stated, found["stated_scale"], 1) * utility
    expected = PooledSurveys(nest_lambda=found["public.lambda"]).log_probabilities(scaled)
    np.testing.assert_allclose(np.log(shares(model, POOLED)), expected, atol=1e-10)


def test_extreme_utilities_keep_their_probabilities():
    """The nest's odds underflow, yet it is far from negligible, since its lambda takes most of its power away."""
    fixed = {"b_time": 0, "b_cost": -1, "asc_car": 0, "asc_train": 0, "stated_scale": 1, "public.lambda": 0.01}
    rows = REAL.head(3).with_columns(cost=pl.Series([10.0, 0.0, 10.01]))
    expected = PooledSurveys(nest_lambda=0.01).log_probabilities(-rows["cost"].to_numpy())
    np.testing.assert_allclose(np.log(shares(fit(POOLED, WRITTEN | {"fixed": fixed}), rows))[0], expected)


def test_a_long_table_is_served_in_plain_python_and_stand_alone(model):
    rows = POOLED.filter(person=1, task=7).reverse()
    assert in_plain_python(model, rows.to_dicts()) == model.predict(rows).records()[0]
    np.testing.assert_allclose(run_standalone(model, rows)[0][::-1], shares(model, rows)[0], rtol=1e-12)
    assert np.isnan(run_standalone(model, rows.with_columns(stated=-5))[0]).all()
    with pytest.raises(InputError, match="must be a number above 0"):
        model.predict(rows.with_columns(stated=-5))


def test_nests_by_a_column_serve_alternatives_that_training_never_saw():
    """No term names an alternative, so only the column says which are alike. An outside option is in no nest."""
    kind = pl.when(pl.col("alternative") == "car").then(pl.lit("private")).otherwise(pl.lit("public"))
    table = POOLED.with_columns(kind=kind)
    table = table.with_columns(chosen=pl.col("chosen") * (pl.col("person") % 5 != pl.col("task")))
    utilities = {"*": {"b_time": "time", "b_cost": "cost"}, "none": {"asc_none": "1"}}
    written = WRITTEN | {"utilities": utilities, "nests": {"kinds": {"by": "kind"}}}
    model = fit(table, written | {"data": WRITTEN["data"] | {"outside_option": "none"}})
    assert list(model.manifest.nests) == ["kinds[public]"]

    rows = table.filter(pl.col("stated") == 0, pl.col("person") <= 20)
    renamed = rows.with_columns(pl.col("alternative").replace({"bus": "coach", "car": "dray", "train": "ferry"}))
    np.testing.assert_allclose(model.predict(renamed).logsums, model.predict(rows).logsums)

    targets = {"coach": 0.3, "dray": 0.2, "ferry": 0.3, "none": 0.2}
    calibrated = model.calibrate(renamed, shares=targets)
    assert calibrated.elasticities(renamed, attribute="cost").shares == pytest.approx(targets)
    expected = calibrated.predict(renamed).frame("long").filter(pl.col("alternative") != "none")["probability"]
    np.testing.assert_allclose(run_standalone(calibrated, renamed)[0], expected, rtol=1e-10)


def test_the_value_of_time_does_not_depend_on_the_scale(model):
    found = estimates(model)
    for stated in (0, 1):
        assert model.vot(POOLED.filter(stated=stated)).overall.mean == pytest.approx(found["b_time"] / found["b_cost"])
    assert model.coefficients(POOLED.drop("stated")).coefficients["b_cost"].mean == pytest.approx(found["b_cost"])


def test_a_forecast_on_mixed_scales_names_the_column(model):
    fare = {"changes": {"cost": {"bus": "cost * 1.1"}}}
    (warning,) = model.scenario(**fare).warnings
    assert warning.code == "mixed_scales"
    assert "set 'stated'" in warning.detail
    assert not model.scenario(filter="stated == 0", **fare).warnings
    assert model.elasticities(attribute="cost").warnings == [warning]

    calibrated = model.calibrate(shares={"bus": 0.2})
    assert calibrated.manifest.warnings == [warning]
    assert not calibrated.calibrate(REAL, shares={"bus": 0.2}).manifest.warnings


def test_the_report_tests_each_nest(model):
    page = model.report()
    assert f"<td>{model.manifest.nests['public'].against_one.z:.1f}</td>" in page.partition('id="nests"')[2]
    assert "set &#39;stated&#39;" in page


@pytest.mark.parametrize(("nests", "is_public"), [(None, True), (["public"], True), ({"public": 1}, True), ([], False)])
def test_a_new_alternative_joins_the_nests_of_its_model_or_those_named(model, nests, is_public):
    """A second bus in the nest is the first with lambda log 2 more utility. Outside it, it is a plain logit's rival."""
    found = estimates(model)
    time, cost = (REAL[name].to_numpy().reshape(-1, 3) for name in ("time", "cost"))
    utility = found["b_time"] * time + found["b_cost"] * cost + [0, found["asc_car"], found["asc_train"]]
    truth = PooledSurveys(nest_lambda=found["public.lambda"])
    if is_public:
        doubled = utility + np.array([found["public.lambda"] * np.log(2), 0, 0])
        expected = np.exp(truth.log_probabilities(doubled))[:, 0] / 2
    else:
        odds = np.exp(utility[:, 0] - model.predict(REAL).logsums)
        expected = odds / (1 + odds)
    answer = model.scenario(REAL, add={"express": {"like": "bus", "nests": nests}})
    assert answer.scenario.shares["express"] == pytest.approx(expected.mean())


def test_a_new_alternative_needs_nests_that_the_model_has(model):
    with pytest.raises(InputError, match="Did you mean 'public'"):
        model.scenario(REAL, add={"tram": {"like": "car", "nests": ["publik"]}})


def test_replicates_of_a_bounded_parameter_have_its_error():
    """With equal utilities in the nest and no car, the logsum is V + lambda log 2."""
    rows = REAL.head(3).filter(pl.col("alternative") != "car").with_columns(time=0, cost=0)
    both = fit(POOLED, WRITTEN | {"fixed": {"asc_train": 0}})
    replicates = [both.engine.replicate(number) for number in range(len(both.engine.replicates))]
    choices = both.predict(rows).choices
    values = [replicate.run(("logsums",), choices, np.arange(1))[0][0] / np.log(2) for replicate in replicates]
    found = both.manifest.parameters["public.lambda"]
    assert np.mean(values) == pytest.approx(found.estimate, rel=1e-6)
    assert np.std(values, ddof=1) == pytest.approx(found.cluster_std_error, rel=1e-4)


WRONG_NEST = {"members": ["bus", "car"]}


def test_a_lambda_at_its_bound_is_said_to_be_and_leaves_the_logit():
    nested = fit(POOLED, WRITTEN | {"nests": {"road": WRONG_NEST}})
    plain = fit(POOLED, WRITTEN | {"nests": {}})
    found = nested.manifest.parameters["road.lambda"]
    assert (found.estimate, found.std_error) == (pytest.approx(1), None)
    assert "bound" in found.note
    assert warnings(nested) == {"at_bound"}
    assert nested.manifest.nests["road"].against_one is None
    assert log_likelihood(nested) == pytest.approx(log_likelihood(plain))
    for field in ("estimate", "robust_std_error"):
        expected = estimates(plain, field)
        assert {name: estimates(nested, field)[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_a_lambda_above_one_predicts_but_gives_no_welfare():
    parameters = WRITTEN["parameters"] | {"free": {"start": 1}}
    model = fit(POOLED, WRITTEN | {"nests": {"road": WRONG_NEST | {"lambda": "free"}}, "parameters": parameters})
    assert model.manifest.nests["road"].against_one.z > 2
    answer = model.scenario(REAL, changes={"cost": {"bus": "cost * 1.0001"}})
    assert answer.welfare is None
    assert "not consistent with utility maximisation" in answer.method
    assert {notice.code for notice in model.predict(REAL).warnings} == {"inconsistent_nests"}
    with pytest.raises(InputError, match="cannot be simulated"):
        model.simulate(REAL)
    elasticities = model.elasticities(REAL, attribute="cost").elasticities
    assert elasticities["bus"] == pytest.approx(answer.arc_elasticities["cost"]["bus"], rel=1e-3)


@pytest.mark.parametrize("power", [-1.5, -1e-3, -1e-9, 0, 5e-4, 0.5, 2])
def test_box_cox_is_scipys(power):
    written = spec(terms={"b_time": "boxcox(time, power)"}, parameters={"power": {}}, fixed={"power": power})
    training = prepare(TABLE, Spec.read(written))
    np.testing.assert_allclose(training.terms[:, 0, 0], boxcox(TABLE["bus_time"].to_numpy(), power), rtol=1e-10)


def test_a_power_of_a_zero_cost_has_a_gradient():
    """Walking is free, and an unavailable car has no cost at all."""
    table = TABLE.with_columns(car_cost=pl.when(pl.col("has_car") == 1).then("car_cost"))
    model = fit(table, spec(terms={"b_cost": "cost ** power"}, parameters={"power": {"start": 0.5}}))
    found = model.manifest.parameters["power"]
    assert abs(found.estimate - 1) < 2.5 * found.std_error


@pytest.mark.parametrize(("power", "share"), [(-1, 1), (0, 0.02), (3, 0.5)])
def test_a_poor_start_changes_neither_estimates_nor_errors(power, share):
    utilities = WRITTEN["utilities"] | {"*": {"b_time": "boxcox(60 * time, power)", "b_cost": "cost"}}
    written = WRITTEN | {"utilities": utilities, "parameters": WRITTEN["parameters"] | {"power": {"start": 1}}}
    good, poor = (fit(POOLED, written | {"start": start}) for start in ({}, {"power": power, "public.lambda": share}))
    assert not warnings(poor)
    for field in ("estimate", "std_error"):
        assert estimates(poor, field) == pytest.approx(estimates(good, field), rel=2e-3)


def test_the_units_of_a_parameter_change_nothing():
    def fitted(divisor):
        utilities = {"*": {"b_cost": "cost"}, "car": {"asc_car": "1"}, "walk": {"asc_walk": "1"}}
        return fit(TABLE, spec(utilities=utilities, plus={"*": f"b * time / {divisor}"}, parameters={"b": {}}))

    plain = fit(TABLE, spec()).manifest.parameters["b_time"]
    for divisor in (1e-5, 1, 1e5):
        found = fitted(divisor).manifest.parameters["b"]
        assert (found.estimate, found.std_error) == pytest.approx(
            (plain.estimate * divisor, plain.std_error * divisor), rel=1e-3
        )


def test_a_cost_with_no_coefficient_gives_money_a_value():
    written = spec(utilities={"*": {"b_time": "time"}, "car": {"asc_car": "1"}, "walk": {"asc_walk": "1"}})
    model = fit(TABLE, written | {"plus": {"*": "-cost"}, "utility_scale": "mu", "parameters": {"mu": {"start": 1}}})
    answer = model.vot()
    assert answer.plain_mean_exists
    assert answer.overall.mean == pytest.approx(fit(TABLE, spec()).vot().overall.mean, rel=1e-4)


def test_a_search_and_a_comparison_keep_the_structure():
    table = POOLED.filter(pl.col("person") <= 150)
    written = WRITTEN | {"fixed": {"public.lambda": 0.5}, "estimation": {"replicates": 0}}
    winner, _ = search(table, written | {"model": {"family": "tastenet", "steps": 30}}, trials=2)
    assert estimates(winner)["public.lambda"] == pytest.approx(0.5)

    models = {"mnl": {"family": "mnl"}, "mapl": {"family": "mapl", "steps": 30}}
    compared = compare(table, written, models=models).models["mnl"].metrics["train"].log_likelihood
    alone = fit(table, written | {"estimation": {"split": {"validation": 0.15, "test": 0.15}}})
    assert compared == pytest.approx(log_likelihood(alone))


def nest(*members, **more):
    return {"members": list(members)} | more


MU = {"mu": {"start": 1}}
MISTAKES = {
    "The nest 'alone' cannot be estimated": {"nests": {"alone": nest("bus")}},
    "The nest 'outer' cannot be estimated": {"nests": {"outer": nest("inner"), "inner": nest("bus", "car")}},
    "The nest 'shared' cannot be estimated": {"nests": {"shared": nest("bus", **{"lambda": "mu"})}, "parameters": MU},
    "The nest 'all' holds every alternative": {"nests": {"all": nest("bus", "car", "walk")}},
    "'bus' is in both 'one' and 'two'": {"nests": {"one": nest("bus", "car"), "two": nest("bus", "walk")}},
    "is a member of itself": {"nests": {"one": nest("two", "bus"), "two": nest("one", "car")}},
    "an alternative has that name": {"nests": {"car": nest("bus", "walk")}},
    "Did you mean 'bus'": {"nests": {"one": nest("buss", "car")}},
    "'by' needs a long table": {"nests": {"one": {"by": "income"}}},
    "'age' is not a parameter": {"nests": {"one": {"members": {"bus": "age", "car": 1}}}},
    "must start above 0": {"nests": {"one": nest("bus", "car", **{"lambda": "mu"})}, "parameters": {"mu": {}}},
    "'one.lambda' must be above 0": {"nests": {"one": nest("bus", "car")}, "fixed": {"one.lambda": 0}},
    "Did you mean 'one.lambda'": {"nests": {"one": nest("bus", "car")}, "fixed": {"on.lambda": 0.5}},
    "parameters.mu: no utility": {"parameters": MU},
    "it stands in a condition": {"plus": {"bus": "time > mu"}, "parameters": MU},
    "the table has a column of that name": {"plus": {"bus": "age * time"}, "parameters": {"age": {}}},
    "a coefficient has that name": {"plus": {"bus": "b_time * time"}, "parameters": {"b_time": {}}},
    "outside the bounds of 'mu'": {"utility_scale": "mu", "parameters": {"mu": {"bounds": [0, 1]}}, "start": {"mu": 2}},
    "mu cannot be estimated": {"utility_scale": "mu", "parameters": MU},
    "mu, nu cannot be estimated": {
        "utility_scale": "mu * (trip > 3) + nu * (trip <= 3)",
        "parameters": MU | {"nu": {"start": 1}},
    },
    "shift cannot be estimated": {"plus": {"*": "shift * age"}, "parameters": {"shift": {}}},
    "'time' is an attribute": {"utility_scale": "time"},
    "must be a number above 0": {"utility_scale": "1 - trip / 4"},
    "plus ('log(cost)') has no finite value": {"plus": {"*": "log(cost)"}},
}
LONG_MISTAKES = {
    "'time', which utility_scale reads, differs": {"utility_scale": "time"},
    "The nests 'each' cannot be estimated": {"nests": {"each": {"by": "alt"}}},
    "holds every alternative of each training task": {"nests": {"each": {"by": "income"}}},
    "The table has no alternative 'tram'": {"nests": {"one": nest("bus", "tram")}},
    "nests cannot have data.sampling_correction": {
        "nests": {"one": nest("bus", "car")},
        "data": LONG | {"sampling_correction": "0"},
    },
}


@pytest.mark.parametrize("message", [*MISTAKES, *LONG_MISTAKES])
def test_a_mistake_is_named(message):
    if message in MISTAKES:
        found = check(TABLE, spec() | MISTAKES[message])
    else:
        found = check(long_table(TABLE), spec(LONG) | LONG_MISTAKES[message])
    assert message in " ".join(error.detail for error in found.errors)


def test_allocations_that_make_no_whole_are_warned_of():
    nests = {"one": {"members": {"bus": 0.5, "car": 1}}, "two": {"members": {"bus": 0.2, "walk": 1}}}
    assert [notice.code for notice in check(TABLE, spec(nests=nests)).warnings] == ["uneven_allocations"]
