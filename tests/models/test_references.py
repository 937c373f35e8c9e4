"""Fits that other software has published, on public data."""

import json
import math

import numpy as np
import pytest
import torch

from tastemix.models import fit
from tastemix.models.estimation.parametric import kernel_likelihood

from ..conftest import public_file, public_table
from ..held_out import losses, with_model
from ..paths import ROOT
from ..public_data import long_swissmetro, published_tastenet, row_split
from ..surveys import estimates, log_likelihood

MNL = [
    "swissmetro_mnl", "swissmetro_mnl_weighted", "swissmetro_mnl_14", "electricity_mnl", "yogurt_mnl",
    "modecanada_mnl_4_modes", "modecanada_mnl_3_modes",
]  # fmt: skip
HALTON = [
    "swissmetro_mixed_normal_panel", "electricity_mixed_panel_600", "electricity_mixed_panel_100",
    "electricity_mixed_panel_fixed_price", "electricity_mixed_panel_lognormal", "electricity_mixed_panel_correlated",
    "yogurt_mixed_panel", "yogurt_mixed_panel_wtp",
]  # fmt: skip
OTHER_DRAWS = ["swissmetro_mixed_normal", "swissmetro_mixed_lognormal", "swissmetro_mixed_uniform"]
LATENT = [
    "swissmetro_latent_class_2", "swissmetro_latent_class_3_panel", "electricity_latent_class_2_subset",
    "electricity_latent_class_2_balanced",
]  # fmt: skip
ON_THEIR_OWN = ["yogurt_mnl_wtp", "swissmetro_mixed_panel_error_components", "swissmetro_tastenet"]
IN_OTHER_FILES = ["swissmetro_nested", "swissmetro_latent_class_mixed_panel"]


def references():
    return {entry["id"]: entry for entry in json.loads(public_file("references.json").read_text())}


def translate(name):
    """The reference, its table, our spec for it, and our name for each of its parameters."""
    reference = references()[name]
    written = reference["specification"]
    data = {"choice": written["choice_column"], "person": written["panel_column"], "layout": written["layout"]}
    data |= {"filter": reference["row_filter"], "weight": written.get("weight")}
    if written["layout"] == "wide":
        data |= {"alternatives": written["alternatives"], "availability": written["availability"]}
    else:
        data |= {"task": written["situation_column"], "alternative": written["alternative_column"]}
    utilities = written.get("utilities") or written["classes"][1]["utilities"]
    model, names = {"family": reference["model"]}, {}
    if random := written.get("random_coefficients"):
        model["random"] = {name: {"distribution": how["distribution"]} for name, how in random.items()}
        model["correlated"] = any("loadings" in how for how in random.values())
        for name, how in random.items():
            names |= {how["mean"]: f"{name}.mu", how.get("spread"): f"{name}.sigma"}
            names |= {theirs: f"{name}.chol.{other}" for other, theirs in how.get("loadings", {}).items()}
    if scale := written.get("scale"):
        model["wtp_space"] = names[scale["parameter"]] = scale["price_term"]
    utilities = {"*" if target == "all" else target: terms for target, terms in utilities.items()}
    return (
        reference,
        public_table(reference["data_file"]),
        {"data": data, "utilities": utilities, "model": model},
        names,
    )


def renamed(figures, names):
    return {names.get(name, name): value for name, value in figures.items()}


def test_every_reference_is_covered():
    assert set(references()) == {*MNL, *HALTON, *OTHER_DRAWS, *LATENT, *ON_THEIR_OWN, *IN_OTHER_FILES}


@pytest.mark.parametrize("name", MNL)
def test_multinomial_logit(name):
    reference, table, spec, _ = translate(name)
    model, expected = fit(table, spec), reference["recomputed"]
    metrics = model.manifest.metrics["train"]
    assert model.manifest.diagnostics.converged
    assert metrics.choices == reference["n_choice_situations"]
    assert metrics.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-3)
    assert estimates(model) == pytest.approx(expected["coefficients"], rel=1e-5)
    assert estimates(model, "robust_std_error") == pytest.approx(expected["robust_standard_errors"], rel=1e-5)
    # The reference takes weights as they are. Ours do not depend on the scale of the weights.
    rescaled = math.sqrt(metrics.weight / metrics.choices)
    classical = {name: error * rescaled for name, error in expected["classical_standard_errors"].items()}
    assert estimates(model, "std_error") == pytest.approx(classical, rel=1e-5)
    if "null_log_likelihood" in reference:
        assert metrics.null_log_likelihood == pytest.approx(reference["null_log_likelihood"], abs=1e-3)


