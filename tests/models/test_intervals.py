"""Intervals and ratios against Fieller's formula and simulation, and what is said where a figure cannot be trusted."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tastemix.models import fit
from tastemix.models.queries.per_task import TaskVotQuery, task_values_of_time
from tastemix.models.truths.survey import long_data, long_table

from ..surveys import estimates, spec, wide_table

PLAIN = {"data": long_data(), "utilities": {"*": {"b_time": "time", "b_cost": "cost"}}}
FASTER = {"time": {"a": "time - 5"}}


def survey(b_cost, b_time=-0.07, people=300, tasks=6, seed=0, **columns):
    random = np.random.default_rng(seed)
    time = random.uniform(20, 60, (people, tasks, 3))
    cost = random.uniform(2, 9, (people, tasks, 3)) - time / 20  # Fast is dear, so the two estimates correlate.
    return long_table(random, b_time * time + b_cost * cost, list("abc"), time=time, cost=cost, **columns)


def codes(answer):
    return {notice.code for notice in answer.warnings}


def fieller(model, level):
    """Return the ratios r that a t test of b_time - r b_cost = 0 does not reject, or None if they have no bound."""
    a, b = estimates(model).values()
    (aa, ab), (_, bb) = np.array(model.manifest.covariance.cluster) * stats.t(299).ppf((1 + level) / 2) ** 2
    return sorted(np.roots([b * b - bb, -2 * (a * b - ab), a * a - aa])) if b * b > bb else None


@settings(max_examples=25)
@given(b_cost=st.floats(-0.4, -0.02), level=st.sampled_from([0.8, 0.9, 0.99]), seed=st.integers(0, 1000))
def test_a_logits_value_of_time_has_fiellers_interval(b_cost, level, seed):
    model = fit(survey(b_cost, seed=seed), PLAIN | {"estimation": {"seed": seed}})
    answer = model.vot(uncertainty=True, level=level)
    found = answer.overall
    expected = fieller(model, level)
    cost = model.manifest.parameters["b_cost"]
    assert ("weak_cost" in codes(answer)) == (abs(cost.estimate) < 2.58 * cost.cluster_std_error)
    assert f"{level:.0%}" in answer.uncertainty
    if found.median is None:
        assert "wrong_sign" in codes(answer)
    elif expected is None:
        assert found.intervals["median"] is None
        assert found.why_no_interval["median"].startswith("Unbounded")
    else:
        assert found.intervals["median"] == pytest.approx(expected, rel=1e-4)
        assert found.intervals["mean"] == pytest.approx(expected, rel=1e-4)


def first_weak(surveys, written, name):
    """Return the first survey in which a cost coefficient is 0.5 to 1.5 errors below zero, and its fit."""
    for table in surveys:
        model = fit(table, written)
        found = model.manifest.parameters[name]
        if -1.5 < found.estimate / found.cluster_std_error < -0.5:
            return table, model
    raise AssertionError("No survey has a weak cost.")


def test_a_weak_cost_is_never_a_bare_number():
    table, model = first_weak((survey(b_cost=-0.01, seed=seed) for seed in range(20)), PLAIN, "b_cost")
    assert model.vot().overall.median > 0
    assert "weak_cost" in codes(model.vot())
    assert "weak_cost" in {notice.code for notice in task_values_of_time(model.engine, table, TaskVotQuery())[1]}

    faster = model.scenario(changes=FASTER, uncertainty=True)
    assert "weak_cost" in codes(faster)
    assert faster.welfare.why_no_interval["total"].startswith("Unbounded")
    toll = model.scenario(changes={"cost": {"a": "cost + 1"}}, uncertainty=True)
    assert not toll.warnings
    assert toll.welfare.intervals["total"][1] < 0
    assert model.coefficients(uncertainty=True).coefficients["b_cost"].intervals["share_positive"] == [0, 1]


def test_a_weak_segment_is_named_and_keeps_its_estimate():
    is_poor = (np.arange(300) >= 30)[:, None, None]
    surveys = (survey(np.where(is_poor, -0.4, -0.08), seed=seed, poor=is_poor.astype(int)) for seed in range(20))
    shifted = {"characteristics": {"poor": "number"}, "model": {"family": "mnl", "shifted": ["b_cost"]}}
    answer = first_weak(surveys, PLAIN | shifted, "b_cost")[1].vot(by="poor")
    (warning,) = answer.warnings
    assert "for poor = 0 (z = " in warning.detail
    assert all(segment.overall.median > 0 for segment in answer.segments)


def test_a_skewed_figure_has_a_lopsided_interval_whatever_the_seed():
    """The median of a lognormal time coefficient over a fixed cost is exp(mu), whose interval is exp of mu's."""
    b_time = -0.02 * np.exp(np.random.default_rng(0).normal(size=(60, 1, 1)))
    table = survey(-0.35, b_time, people=60)
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    models = [
        fit(table, PLAIN | {"model": lognormal, "fixed": {"b_cost": -0.35}, "estimation": {"seed": seed}})
        for seed in (0, 1)
    ]
    first, second = (model.vot(uncertainty=True).overall.intervals["median"] for model in models)
    mu = models[0].manifest.parameters["b_time.mu"]
    expected = np.exp(stats.t(59, mu.estimate, mu.cluster_std_error).interval(0.9)) / 0.35
    assert expected[1] > 1.8 * expected[0]
    assert first == pytest.approx(expected, rel=0.02)
    assert second == pytest.approx(first, rel=0.02)


