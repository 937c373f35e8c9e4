"""Latent classes whose tastes also vary within a class, against quadrature, a known truth and published fits."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import torch
from scipy import special

from tastemix.models import InputError, fit
from tastemix.models.spec.options.base import Names
from tastemix.models.spec.options.parametric import LatentClassOptions

from ..conftest import public_file, public_table
from ..random_tastes import choose
from ..surveys import estimates, log_likelihood, warnings
from . import quadrature
from .test_simulation import NAMES, assert_exact

TRUTH = {
    "x0.class1.mu": -1.0, "x0.class1.sigma": 0.6, "x0.class2.mu": 1.0, "x0.class2.sigma": 1.0,
    "x1.class1": 1.5, "x1.class2": -1.0, "x2": 0.8, "class2.constant": 0.4,
}  # fmt: skip


class Case(NamedTuple):
    """`truth` has a value for each of the model's parameters, so its names say what is shared and what varies."""

    truth: dict[str, float]
    distributions: dict[str, str] = {"x0": "normal"}
    fixed: tuple[str, ...] = ()
    people: int = 150
    tasks: int = 8
    nodes: int = 100
    classes: int = 2


def without(truth, prefix):
    return {name: value for name, value in truth.items() if not name.startswith(prefix)}


def class_tastes(case, given, number, e):
    """Return the tastes [K,G] of one class, at the standard variates [F,G]."""

    def parameter(name, suffix=""):
        return given.get(f"{name}.class{number}{suffix}", given.get(f"{name}{suffix}"))

    tastes = []
    for name in NAMES:
        if parameter(name) is not None:
            tastes.append(parameter(name) * torch.ones_like(e[0]))
        else:
            v = parameter(name, ".mu") + parameter(name, ".sigma") * e[list(case.distributions).index(name)]
            tastes.append(v.exp() if case.distributions[name] == "lognormal" else v)
    return torch.stack(tastes)


def log_membership(case, given, z):
    """Return the log-probabilities [P,C] of the classes."""
    later = [given[f"class{c}.constant"] + given.get(f"class{c}.z", 0) * z for c in range(2, case.classes + 1)]
    return torch.stack([torch.zeros_like(z), *later], dim=1).log_softmax(dim=1)


def survey(case):
    random = np.random.default_rng(0)
    z = random.integers(2, size=case.people).astype(float)
    log_shares = log_membership(case, case.truth, torch.tensor(z)).numpy()
    of_person = (log_shares + random.gumbel(size=log_shares.shape)).argmax(axis=1)
    e = [
        random.uniform(-1, 1, case.people) if kind == "uniform" else random.normal(size=case.people)
        for kind in case.distributions.values()
    ]
    by_class = [class_tastes(case, case.truth, c + 1, torch.tensor(np.array(e))) for c in range(case.classes)]
    tastes = np.array(by_class)[of_person, :, np.arange(case.people)]
    table, spec = choose(random.normal(size=(case.people, case.tasks, 3, len(NAMES))), tastes, random)

    spec["model"] = {
        "family": "latent_class",
        "classes": case.classes,
        "random": {name: {"distribution": kind} for name, kind in case.distributions.items()},
        "shared": [name for name in case.truth if "class" not in name],
    }
    spec["fixed"] = {name: case.truth[name] for name in case.fixed}
    spec["characteristics"] = {"z": "number"} if "class2.z" in case.truth else {}
    return table.with_columns(z=z[table["id"].to_numpy()]), spec


def on_grid(case, given, table):
    """Return the tastes [K,G] at every class's nodes, and each person's log-weights [P,G] for them."""
    e, log_weights = quadrature.grid(case.distributions.values(), case.nodes)
    tastes = torch.cat([class_tastes(case, given, c + 1, e) for c in range(case.classes)], dim=1)
    z = torch.tensor(table.unique("id", maintain_order=True)["z"].to_numpy())
    return tastes, (log_membership(case, given, z)[..., None] + log_weights).flatten(1)


def by_person(case, given, table):
    tastes, log_weights = on_grid(case, given, table)
    return (quadrature.log_probabilities(table, NAMES, tastes) + log_weights).logsumexp(dim=1)


