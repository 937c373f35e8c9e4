"""Default settings find what is in a known truth, and claim nothing that is not."""

import numpy as np
import polars as pl
import pytest

from tastemix.models import InputError, compare, fit, search
from tastemix.models.truths import diminishing_time, four_utilities, sixteen_groups
from tastemix.models.truths.commuters import Commuters

from ..surveys import log_likelihood, warnings

MDN = {"family": "mdn_logit"}
POINT = {"estimation": {"replicates": 0}}


def reversed_cost(truth):
    table, spec = truth.generate(2000)
    return fit(table, spec | POINT | {"model": MDN}).vot().sign_reversed["cost"]


def test_a_group_that_likes_cost_is_found_and_named():
    found = reversed_cost(Commuters(0.5, 0.3, reversed_share=0.15))
    assert [(group.characteristic, group.level) for group in found.groups] == [("group", "b")]
    assert found.profile[1].share_reversed == pytest.approx(0.15, abs=0.03)
    assert found.profile[1].share_of_reversed > 0.8


def test_no_group_is_named_where_nobody_likes_cost():
    found = reversed_cost(Commuters(0.5, 1.0))
    assert (found.share <= 0.02, found.groups) == (True, [])
    assert "no finding" in found.verdict


def test_the_sixteen_groups_are_recovered_and_their_peaks_claimed():
    """At the default length, some replicate blurs every valley in about one survey of three, and no claim is made."""
    table, spec = sixteen_groups.generate()
    found = fit(table, spec | {"model": spec["model"] | {"steps": 2400}}).vot(uncertainty=True).overall
    true = -sixteen_groups.tastes(np.random.default_rng(1), np.arange(160_000) % 16)["b_time"]
    assert found.mean == pytest.approx(true.mean(), rel=0.05)
    assert list(found.quantiles.values())[1:-1] == pytest.approx(
        np.quantile(true, [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95]), abs=0.3
    )
    assert found.polarisation.polarised
    assert found.polarisation.peaks_supported <= 5


def test_one_choice_per_person_supports_no_claim_about_shape():
    table, spec = sixteen_groups.generate(3000, 1)
    model = fit(table, spec | {"estimation": {"replicates": 5}})
    found = model.vot(uncertainty=True).overall.polarisation
    assert "shape_unsupported" in warnings(model)
    assert found.peaks_supported is found.polarised is None


def test_one_peak_is_not_called_polarised():
    table, spec = Commuters(0.5).generate(500, 8)
    assert fit(table, spec | {"model": MDN}).vot(uncertainty=True).overall.polarisation.polarised is False


@pytest.mark.parametrize("family", ["hybrid", "mapl"])
def test_a_value_of_time_that_falls_with_the_trip_is_recovered(family):
    table, spec = diminishing_time.generate("lognormal", people=3000)
    model = fit(table, spec | POINT | {"model": {"family": family}})
    for minutes in (20, 70, 89):
        found = model.vot(table.head(3).with_columns(time=minutes, cost=5), scale=60)
        if minutes == 89:
            assert [notice.code for notice in found.warnings] == ["near_the_edge"]
        else:
            assert found.overall.mean == pytest.approx(diminishing_time.value_of_time(0.08, minutes), rel=0.1)


def test_mapl_comes_close_to_the_true_model():
    table, spec = four_utilities.generate("interaction", people=3000)
    split = {"estimation": {"split": {"test": 0.2}, "replicates": 0}}
    true, mapl = (
        log_likelihood(fit(table, one | split), "test")
        for one in (four_utilities.true_spec("interaction"), spec | {"model": {"family": "mapl"}})
    )
    assert mapl == pytest.approx(true, rel=0.005)


@pytest.mark.parametrize(
    ("truth", "sources"),
    [
        (Commuters(0.7, 0.5), ["random"]),
        (Commuters(curvature=1.0), ["non_linear"]),
        (Commuters(0.6, 0.4, group_effect=0.7, curvature=1.0), ["systematic", "random", "non_linear"]),
    ],
    ids=["heterogeneity", "non-linearity", "all"],
)
def test_a_gain_goes_to_its_source(truth, sources):
    table, spec = truth.generate(1500)
    found = compare(table, spec | POINT)
    parts, scores = (
        found.decomposition,
        {label: one.metrics["test"].log_likelihood for label, one in found.models.items()},
    )
    assert not found.failures
    assert all(getattr(parts, name).share >= (0.8 if len(sources) == 1 else 0.1) for name in sources)
    gains = [getattr(parts, name).gain.estimate for name in ("systematic", "random", "non_linear")]
    assert sum(gains) == pytest.approx(scores["hybrid"] - scores["mnl"])
    assert found.models["mnl"].against_baseline.estimate == pytest.approx(scores["mnl"] - scores["mapl"])
    assert found.models["mnl"].against_baseline.interval[1] < 0


def test_a_conclusion_that_depends_on_the_assumption_is_flagged():
    table, spec = Commuters(1.0).generate(1000)
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    found = compare(table, spec | {"characteristics": {}}, models={"logit": {"family": "mnl"}, "true": lognormal})
    assert (list(found.models), found.decomposition) == (["logit", "true", "mapl"], None)
    assert {flag.figure: flag.models for flag in found.flags}["mean value of time"] == ["logit"]


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_a_search_picks_the_best_on_validation_people(method):
    table, spec = Commuters(0.5, group_effect=0.8).generate(300)
    spec |= {"model": {"family": "tastenet", "steps": 60, "l1": 1000}, "estimation": {"replicates": 3}}
    model, trials = search(table, spec, trials=50, method=method, space={"l1": [0.5, 2000, 3000], "hidden": [[], [8]]})
    assert len({str(trial.options) for trial in trials}) == len(trials) == 7  # the spec as given, and each combination
    validation = model.manifest.metrics["validation"]
    assert -validation.log_likelihood / validation.weight == min(trial.validation_loss for trial in trials)
    assert (model.manifest.spec.model.l1, model.manifest.uncertainty.replicates) == (0.5, 3)

    scrambled = pl.when(pl.col("person") > 250).then(pl.col("time").reverse()).otherwise("time")
    spec["estimation"] |= {"split": {"test": "person > 250"}}
    before, after = (search(one, spec, trials=2, method=method)[1] for one in (table, table.with_columns(scrambled)))
    assert before == after  # the test people play no part


@pytest.mark.parametrize(
    ("model", "space", "cause"),
    [
        ({"family": "mnl"}, {}, "give options"),
        (MDN, {"hiden": [[4]]}, "space.hiden"),
        (MDN, {"components": [0]}, "0 will not do"),
    ],
)
def test_a_wrong_space_is_refused(model, space, cause):
    table, spec = Commuters().generate(20)
    with pytest.raises(InputError, match=cause):
        search(table, spec | {"model": model}, space=space)
