"""Answers against formulas worked out by hand."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tastemix.models import fit
from tastemix.models.summaries.distribution import LEVELS, Ranked

from ..surveys import LONG, MODES, UTILITIES, estimates, log_likelihood, long_table, probabilities, spec, wide_table

TABLE = wide_table().with_columns(w=1 + 8 * (pl.col("id") % 3 == 0))
TIME = TABLE.select(f"{mode}_time" for mode in MODES).to_numpy().astype(float)
COST = np.column_stack([TABLE["bus_cost"], TABLE["car_cost"], np.zeros(len(TABLE))])
AVAILABLE = np.column_stack([np.ones(len(TABLE)), TABLE["has_car"], np.ones(len(TABLE))]).astype(bool)
CHOSEN = np.array([MODES.index(mode) for mode in TABLE["mode"]])
WEIGHT = TABLE["w"].to_numpy()
TRUTH = {"b_cost": -0.4, "asc_car": 0.5, "asc_walk": -1}


def utilities(b, b_time=None):
    """[N,J], or [nodes,N,J] for an array of time coefficients."""
    linear = np.multiply.outer(b["b_time"] if b_time is None else b_time, TIME) + b["b_cost"] * COST
    curved = b.get("b_log", 0) * np.log(TIME) + b.get("b_long", 0) * (TIME >= 60)
    return np.where(AVAILABLE, linear + curved + [0, b["asc_car"], b["asc_walk"]], -np.inf)


@pytest.fixture(scope="module")
def logit():
    """Some times are exactly 60, where a careless derivative would spike."""
    assert (TIME == 60).any()
    return fit(TABLE, spec(data={"weight": "w"}, terms={"b_log": "log(time)", "b_long": "time >= 60"}))


def time_slope(b):
    return b["b_time"] + b["b_log"] / TIME


def test_logit_probabilities_and_logsums(logit):
    utility = utilities(estimates(logit))
    np.testing.assert_allclose(probabilities(logit, TABLE), special.softmax(utility, axis=1), rtol=1e-12)
    np.testing.assert_allclose(logit.predict(TABLE).logsums, special.logsumexp(utility, axis=1), rtol=1e-11)


def test_logit_metrics_are_weighted(logit):
    shares, metrics = special.softmax(utilities(estimates(logit)), axis=1), logit.manifest.metrics["train"]
    predicted = shares.argmax(axis=1)
    assert metrics.log_likelihood == pytest.approx(WEIGHT @ np.log(shares[np.arange(len(TABLE)), CHOSEN]))
    assert metrics.null_log_likelihood == pytest.approx(-WEIGHT @ np.log(AVAILABLE.sum(axis=1)))
    assert metrics.accuracy == pytest.approx(np.average(predicted == CHOSEN, weights=WEIGHT))
    hits = np.array([WEIGHT @ ((predicted == j) & (j == CHOSEN)) for j in range(3)])
    precision, recall = (hits / np.bincount(labels, WEIGHT) for labels in (predicted, CHOSEN))
    assert metrics.f1 == pytest.approx(np.mean(2 * precision * recall / (precision + recall)))


def test_logit_elasticities(logit):
    b = estimates(logit)
    shares = special.softmax(utilities(b), axis=1)
    rows = (time_slope(b) * TIME * AVAILABLE)[:, :, None] * (np.eye(3) - shares[:, :, None])  # [N, changed, affected]
    expected = np.einsum("n,ni,nji->ji", WEIGHT, shares, rows) / (WEIGHT @ shares)
    answer = logit.elasticities(attribute="time", per_row=True)
    np.testing.assert_allclose([list(row.values()) for row in answer.elasticities.values()], expected, rtol=1e-8)
    assert answer.weight == WEIGHT.sum()
    for task, row in enumerate(answer.rows[:20]):
        for changed, affected in row.elasticities.items():
            found = np.array(list(affected.values()), dtype=float)  # null where unavailable
            np.testing.assert_allclose(found, np.where(AVAILABLE[task], rows[task, MODES.index(changed)], np.nan), 1e-7)


def test_logit_value_of_time(logit):
    b = estimates(logit)
    vot, shares = 60 * time_slope(b) / b["b_cost"], special.softmax(utilities(b), axis=1)
    answer = logit.vot(scale=60, by="income")
    assert (answer.threshold, answer.plain_mean_exists, answer.overall.share_defined) == (0, True, 1)
    assert answer.overall.mean == pytest.approx(np.average(vot, weights=WEIGHT[:, None] * shares), rel=1e-8)
    by_car = np.repeat(vot[:, 1], WEIGHT * AVAILABLE[:, 1])
    expected = np.quantile(by_car, LEVELS, method="averaged_inverted_cdf")
    assert list(answer.alternatives["car"].quantiles.values()) == pytest.approx(expected, rel=1e-8)
    assert answer.alternatives["car"].sd == pytest.approx(by_car.std(), rel=1e-6)
    for segment in answer.segments:
        inside = WEIGHT * (TABLE["income"] == segment.group["income"]).to_numpy()
        assert segment.overall.mean == pytest.approx(np.average(vot, weights=inside[:, None] * shares), rel=1e-8)


def test_a_free_mode_has_a_value_of_time_only_with_anothers_cost():
    paying = {"b_cost": "cost"}
    model = fit(TABLE, spec(utilities={"*": {"b_time": "time"}, "bus": paying, "car": paying}))
    walk = model.vot().alternatives["walk"]
    assert (walk.share_defined, walk.undefined.cost_does_not_enter, walk.mean) == (0, 1, None)
    b = estimates(model)
    assert model.vot(cost_of="bus").alternatives["walk"].mean == pytest.approx(b["b_time"] / b["b_cost"], rel=1e-8)


def test_derivatives_pass_through_variables():
    table = long_table(TABLE).with_columns(inside=pl.col("time") * 0.75, outside=pl.col("time") * 0.125).drop("time")
    model = fit(table, spec(LONG, {"variables": {"time": "inside + 2 * outside"}}))
    ratio = estimates(model)["b_time"] / estimates(model)["b_cost"]
    found = [model.vot(attribute=name).overall.mean for name in ("time", "inside", "outside")]
    assert found == pytest.approx([ratio, ratio, 2 * ratio], rel=1e-8)


def test_standard_errors_against_the_textbook_and_any_scale_of_weights():
    table = TABLE.with_columns(home=pl.col("id") // 2)
    models = [fit(table, spec(data={"weight": weight, "cluster": "home"})) for weight in ("w", "w * 1000")]
    shares = special.softmax(utilities(estimates(models[0])), axis=1)
    terms = np.stack([TIME, COST, *np.broadcast_to(np.eye(3)[1:, None], (2, *TIME.shape))], axis=-1)
    centred, weight = terms - np.einsum("nj,njk->nk", shares, terms)[:, None], WEIGHT / WEIGHT.mean()
    bread = np.linalg.inv(np.einsum("n,nj,njk,njl->kl", weight, shares, centred, centred))
    scores = weight[:, None] * centred[np.arange(len(table)), CHOSEN]
    by_home = np.eye(table["home"].max() + 1)[table["home"]].T @ scores
    expected = {
        "std_error": bread,
        "robust_std_error": bread @ scores.T @ scores @ bread,
        "cluster_std_error": bread @ by_home.T @ by_home @ bread,
    }
    for model in models:
        for field, covariance in expected.items():
            assert list(estimates(model, field).values()) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-6)


def test_a_weight_counts_as_repeating_a_person():
    copies = [TABLE.filter(pl.col("w") > copy).with_columns(pl.col("id") + 1000 * copy) for copy in range(9)]
    model = {"family": "mixed_logit", "random": ["b_time"]}
    weighted, repeated = fit(TABLE, spec(data={"weight": "w"}, model=model)), fit(pl.concat(copies), spec(model=model))
    assert estimates(weighted) == pytest.approx(estimates(repeated), rel=2e-3)


@pytest.mark.parametrize(("first", "second"), [(90, 89), (-990, -999)])
def test_extreme_utilities_are_exact_when_served(first, second):
    model = fit(long_table(TABLE), spec(LONG, utilities={"*": {"b": "time"}}, fixed={"b": 1}))
    rows = [{"trip": 1, "alt": "a", "time": first}, {"trip": 1, "alt": "b", "time": second}]
    (found,) = model.predict(rows).records()
    assert found["probabilities"]["b"] == pytest.approx(special.expit(second - first), rel=1e-12)
    assert found["logsum"] == pytest.approx(np.logaddexp(first, second), rel=1e-14)


DISTRIBUTIONS = {
    "normal": (-0.08, 0.04, stats.norm(-0.08, 0.04), 1),
    "uniform": (-0.08, 0.04, stats.uniform(-0.12, 0.08), 1),
    "triangular": (-0.08, 0.04, stats.triang(0.5, -0.12, 0.08), 1),
    "lognormal": (-4, 0.5, stats.lognorm(0.5, scale=np.exp(-4)), 1),
    "negative_lognormal": (-2.5, 0.5, stats.lognorm(0.5, scale=np.exp(-2.5)), -1),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_mixed_logit_against_integration(name):
    mu, sigma, law, sign = DISTRIBUTIONS[name]
    random = {"family": "mixed_logit", "random": {"b_time": {"distribution": name}}}
    model = fit(
        TABLE, spec(model=random, fixed=TRUTH | {"b_time.mu": mu, "b_time.sigma": sigma}, estimation={"draws": 8192})
    )
    nodes = sign * law.ppf((np.arange(4000) + 0.5) / 4000)
    shares = special.softmax(utilities(TRUTH, nodes), axis=2)
    chosen = shares[:, np.arange(len(TABLE)), CHOSEN]
    np.testing.assert_allclose(probabilities(model, TABLE), shares.mean(axis=0), atol=3e-4)
    assert log_likelihood(model) == pytest.approx(
        np.log(chosen.reshape(4000, -1, 6).prod(axis=2).mean(axis=0)).sum(), abs=0.1
    )
    marginal = model.manifest.metrics["train"].marginal_log_likelihood
    assert marginal == pytest.approx(np.log(chosen.mean(axis=0)).sum(), abs=0.2)
    spread = model.coefficients().coefficients["b_time"]
    assert (spread.mean, spread.sd, spread.median) == pytest.approx(
        (sign * law.mean(), law.std(), sign * law.median()), rel=3e-3
    )
    assert model.vot().overall.mean == pytest.approx(sign * law.mean() / -0.4, rel=1e-3)


def with_random_cost(distribution, mu, sigma):
    random = {"family": "mixed_logit", "random": {"b_cost": {"distribution": distribution}}}
    fixed = {"b_time": -0.08, "asc_car": 0.5, "asc_walk": -1, "b_cost.mu": mu, "b_cost.sigma": sigma}
    return fit(TABLE, spec(model=random, utilities=UTILITIES, fixed=fixed))


def test_a_lognormal_cost_coefficient_gives_the_lognormal_mean():
    answer = with_random_cost("negative_lognormal", -1, 1).vot()
    assert (answer.plain_mean_exists, answer.threshold, answer.overall.share_defined) == (True, 0, 1)
    assert answer.overall.mean == pytest.approx(0.08 * np.exp(1 + 0.5), rel=3e-3)


def test_a_normal_cost_coefficient_has_no_plain_mean_and_nobody_is_dropped():
    model, law = with_random_cost("normal", -0.4, 0.3), stats.norm(-0.4, 0.3)
    answer = model.vot()
    threshold, overall = answer.threshold, answer.overall
    assert not answer.plain_mean_exists
    assert "plain mean does not exist" in answer.method
    assert threshold == pytest.approx(0.05 * stats.foldnorm(0.4 / 0.3, scale=0.3).median(), rel=0.02)
    assert model.vot(TABLE.head(1)).threshold == threshold
    assert overall.share_defined == pytest.approx(law.cdf(-threshold), abs=3e-4)
    assert overall.undefined.cost_positive == pytest.approx(law.sf(threshold), abs=3e-4)
    assert overall.share_defined + sum(dict(overall.undefined).values()) == pytest.approx(1)
    assert overall.mean == pytest.approx(law.expect(lambda b: -0.08 / b, ub=-threshold, conditional=True), rel=5e-3)
    unbounded = model.vot(threshold=0).overall
    assert unbounded.mean is None
    assert unbounded.median == pytest.approx(-0.08 / law.ppf(law.cdf(0) / 2), rel=1e-3)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.integers(1, 5)), min_size=1, max_size=30))
def test_weighted_quantiles_are_those_of_repeated_values(pairs):
    values, weights = map(np.array, zip(*pairs, strict=True))
    distribution, repeated = Ranked(values).weighted(weights.astype(float)), values.repeat(weights)
    assert distribution.spread("").median == pytest.approx(np.median(repeated), abs=1e-9)
    assert distribution.mean_difference() == pytest.approx(np.abs(repeated[:, None] - repeated).mean(), abs=1e-6)


def test_a_summary_of_thousands_of_different_people_keeps_its_accuracy():
    """Each then takes only a few of the draws."""
    table = wide_table(people=20_000, tasks=1).with_columns(age=pl.col("id") / 20_000)
    model = {"family": "mixed_logit", "random": ["b_time"], "shifted": ["b_time"]}
    fixed = TRUTH | {"b_time.mu": -0.1, "b_time.sigma": 0.04, "b_time.age": 0.05}
    found = fit(
        table, spec(model=model, characteristics={"age": "number"}, fixed=fixed, estimation={"draws": 8})
    ).coefficients()
    spread, means = found.coefficients["b_time"], -0.1 + 0.05 * table["age"].to_numpy()
    assert (spread.mean, spread.sd) == pytest.approx((means.mean(), np.hypot(means.std(), 0.04)), rel=3e-3)
    reached = [stats.norm(means, 0.04).cdf(value).mean() for value in spread.quantiles.values()]
    assert reached == pytest.approx(LEVELS, abs=2e-3)


def test_a_rare_alternative_gets_draws_of_its_own():
    table = wide_table(people=20_000, tasks=1).with_columns(has_car=(pl.col("id") == 1) | (pl.col("mode") == "car"))
    fixed = TRUTH | {"b_time.mu": -0.08, "b_time.sigma": 0.04, "b_log": -1}
    model = {"family": "mixed_logit", "random": ["b_time"]}
    fitted = fit(table, spec(model=model, terms={"b_log": "log(time)"}, fixed=fixed, estimation={"draws": 8}))
    rows = table.with_columns(pl.col("bus_time") + pl.col("id") / 20_000, has_car=pl.col("id") == 1)
    found = fitted.vot(rows).alternatives["car"]
    assert (found.mean, found.sd) == pytest.approx(((0.08 + 1 / table["car_time"][0]) / 0.4, 0.1), rel=1e-3)