def test_multinomial_logit_in_wtp_space():
    reference, table, spec, names = translate("yogurt_mnl_wtp")
    model = fit(table, spec)
    assert log_likelihood(model) == pytest.approx(reference["log_likelihood"], abs=1e-4)
    assert estimates(model) == pytest.approx(renamed(reference["recomputed"]["coefficients"], names), rel=1e-5)
    assert estimates(model, "std_error") == pytest.approx(renamed(reference["standard_errors"], names), rel=1e-3)


def test_shares_and_values_of_time_match_mlogit():
    reference, table, spec, _ = translate("modecanada_mnl_3_modes")
    model, published = fit(table, spec), reference["derived"]
    assert model.elasticities(attribute="cost").shares == pytest.approx(published["mean_probabilities"], rel=1e-6)
    by_mode = {mode: vot.mean for mode, vot in model.vot(attribute="ivt", scale=60).alternatives.items()}
    assert by_mode == pytest.approx(published["value_of_time_per_hour"], rel=1e-5)


def published_errors(name):
    """Return the standard errors that tolerances count in. A fit's own would give a worse fit more room."""
    reference, _, _, names = translate(name)
    return renamed(reference["standard_errors"], names)


def on_published_draws(name):
    reference, table, spec, names = translate(name)
    spec["estimation"] = {"draws": reference["specification"]["draws"]["number"], "draw_type": "halton"}
    return reference, table, spec, renamed(reference["coefficients"], names)


@pytest.mark.parametrize("name", HALTON)
def test_mixed_logit_likelihood_at_the_published_estimates(name):
    reference, table, spec, published = on_published_draws(name)
    expected = reference["recomputed"][0]["log_likelihood"]
    assert log_likelihood(fit(table, spec | {"fixed": published})) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", HALTON)
def test_mixed_logit_reaches_the_published_optimum_or_a_better_one(name):
    reference, table, spec, published = on_published_draws(name)
    model, expected = fit(table, spec), reference["recomputed"][0]["log_likelihood"]
    assert model.manifest.diagnostics.converged
    assert log_likelihood(model) >= expected - 1e-3
    if log_likelihood(model) < expected + 1e-2:
        errors = published_errors(name)
        for parameter, value in published.items():
            assert estimates(model)[parameter] == pytest.approx(value, abs=0.01 * errors[parameter])


@pytest.mark.parametrize(
    ("name", "slack"),  # the references allow gaps of about 1 with one random coefficient, and 5 to 30 with several
    [
        *((name, 1.5) for name in OTHER_DRAWS),
        ("swissmetro_mixed_normal_panel", 1.5),
        ("electricity_mixed_panel_600", 10),
    ],
)
def test_mixed_logit_on_default_draws_is_within_simulation_error(name, slack):
    reference, table, spec, names = translate(name)
    model = fit(table, spec)
    errors = published_errors(name)
    assert not model.manifest.warnings
    assert log_likelihood(model) == pytest.approx(reference["recomputed"][-1]["log_likelihood"], abs=slack)
    for parameter, value in renamed(reference["coefficients"], names).items():
        assert estimates(model)[parameter] == pytest.approx(value, abs=(0.2 if slack < 2 else 2) * errors[parameter])
    if name == "swissmetro_mixed_lognormal":  # this published error carries 4% of simulation error of its own
        exact = integrated_errors(renamed(reference["coefficients"], names))
        errors["b_time.sigma"] = exact["b_time.sigma"]
        assert exact["b_time.sigma"] == pytest.approx(0.133, abs=5e-4)
        assert exact == pytest.approx(errors, rel=0.006)  # the other four, which were simulated and rounded
    if reference["standard_error_type"] == "robust":
        assert estimates(model, "robust_std_error") == pytest.approx(errors, rel=0.03)


