"""Intervals, histories and differences between groups, against formulas."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from tastemix.models import InputError, fit
from tastemix.models.truths.commuters import Commuters

from ..surveys import estimates, spec, wide_table

TABLE, SPEC = Commuters(time_sigma=0.5, group_effect=0.4).generate(300)
PLAIN = SPEC | {"characteristics": {}}
MIXED = {"family": "mixed_logit", "random": ["b_time"]}
KNOWN = {"b_cost": -0.5, "b_time.mu": -0.08, "b_time.sigma": 0.04}


def half_width(interval):
    return (interval[1] - interval[0]) / 2


def test_asymptotic_intervals_match_the_delta_method():
    model = fit(TABLE, PLAIN)
    b, covariance, t = estimates(model), np.array(model.manifest.covariance.cluster), stats.t(299).ppf(0.95)
    found = model.coefficients(uncertainty=True)
    assert half_width(found.coefficients["b_time"].intervals["mean"]) == pytest.approx(t * covariance[0, 0] ** 0.5)
    assert "asymptotic" in found.uncertainty
    gradient = np.array([1, -b["b_time"] / b["b_cost"]]) / b["b_cost"]
    vot = model.vot(uncertainty=True).overall
    assert half_width(vot.intervals["median"]) == pytest.approx(t * np.sqrt(gradient @ covariance @ gradient), rel=0.01)

    rows = TABLE.head(3)
    terms = rows.select("time", "cost").to_numpy()
    shares = special.softmax(terms @ list(b.values()))
    gradient = shares[1] * (terms[1] - shares @ terms)
    expected = t * np.sqrt(gradient @ covariance @ gradient)
    assert half_width(model.predict(rows, uncertainty=True).records()[0]["intervals"]["y"]) == pytest.approx(
        expected, rel=0.02
    )
    assert half_width(
        model.elasticities(rows, attribute="time", uncertainty=True).intervals["shares"]["y"]
    ) == pytest.approx(expected, rel=0.02)


def test_the_bootstrap_agrees_with_the_clustered_error_where_both_apply():
    """With no characteristics, TasteNet is the multinomial logit."""
    estimation = {"split": {"validation": 0, "test": 0}, "replicates": 40}
    neural = fit(
        TABLE, PLAIN | {"model": {"family": "tastenet", "random": ["b_time"], "steps": 100}, "estimation": estimation}
    )
    expected = fit(TABLE, PLAIN).manifest.parameters["b_cost"].cluster_std_error
    assert neural.manifest.parameters["b_cost"].std_error == pytest.approx(expected, rel=0.3)  # 2.7 sd of 40 replicates


def test_the_bootstrap_is_on_by_default_and_leaves_the_estimate_alone():
    written, shares = SPEC | {"model": {"family": "mdn_logit", "steps": 20}}, []
    default = fit(TABLE, written, on_progress=lambda share, _: shares.append(share))
    without = fit(TABLE, written | {"estimation": {"replicates": 0}})
    assert (default.manifest.uncertainty.replicates, default.graph) == (7, without.graph)
    assert shares == sorted(shares)
    assert default.vot().overall.intervals is None
    with pytest.raises(InputError, match="no replicates"):
        without.vot(uncertainty=True)


@pytest.fixture(scope="module")
def known():
    return fit(TABLE, PLAIN | {"model": MIXED, "fixed": KNOWN})


def test_a_history_gives_the_posterior_of_bayes_rule(known):
    rows = TABLE.filter(person=7)
    time, cost, chosen = (rows[name].to_numpy().reshape(10, 3) for name in ("time", "cost", "chosen"))
    nodes = stats.norm(-0.08, 0.04).ppf((np.arange(5000) + 0.5) / 5000)
    utility = np.multiply.outer(nodes, time) - 0.5 * cost
    shares = special.softmax(utility, axis=2)
    posterior = (shares * chosen).sum(axis=2)[:, 1:].prod(axis=1)
    posterior /= posterior.sum()

    past, asked = rows.filter(pl.col("task") > 1), TABLE.filter(pl.col("person").is_in([7, 8]), task=1).drop("chosen")
    own, stranger = known.predict(asked, history=past).records()
    assert list(own["probabilities"].values()) == pytest.approx(posterior @ shares[:, 0], abs=1e-4)
    assert own["logsum"] == pytest.approx(posterior @ special.logsumexp(utility[:, 0], axis=1), abs=1e-3)
    assert own["effective_draws"] / 16_384 == pytest.approx(1 / (posterior @ posterior) / 5000, rel=0.01)
    assert stranger == known.predict(asked).records()[1] | {"effective_draws": None}

    found = known.coefficients([{"person": 7}], history=past, draws=20_000)
    mean = posterior @ nodes
    spread, sd = found.coefficients["b_time"], np.sqrt(posterior @ (nodes - mean) ** 2)
    assert (spread.mean, spread.sd) == pytest.approx((mean, sd), rel=2e-3)
    assert np.mean(found.samples["7"]["b_time"]) == pytest.approx(mean, abs=sd / 30)


def test_posteriors_average_to_the_population():
    """A first-order condition of the maximum likelihood estimate."""
    model = fit(TABLE, PLAIN | {"model": MIXED})
    averaged = model.coefficients(history=TABLE).coefficients["b_time"]
    assert (averaged.mean, averaged.sd) == pytest.approx(
        [estimates(model)[f"b_time.{part}"] for part in ("mu", "sigma")], rel=0.01
    )


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (TABLE.filter(person=9), "of 9, who are not in the rows"),
        (TABLE.filter(person=7).drop("person"), "in both the rows and the history"),
        (TABLE.filter(person=7).drop("chosen"), "history: The table has no column 'chosen'"),
        (TABLE.filter(person=7).with_columns(group=pl.lit("a")), "characteristics of 7 differ"),
    ],
)
def test_a_history_that_does_not_fit_is_refused(history, cause):
    model = fit(TABLE, SPEC | {"model": MIXED | {"shifted": ["b_time"]}, "estimation": {"draws": 32}})
    with pytest.raises(InputError, match=cause):
        model.predict(TABLE.filter(person=7), history=history)


def test_differences_between_normal_groups():
    shifts = {"b_time.group[b]": 0.02, "b_time.group[c]": -0.04, "b_time.group[d]": 0}
    model = fit(TABLE, SPEC | {"model": MIXED | {"shifted": ["b_time"]}, "fixed": KNOWN | shifts})
    found, means = model.coefficients(by="group").differences, np.array([0, *shifts.values()])
    assert found["b_time"].variance_between == pytest.approx(means.var())
    assert found["b_time"].variance_within == pytest.approx(0.04**2, rel=1e-3)
    expected = np.subtract.outer(means, means) ** 2 / (2 * 0.04**2)
    np.testing.assert_allclose(found["b_time"].kl_divergence, expected, rtol=0.03, atol=1e-3)
    assert found["b_cost"].share_between is found["b_cost"].kl_divergence is None


def test_the_tail_and_the_polarisation_of_a_lognormal():
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    model = fit(TABLE, PLAIN | {"model": lognormal, "fixed": {"b_cost": -1, "b_time.mu": 0, "b_time.sigma": 0.8}})
    found, normal = model.vot().overall, stats.norm()
    assert found.tail.top_5_percent == pytest.approx(normal.sf(normal.ppf(0.95) - 0.8), rel=5e-3)
    gini, lower_half = 2 * normal.cdf(0.8 / np.sqrt(2)) - 1, normal.cdf(-0.8)
    assert found.polarisation.index == pytest.approx(2 * (1 - 2 * lower_half - gini) * np.exp(0.32), rel=5e-3)
    assert [mode.value for mode in found.polarisation.modes] == pytest.approx([np.exp(-0.64)], abs=0.05)
    assert found.polarisation.polarised is None  # the shape was assumed
    law, histogram = stats.lognorm(0.8), found.histogram
    assert histogram.shares == pytest.approx(np.diff(law.cdf(histogram.edges)), abs=3e-4)
    assert histogram.below + sum(histogram.shares) + histogram.above == pytest.approx(1)


def test_willingness_to_pay_for_a_slope_and_for_a_step():
    table = wide_table()
    terms = {"b_time": "time", "b_cost": "cost", "b_long": "time >= 60"}
    model = fit(table, spec(utilities={"*": terms, "car": {"asc_car": "1", "b": "category(income, base='low')"}}))
    b = estimates(model)
    assert model.wtp(attribute="time").overall.mean == pytest.approx(-b["b_time"] / b["b_cost"])
    step = model.wtp(attribute="time", from_=70, to=50).overall.mean
    assert step == pytest.approx((20 * b["b_time"] + b["b_long"]) / b["b_cost"])
    level = model.wtp(**{"attribute": "income", "from": "mid", "to": "HIGH"}).alternatives
    assert level["car"].mean == pytest.approx((b["b[high]"] - b["b[mid]"]) / -b["b_cost"])
    assert level["bus"].undefined.attribute_does_not_enter == 1
    with pytest.raises(InputError, match="'rich' is not a value of 'income'"):
        model.wtp(attribute="income", from_="low", to="rich")