def by_quadrature(case, table, model):
    """Return what is exactly so at the model's estimates, and the names of its free parameters."""
    free = model.manifest.covariance.parameters
    found = estimates(model)

    def at(theta):
        return by_person(case, found | dict(zip(free, theta, strict=True)), table)

    return quadrature.exact(at, np.array([found[name] for name in free]), np.ones(case.people)), free


CASES = {
    "a spread of 0": Case(TRUTH | {"x0.class1.sigma": 0.0}),
    "one choice each": Case(
        without(TRUTH, "x0") | {"x0.mu": 1.0, "x0.sigma": 1.5, "class2.constant": -1.0, "class2.z": 2.0},
        people=1500,
        tasks=1,
        nodes=40,
    ),
    "150 choices each": Case(TRUTH, people=30, tasks=150, nodes=160),
    "a lognormal that one class ignores": Case(
        without(TRUTH, "x0") | {"x0.class1": 0.0, "x0.class2.mu": 0.2, "x0.class2.sigma": 0.7},
        distributions={"x0": "lognormal"},
        fixed=("x0.class1",),
    ),
    "a uniform, with one spread fixed": Case(
        TRUTH | {"x0.class1.sigma": 0.0, "x0.class2.sigma": 2.0},
        distributions={"x0": "uniform"},
        fixed=("x0.class1.sigma",),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fit_is_that_of_quadrature(name):
    case = CASES[name]
    table, spec = survey(case)
    starts = None if case.fixed else 1  # Fixing one class's parameter leaves a false maximum, with the classes swapped.
    model = fit(table, spec | {"estimation": {"starts": starts, "replicates": 0}})
    assert warnings(model) <= {"few_clusters"}
    assert_exact(model, *by_quadrature(case, table, model))
    assert log_likelihood(model) > by_person(case, case.truth, table).sum()


def with_classes_swapped(values):
    swapped = {}
    for name, value in values.items():
        if name.startswith("class"):
            swapped[name] = -value
        elif ".class1" in name:
            swapped[name.replace(".class1", ".class2")] = value
        else:
            swapped[name.replace(".class2", ".class1")] = value
    return swapped


def test_default_starts_recover_a_known_truth():
    case = Case(TRUTH | {"class2.z": -1.0}, people=600)
    model = fit(*survey(case))
    assert not warnings(model)
    assert model.manifest.diagnostics.starts == 10
    found = estimates(model)
    if found["x1.class1"] < found["x1.class2"]:  # The order of the classes is arbitrary.
        found = with_classes_swapped(found)
    for name, value in case.truth.items():
        assert found[name] == pytest.approx(value, abs=0.5 if name.startswith("class") else 0.25)  # About 3 errors.


def test_a_start_is_followed_and_spreads_end_positive():
    table, spec = survey(Case(TRUTH))
    mirrored = with_classes_swapped(TRUTH) | {"x0.class1.sigma": -1.0, "x0.class2.sigma": -0.6}
    for start in (mirrored, TRUTH):
        found = estimates(fit(table, spec | {"start": start, "estimation": {"starts": 1, "replicates": 0}}))
        assert np.sign(found["x1.class1"]) == np.sign(start["x1.class1"])
        assert min(found["x0.class1.sigma"], found["x0.class2.sigma"]) > 0.2


def test_spreads_fixed_at_0_give_the_plain_latent_classes():
    table, spec = survey(Case(TRUTH))
    spec["estimation"] = {"starts": 1, "replicates": 0}
    plain = fit(table, spec | {"model": spec["model"] | {"random": None}, "start": {"x0.class1": -1, "x0.class2": 1}})
    start = {"x0.class1.mu": -1, "x0.class2.mu": 1}
    mixed = fit(table, spec | {"fixed": {"x0.sigma": 0}, "start": start})
    assert not plain.manifest.capabilities.noise
    assert log_likelihood(mixed) == pytest.approx(log_likelihood(plain), abs=0.02)
    for field in ("estimate", "std_error"):
        renamed = {name.removesuffix(".mu"): value for name, value in estimates(mixed, field).items()}
        assert without(renamed, "x0.sigma") == pytest.approx(estimates(plain, field), abs=2e-3)


# Three classes do not divide the draws evenly. The second varies in both coefficients, and the others in one each.
KNOWN = Case(
    {
        "x0.class1.mu": 0.3, "x0.class1.sigma": 0.5, "x0.class2.mu": -0.2, "x0.class2.sigma": 0.6, "x0.class3": 0.4,
        "x1.class1": 0.0, "x1.class2.mu": -1.0, "x1.class2.sigma": 0.8, "x1.class3.mu": 1.0, "x1.class3.sigma": 0.7,
        "x2.class1": -0.8, "x2.class2": -0.6, "x2.class3": -0.7,
        "class2.constant": 0.5, "class2.z": -1.0, "class3.constant": -1.0, "class3.z": 1.5,
    },
    distributions={"x0": "lognormal", "x1": "normal"},
    people=8,
    tasks=201,
    nodes=121,
    classes=3,
)  # fmt: skip
IS_ASKED = pl.col("chid") % KNOWN.tasks == 0


@pytest.fixture(scope="module")
def known():
    table, spec = survey(KNOWN._replace(fixed=tuple(KNOWN.truth)))
    return table, fit(table, spec)


def shares_on_grid(rows, tastes):
    """Return the probabilities [P,J,G] of one task for each person."""
    return special.softmax(rows.select(NAMES).to_numpy().reshape(-1, 3, len(NAMES)) @ tastes.numpy(), axis=1)


def shares_in(records):
    return np.array([list(record["probabilities"].values()) for record in records])


def test_a_strangers_answers_are_those_of_quadrature(known):
    table, model = known
    asked = table.filter(IS_ASKED)
    tastes, log_weights = on_grid(KNOWN, KNOWN.truth, asked)
    weights = log_weights.exp().numpy()
    expected = np.einsum("pjg,pg->pj", shares_on_grid(asked, tastes), weights)
    np.testing.assert_allclose(shares_in(model.predict(asked).records()), expected, atol=5e-4)

    found = model.coefficients(asked).coefficients
    for name, values in zip(NAMES, tastes.numpy(), strict=True):
        mean = values @ weights.mean(axis=0)
        sd = np.sqrt((values - mean) ** 2 @ weights.mean(axis=0))
        assert (found[name].mean, found[name].sd) == pytest.approx((mean, sd), abs=5e-3)
    values_of_x0 = (tastes[0] / tastes[2]).numpy() @ weights.mean(axis=0)
    assert model.vot(asked, attribute="x0", cost="x2").overall.mean == pytest.approx(values_of_x0, rel=2e-3)


@pytest.mark.parametrize("length", [2, 25, 200])
def test_a_history_gives_the_posterior_of_bayes_rule(known, length):
    table, model = known
    asked = table.filter(IS_ASKED)
    past = table.filter((pl.col("chid") % KNOWN.tasks).is_between(1, length))
    tastes, log_weights = on_grid(KNOWN, KNOWN.truth, asked)
    histories = past.partition_by("id", maintain_order=True)
    log_likelihoods = torch.cat([quadrature.log_probabilities(history, NAMES, tastes) for history in histories])
    posterior = (log_likelihoods + log_weights).softmax(dim=1).numpy()
    expected = np.einsum("pjg,pg->pj", shares_on_grid(asked, tastes), posterior)
    records = model.predict(asked, history=past).records()
    np.testing.assert_allclose(shares_in(records), expected, atol=2e-3)
    assert min(record["effective_draws"] for record in records) > 1500


def parameters(fixed=(), **options):
    names = Names(["a", "b[1.5]"], [], dict.fromkeys(fixed, 0.0))
    every = LatentClassOptions.read({"family": "latent_class"} | options).parameters(names)
    return " ".join(name for name in every if name.startswith("a"))


def test_the_names_of_parameters():
    assert parameters() == parameters(random=[]) == parameters(random=["b"]) == "a.class1 a.class2"
    assert parameters(random=["a"]) == "a.class1.mu a.class2.mu a.class1.sigma a.class2.sigma"
    assert parameters(random=["a"], shared=["a"]) == "a.mu a.sigma"
    assert parameters(random=["a"], shared=["a.sigma"]) == "a.class1.mu a.class2.mu a.sigma"
    assert parameters(["a.mu"], random=["a"]) == "a.mu a.class1.sigma a.class2.sigma"
    assert parameters(["a.class2"], random=["a"]) == "a.class2 a.class1.mu a.class1.sigma"
    assert parameters(["a.class1"], random=["a"], shared=["a"]) == "a.class1 a.mu a.sigma"
    assert parameters(["a.class1.sigma"], random=["a"], shared=["a"]) == "a.mu a.class1.sigma a.sigma"


@pytest.mark.parametrize(
    ("model", "sections", "words"),
    [
        ({"random": ["x9"]}, {}, "model.random: 'x9' is not a coefficient"),
        ({"shared": ["x1.sigma"]}, {}, "model.shared: 'x1.sigma' is not a coefficient"),
        ({}, {"fixed": {"x0": 1}}, "fixed: 'x0' is not a parameter"),
        ({}, {"start": {"x0.class1": 1}}, "start: 'x0.class1' is not a parameter"),
        ({}, {"fixed": {"x0.class1": 0, "x0.class1.sigma": 1}}, "fixed: 'x0.class1.sigma' is not a parameter"),
    ],
)
def test_a_name_that_the_model_lacks_is_refused(model, sections, words):
    table, spec = survey(Case(TRUTH, people=20))
    with pytest.raises(InputError, match=words):
        fit(table, spec | {"model": spec["model"] | model} | sections)


def test_a_coefficient_that_is_fixed_in_every_class_needs_no_draws():
    table, spec = survey(Case(TRUTH))
    model = fit(table, spec | {"fixed": {"x0.class1": -1, "x0.class2": 1}, "estimation": {"starts": 1}})
    assert model.manifest.diagnostics.simulation_error is None
    assert np.isfinite(shares_in(model.predict(table.head(3), history=table.head(24)).records())).all()


def published(file, name):
    """Return a published Swissmetro fit's table, our spec for it, and its estimates under our names."""
    reference = next(entry for entry in json.loads(public_file(file).read_text()) if entry["id"] == name)
    written = reference["specification"]
    data = {"choice": "CHOICE", "person": "ID", "filter": reference["row_filter"]}
    data |= {"alternatives": written["alternatives"], "availability": written["availability"]}
    utilities = {
        target: {name.removesuffix("_class1"): term for name, term in terms.items()}
        for target, terms in written["classes"][1]["utilities"].items()
    }
    random = ["asc_train", "asc_sm", "asc_car", "b_time"]
    spec = {"data": data, "utilities": utilities, "model": {"family": "latent_class", "random": random}}
    spec["fixed"] = {"asc_sm.mu": 0, "b_time.class1": 0}

    # The source numbers its classes from 0, and measures membership against the last.
    membership = {"score_class_0": "class2.constant", "class_cte": "class2.constant", "class_inc": "class2.INCOME"}
    values = {}
    for theirs, value in reference["coefficients"].items():
        if theirs in membership:
            values[membership[theirs]] = -value
            continue
        stem, number = theirs.split("_class")
        suffix = ".sigma" if stem.endswith("_s") else ".mu" if stem in random else ""
        values[f"{stem.removesuffix('_s')}.class{int(number) + 1}{suffix}"] = value
    spec["characteristics"] = {"INCOME": "number"} if "class2.INCOME" in values else {}
    return public_table(reference["data_file"]), spec, values


@pytest.mark.parametrize(
    ("file", "name", "recomputed"),  # The references worked these out on 32,768 draws.
    [
        ("references.json", "swissmetro_latent_class_mixed_panel", -3526.89),
        ("references_structure.json", "swissmetro_latent_class_mixed_income", -3526.35),
    ],
)
def test_the_likelihood_at_published_estimates(file, name, recomputed):
    table, spec, values = published(file, name)
    model = fit(table, spec | {"fixed": spec["fixed"] | values})
    assert log_likelihood(model) == pytest.approx(recomputed, abs=0.4)
