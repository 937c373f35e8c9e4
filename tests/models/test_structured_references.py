"""Published fits with nests, scales, non-linear utilities and large choice sets, each from default starts."""

import json

import pytest

from tastemix.models import fit

from ..conftest import public_file
from ..structured_references import case, sampled
from ..surveys import estimates, log_likelihood

EXACT = [
    "swissmetro_nested", "swissmetro_nested_bottom_normalised", "swissmetro_cross_nested", "swissmetro_cross_nested_13",
    "swissmetro_scale_by_group", "swissmetro_box_cox", "modecanada_paired_combinatorial", "mtc_mnl_17", "mtc_nested_22",
    "exampville_mode_nested_3_level", "exampville_destination_size", "exampville_destination_logsum",
    "japanese_fdi_mnl", "japanese_fdi_nested", "japanese_fdi_nested_by_country",
]  # fmt: skip
# Their sources sampled the alternatives. They are matched here on all of them.
ON_THE_FULL_SET = ["restaurants_mnl_sampled", "restaurants_nested_sampled", "restaurants_cross_nested_sampled"]
ELSEWHERE = ["travelmode_error_component", "game_rank_ordered", "swissmetro_latent_class_mixed_income"]
MISSING = ["swissmetro_nested_choice_based_sample"]


def test_every_reference_is_covered():
    listed = {entry["id"] for entry in json.loads(public_file("references_structure.json").read_text())}
    assert listed | {"swissmetro_nested"} == {*EXACT, *ON_THE_FULL_SET, *ELSEWHERE, *MISSING}


def assert_matches(model, expected, names=None):
    def found(field):
        figures = estimates(model, field)
        return {name: figures[(names or {}).get(name, name)] for name in expected["coefficients"]}

    assert not model.manifest.warnings
    assert log_likelihood(model) == pytest.approx(expected["log_likelihood"], abs=1e-3)
    assert found("estimate") == pytest.approx(expected["coefficients"], rel=1e-4)
    for field, kind in {"std_error": "classical", "robust_std_error": "robust"}.items():
        if f"{kind}_standard_errors" in expected:
            errors = {name: error for name, error in expected[f"{kind}_standard_errors"].items() if error}
            assert {name: found(field)[name] for name in errors} == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("name", EXACT + ON_THE_FULL_SET)
def test_a_published_fit(name):
    reference, table, spec = case(name)
    assert_matches(fit(table, spec), reference["recomputed"])


def test_nests_with_their_own_lambdas():
    reference, table, spec = case("exampville_mode_nested_3_level")
    nests = {"motor": ["car", "transit"], "car": ["da", "sr"], "nonmotor": ["walk", "bike"]}
    model = fit(
        table, spec | {"nests": {name: {"members": members} for name, members in nests.items()}, "parameters": {}}
    )
    expected = reference["recomputed"]
    assert_matches(model, expected, names={f"lambda_{name}": f"{name}.lambda" for name in nests})

    car = model.manifest.nests["car"]
    against_one = (expected["coefficients"]["lambda_car"] - 1) / expected["robust_standard_errors"]["lambda_car"]
    assert (car.parent, car.against_one.z) == ("motor", pytest.approx(against_one, rel=1e-3))

    covariance = model.manifest.covariance
    own, parent = (covariance.parameters.index(f"{name}.lambda") for name in ("car", "motor"))
    variance = covariance.robust[own][own] + covariance.robust[parent][parent] - 2 * covariance.robust[own][parent]
    gap = expected["coefficients"]["lambda_car"] - expected["coefficients"]["lambda_motor"]
    assert car.against_parent.z == pytest.approx(gap / variance**0.5, rel=1e-3)


def test_nests_by_a_column():
    """Ireland and Portugal have one region each, and so no lambda."""
    reference, table, spec = case("japanese_fdi_nested_by_country")
    model = fit(table, spec | {"nests": {"in": {"by": "country"}}, "parameters": {}})
    names = {name: f"in[{name[-2:]}].lambda" for name in reference["coefficients"] if name.startswith("lambda")}
    assert_matches(model, reference["recomputed"], names)
    assert {f"{name}.lambda" for name in model.manifest.nests} == set(names.values())


def test_nests_by_a_column_that_share_a_lambda():
    reference, table, spec = case("japanese_fdi_nested")
    model = fit(table, spec | {"nests": {"in": {"by": "country", "lambda": "lambda_country"}}})
    assert_matches(model, reference["recomputed"])


def test_sampled_alternatives_give_the_fit_on_all_of_them():
    reference, table, spec = case("restaurants_mnl_sampled")
    sample = sampled(table, stratum="Asian", each=5, seed=0)
    corrected = fit(sample, spec | {"data": spec["data"] | {"sampling_correction": "correction"}})
    expected = reference["recomputed"]["coefficients"]

    def furthest(model):
        return max(
            abs(estimates(model)[name] - expected[name]) / reference["standard_errors"][name] for name in expected
        )

    assert furthest(corrected) < 2 < 10 < furthest(fit(sample, spec))
    one_chooser = table.filter(chooser=0)  # It has no column of corrections, and needs none.
    assert corrected.predict(one_chooser).probabilities.shape == (1, 100)


def test_an_error_component():
    """The reference integrates exactly, and the source's own draws end 0.28 above that."""
    reference, table, spec = case("travelmode_error_component")
    model = fit(table, spec | {"model": {"family": "mixed_logit", "random": ["asc_air"]}})
    expected = reference["recomputed"]
    assert log_likelihood(model) == pytest.approx(expected["log_likelihood"], abs=0.15)
    for name, value in expected["coefficients"].items():
        value = abs(value) if name == "sigma_air" else value  # The sign of a spread means nothing.
        ours = {"asc_air": "asc_air.mu", "sigma_air": "asc_air.sigma"}.get(name, name)
        assert estimates(model)[ours] == pytest.approx(value, abs=0.1 * expected["classical_standard_errors"][name])