def integrated_errors(published):
    """The lognormal Swissmetro model's robust errors with no simulation: the trapezoid rule and autograd."""
    table, z = long_swissmetro(), torch.linspace(-6, 6, 601, dtype=torch.float64)
    cells = {column.name: torch.tensor(column.to_numpy()).double().reshape(-1, 3, 1) for column in table}

    def each(theta):
        b = dict(zip(published, theta.T[..., None, None], strict=True))
        utility = b["asc_train"] * cells["asc_train"] + b["asc_car"] * cells["asc_car"] + b["b_cost"] * cells["cost"]
        utility = utility - (b["b_time.mu"] + b["b_time.sigma"] * z).exp() * cells["time"]
        shares = utility.masked_fill(cells["available"] == 0, -torch.inf).softmax(dim=1)
        return ((shares * cells["choice"]).sum(dim=1) @ (-z * z / 2).softmax(dim=0)).log().sum()

    theta = torch.tensor([list(published.values())], dtype=torch.float64)
    scores = torch.autograd.functional.jacobian(each, theta.repeat(len(table) // 3, 1))
    influence = scores @ torch.autograd.functional.hessian(each, theta)[0, :, 0].inverse()
    return dict(zip(published, influence.norm(dim=0).tolist(), strict=True))


def test_error_components():
    reference, table, spec, names = translate("swissmetro_mixed_panel_error_components")
    published = renamed(reference["coefficients"], names)
    at_source = {"asc_sm.mu": published["asc_sm.mu"], "asc_sm.sigma": 0}  # its level is free; its spread sat on a bound
    model = fit(table, spec | {"fixed": at_source})
    assert log_likelihood(model) == pytest.approx(reference["log_likelihood"], abs=10)

    # The published estimates carry simulation error. A gap of 2 would put them two standard errors from ours.
    at_published = fit(table, spec | {"fixed": published | at_source})
    assert 0 < log_likelihood(model) - log_likelihood(at_published) < 2
    plain = {"draws": 32_768, "draw_type": "halton"}
    on_plain_draws = fit(table, spec | {"fixed": estimates(model), "estimation": plain})
    assert log_likelihood(on_plain_draws) == pytest.approx(log_likelihood(model), abs=1)


def swissmetro_classes(name, classes, fixed):
    reference, table, spec, _ = translate(name)
    spec["model"] |= {"classes": classes, "shared": ["asc_train", "asc_car", "b_cost"]}
    names = {"b_time": "b_time.class2", "w_class2": "class2.constant", "w_class3": "class3.constant"}
    model = fit(table, spec | {"fixed": {"b_time.class1": 0} | fixed})
    assert log_likelihood(model) == pytest.approx(reference["recomputed"]["log_likelihood"], abs=1e-3)
    errors = estimates(model, "robust_std_error" if reference["standard_error_type"] == "robust" else "std_error")
    for parameter, value in renamed(reference["recomputed"]["coefficients"], names).items():
        assert estimates(model)[parameter] == pytest.approx(value, rel=1e-4)
    for parameter, value in renamed(reference["standard_errors"], names).items():
        assert errors[parameter] == pytest.approx(value, rel=5e-3)
    return reference, model


def test_two_latent_classes_with_shared_coefficients():
    reference, model = swissmetro_classes("swissmetro_latent_class_2", 2, {})
    share = model.manifest.parameters["class1.share"]
    assert share.estimate == pytest.approx(reference["class_1_share"]["value"], abs=1e-5)
    assert share.robust_std_error == pytest.approx(reference["class_1_share"]["standard_error"], abs=1e-4)


def test_a_latent_class_that_always_takes_the_cheapest():
    cheapest = {"asc_train.class3": 0, "asc_car.class3": 0, "b_time.class3": 0, "b_cost.class3": -10_000}
    swissmetro_classes("swissmetro_latent_class_3_panel", 3, cheapest)


@pytest.mark.parametrize("name", LATENT[2:])
def test_latent_classes_reach_the_best_known_optimum(name):
    reference, table, spec, _ = translate(name)
    model = fit(table, spec)
    assert log_likelihood(model) == pytest.approx(reference["recomputed"]["log_likelihood"], abs=1e-3)
    assert 2 <= model.manifest.diagnostics.starts_at_best <= model.manifest.diagnostics.starts


def test_float32_blocks_give_float64s_estimates_and_errors(monkeypatch):
    _, table, spec, _ = on_published_draws("electricity_mixed_panel_100")
    single = fit(table, spec)
    monkeypatch.setattr(kernel_likelihood, "_SIMULATED", torch.float64)
    double = fit(table, spec)
    assert estimates(single) == pytest.approx(estimates(double), rel=1e-4)
    for field in ("std_error", "robust_std_error"):
        assert estimates(single, field) == pytest.approx(estimates(double, field), rel=2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_tastenet_on_its_published_split(seed):
    public_file("swissmetro_tastenet_split.csv")
    published = references()["swissmetro_tastenet"]["test_nll_per_choice"]
    table, spec = row_split()
    spec["estimation"]["seed"] = seed
    loss = losses(fit(table, published_tastenet(spec)))[1]
    assert loss <= published["tastenet_mean_of_100_runs"] + published["tastenet_sd_over_runs"]


def test_mdn_logit_beats_the_mixed_logit_on_swissmetro():
    table, spec = public_table("swissmetro.dat"), json.loads((ROOT / "examples" / "swissmetro.json").read_text())
    mdn, mixed = (
        np.mean(
            [losses(fit(table, with_model(spec, spec["model"] | {"family": family}, seed))) for seed in range(6)],
            axis=0,
        )
        for family in ("mdn_logit", "mixed_logit")
    )
    assert (mdn <= mixed * [0.98, 0.93]).all()  # panel, marginal