@pytest.mark.parametrize("random", [None, ["b_time"]])
def test_a_class_that_ignores_cost_is_reported_apart(random):
    ignores = (np.arange(500) % 4 == 0)[:, None, None]
    table = survey(np.where(ignores, 0, -0.8), -0.12, people=500, tasks=8)
    written = PLAIN | {"model": {"family": "latent_class", "random": random}, "estimation": {"starts": 2}}
    model = fit(table, written | {"fixed": {"b_time.sigma": 0.01} if random else {}})
    answer = model.vot(uncertainty=True)
    (apart,) = answer.classes_apart
    assert apart.share == pytest.approx(0.25, abs=0.05)
    assert answer.overall.undefined.class_apart == pytest.approx(apart.share, abs=0.002)
    assert answer.overall.mean == pytest.approx(0.15, rel=0.1)
    assert 0.12 < answer.overall.intervals["mean"][0] < answer.overall.intervals["mean"][1] < 0.18
    assert codes(answer) == {"class_apart"}

    welfare = model.scenario(table.head(60), changes=FASTER).welfare
    assert welfare.undefined["class_apart"] == pytest.approx(apart.share, abs=0.002)
    by_task, _ = task_values_of_time(model.engine, table.head(3), TaskVotQuery())
    assert by_task["mean"][0] == pytest.approx(answer.overall.mean, rel=1e-3)


def test_a_wrong_sign_is_said_with_the_figure():
    model = fit(survey(b_cost=-0.35, b_time=0.02), PLAIN)
    assert codes(model.vot()) == {"wrong_sign"}
    assert "Utility rises with &#39;time&#39;" in model.report()
    assert codes(model.scenario(changes=FASTER)) == {"wrong_way"}
    assert [notice.code for notice in task_values_of_time(model.engine, None, TaskVotQuery())[1]] == ["wrong_sign"]
    assert not model.wtp(attribute="time").warnings
    assert not model.scenario(changes={"cost": {"a": "cost + 1"}}).warnings


def test_a_table_with_the_specs_weights_is_weighted_by_them():
    table = wide_table().with_columns(w=1 + 5 * (pl.col("income") == "high"))
    model = fit(table, spec(data={"weight": "w"}))
    toll = {"changes": {"cost": {"car": "cost + 1"}}}
    assert model.scenario(table, **toll) == model.scenario(**toll)
    assert model.vot(table).weighted_by == "w"
    unweighted = model.scenario(table.drop("w"), **toll)
    assert (unweighted.weighted_by, unweighted.weight) == (None, len(table))
    assert model.scenario(table, weight="1", **toll).base == unweighted.base
    assert model.calibrate(table, shares={"bus": 0.3}).manifest.calibration.weighted_by == "w"
    assert len(model.predict(table.with_columns(w=None)).probabilities) == len(table)


def test_a_model_in_wtp_space_says_what_is_money():
    model = fit(wide_table(), spec(model={"family": "mnl", "wtp_space": "b_cost"}))
    assert "these estimates are in money" in model.summary()
    assert "these estimates are in money" in model.report()
    assert model.coefficients().unit == "utility"
