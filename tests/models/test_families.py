"""What must hold for every family and every variant of one."""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import poisson

from tastemix.models import Model, Spec, TastemixError, fit
from tastemix.models.estimation import choice_model as kernels
from tastemix.models.estimation.adapted.noise_draws import NoiseDraws
from tastemix.models.estimation.export.graph import answer, default_inputs, export
from tastemix.models.families.catalogue import FAMILIES
from tastemix.models.kernel.draws import Draws
from tastemix.models.kernel.panel import Panel
from tastemix.models.queries.per_task import TaskVotQuery, task_coefficients, task_values_of_time
from tastemix.models.serving.population import Rows
from tastemix.models.serving.runtime import Runtime
from tastemix.models.training.prepare import prepare

from ..conftest import fused_kernel
from ..surveys import (
    LONG,
    MODES,
    TRAITS,
    in_plain_python,
    log_likelihood,
    long_table,
    probabilities,
    run_standalone,
    spec,
    untrained,
    wide_table,
)

TABLE = wide_table(people=500)
FEW = TABLE[:120]
BUS, CAR = MODES.index("bus"), MODES.index("car")
TIME, SHORT = {"random": ["b_time"]}, {"steps": 60}
TWO = {"random": ["b_time", "asc_car"]}
MAPL = {"family": "mapl"} | SHORT
MDN = {"family": "mdn_logit"} | TWO | SHORT
VARIANTS = {
    "mnl": {"family": "mnl"},
    "mnl shifted in wtp space": {"family": "mnl", "shifted": {"b_time": ["income"]}, "wtp_space": "b_cost"},
    "mixed_logit": {"family": "mixed_logit"} | TIME,
    "mixed_logit correlated and shifted": {"family": "mixed_logit", "correlated": True, "shifted": ["b_time"]} | TWO,
    "mixed_logit in wtp space": {
        "family": "mixed_logit",
        "wtp_space": "b_cost",
        "random": {"b_cost": {"distribution": "negative_lognormal"}, "b_time": {"distribution": "triangular"}},
    },
    "latent_class": {"family": "latent_class", "shared": ["b_cost", "asc_car", "asc_walk"]},
    "latent_class mixed": {"family": "latent_class", "shared": ["b_cost", "asc_car", "asc_walk", "b_time.sigma"]}
    | TIME,
    "logit_mixed": {"family": "logit_mixed"} | TIME,
    "logit_mixed steps": {"family": "logit_mixed", "basis": "step", "random": {"b_time": {"sign": "negative"}}},
    "logit_mixed splines": {"family": "logit_mixed", "basis": "spline", "order": 2, "correlated": True} | TWO,
    "tastenet": {"family": "tastenet", "random": {"b_time": {"sign": "negative"}, "asc_car": {}}} | SHORT,
    "tastenet residual": {"family": "tastenet", "residual": True} | TIME | SHORT,
    "neural_net": {"family": "neural_net", "dropout": 0.1} | SHORT,
    "mdn_logit": MDN,
    "mdn_logit joint": MDN | {"mixture": "joint", "l1": 0.1},
    "mdn_logit gumbel": MDN | {"sampler": "gumbel_softmax", "temperature": 0.2},
    "mdn_logit joint gumbel": MDN | {"sampler": "gumbel_softmax", "mixture": "joint", "hidden": []},
    "mdn_logit signed": MDN | {"random": {"b_time": {"sign": "negative"}, "b_cost": {"sign": "negative_mean"}}},
    "mdn_logit one component": MDN | {"components": 1},
    "hybrid": MDN | {"family": "hybrid"},
    "hybrid additive": MDN | {"family": "hybrid", "residual": "additive"},
    "mapl": MAPL,
    "mapl linear": MAPL | {"hidden": []},
    "mapl regret": MAPL | {"framework": "regret"},
    **{
        f"mapl {name}": MAPL | {"distribution": name}
        for name in ("normal", "lognormal", "triangular", "normal_mixture", "fosgerau_mabit")
    },
}


def fitted(variant, **estimation):
    estimation |= {"replicates": 3, "split": {"validation": 0.15, "test": 0.15}}
    return fit(TABLE, spec(characteristics=TRAITS, model=VARIANTS[variant], estimation=estimation))


class ByDraw(NamedTuple):
    utilities: np.ndarray  # [N,J,R]
    probabilities: np.ndarray  # [N,J,R]
    weights: np.ndarray  # [N,R], or one row for all tasks


def by_draw(model, table):
    """Run the graph on ONNX Runtime alone, so that no query has a part in the figures that it is checked against."""
    choices = model.predict(table).choices
    given = {name: getattr(choices, name) for name in ("attributes", "context", "available")}
    outputs = ["base", "loadings", "factors", "probabilities_by_draw", "log_weights"]
    base, loadings, factors, shares, log_weights = onnxruntime.InferenceSession(model.graph).run(outputs, given)
    return ByDraw(base[..., None] + loadings @ factors, shares, np.exp(log_weights))


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def model(variant):
    return fitted(variant)


def test_every_family_has_a_variant():
    assert {written["family"] for written in VARIANTS.values()} == set(FAMILIES)


def test_it_converges_near_the_true_mean_value_of_time(model):
    assert model.manifest.diagnostics.converged is not False
    assert model.manifest.metrics["test"].rho_squared > 0.25
    assert model.vot(scale=60).overall.mean == pytest.approx(60 * 0.09 / 0.4, rel=0.2)


def test_the_same_seed_gives_the_same_model(model, variant):
    assert fitted(variant).graph == model.graph


def test_served_probabilities_are_the_ones_that_were_scored(model):
    shares = probabilities(model, TABLE)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-12)
    assert not shares[TABLE["has_car"] == 0, 1].any()
    served = np.log(shares[np.arange(len(TABLE)), [MODES.index(mode) for mode in TABLE["mode"]]]).sum()
    scored = sum(part.marginal_log_likelihood for part in model.manifest.metrics.values())
    assert served == pytest.approx(scored, rel=2e-3)


def test_a_row_gets_the_same_answer_in_any_company(model):
    together = probabilities(model, TABLE)
    np.testing.assert_allclose(probabilities(model, TABLE.reverse())[::-1], together, rtol=1e-12)
    np.testing.assert_allclose(probabilities(model, TABLE[17]), together[17:18], rtol=1e-12)
    alone, among = (
        model.coefficients(rows, draws=5, seed=1).samples["3"] for rows in (TABLE.filter(id=3), TABLE[:30].reverse())
    )
    np.testing.assert_allclose(list(alone.values()), list(among.values()), rtol=1e-9)
    assert model.vot(TABLE.reverse()).overall.mean == pytest.approx(model.vot(TABLE).overall.mean, rel=1e-6)


def test_one_task_in_plain_python_is_the_same(model):
    for row in FEW.head(8).to_dicts():
        assert in_plain_python(model, [row]) == model.predict([row]).records()[0]


def test_a_scenario_is_two_predictions_and_no_change_is_exactly_zero(model):
    same, rows = model.scenario(FEW, changes={"cost": "cost"}), FEW.with_columns(pl.col("car_cost") + 0.1)
    assert not any(same.change.totals.values())
    toll = model.scenario(FEW, changes={"cost": {"car": "cost + 0.1"}})
    assert list(toll.scenario.totals.values()) == pytest.approx(probabilities(model, rows).sum(axis=0))
    if model.manifest.capabilities.logsum:
        assert (same.welfare.total, same.outcomes.share_unchanged) == (0, 1)
        before, after = by_draw(model, FEW), by_draw(model, rows)
        paid = 0.1 * (before.probabilities + after.probabilities)[:, CAR] / 2  # the rule of a half
        assert toll.welfare.total == pytest.approx(-(paid * before.weights).sum(), rel=1e-3)
    else:
        assert toll.welfare is None
        assert "no logsum" in toll.method


def test_free_travel_is_worth_the_area_under_demand(model):
    rows = FEW.head(12)
    welfare = model.scenario(rows, changes={"cost": {"bus": "0"}}).welfare
    if not model.manifest.capabilities.logsum:
        assert welfare is None
        return
    shares, weights = np.polynomial.legendre.leggauss(12)
    fares = rows["bus_cost"].to_numpy()
    demand = [probabilities(model, rows.with_columns(bus_cost=fares * (1 + share) / 2))[:, BUS] for share in shares]
    assert (welfare.total, welfare.share_defined) == pytest.approx((weights / 2 @ demand @ fares, 1), rel=1e-4)


def test_calibration_and_the_standalone_graph(model):
    calibrated = model.calibrate(FEW, shares={"bus": 0.2, "car": 0.3, "walk": 0.5})
    found = probabilities(calibrated, FEW)
    assert found.mean(axis=0) == pytest.approx([0.2, 0.3, 0.5], abs=1e-7)
    np.testing.assert_allclose(run_standalone(calibrated, FEW)[0], found, rtol=1e-10)


def test_simulated_choices(model):
    crowd = pl.concat([FEW] * 200).with_columns(id=pl.int_range(pl.len()))
    chosen = model.simulate(crowd, seed=3).frame()["choice"]
    shares = np.stack([(chosen == mode).to_numpy().reshape(200, -1).mean(axis=0) for mode in MODES], axis=1)
    expected = probabilities(model, FEW)
    assert np.abs((shares - expected).mean(axis=0)).max() < 4 * 0.5 / len(crowd) ** 0.5
    assert ((shares - expected) ** 2).sum() < 1.5 * (expected * (1 - expected)).sum() / 200
    assert model.simulate(crowd[:999].reverse(), seed=3).frame()["choice"].reverse().equals(chosen[:999])
    if model.manifest.capabilities.coefficients:  # so a bus fare moves only the bus's utility
        cheaper = model.simulate(crowd.with_columns(pl.col("bus_cost") - 1), seed=3).frame()["choice"]
        moves = pl.DataFrame({"from": chosen, "to": cheaper}).filter(pl.col("from") != pl.col("to"))
        assert ((moves["to"] == "bus") | (moves["from"] == "bus")).all()
        # Errors stay as they were, so each draw's people move one way: off the bus only if they like cost.
        before, after = by_draw(model, FEW), by_draw(model, FEW.with_columns(pl.col("bus_cost") - 1))
        rise = 200 * (after.probabilities - before.probabilities)[:, BUS] * before.weights  # [N,R], in people
        for direction, movers in {"to": rise.clip(min=0).sum(), "from": -rise.clip(max=0).sum()}.items():
            fewest, most = poisson.interval(0.9999, movers)
            assert fewest <= (moves[direction] == "bus").sum() <= most


def test_each_tasks_figures_are_those_of_a_summary_of_it(model):
    values = task_values_of_time(model.engine, FEW, TaskVotQuery(scale=60))[0].row(7, named=True)
    alone = model.vot(FEW[7], scale=60).overall
    assert [values[name] for name in ("share_defined", "mean", "median", "p05")] == pytest.approx(
        [alone.share_defined, alone.mean, alone.median, alone.quantiles["0.05"]], rel=1e-5
    )
    tastes = task_coefficients(model.engine, FEW, Rows())[0].row(7, named=True)
    for name, spread in model.coefficients(FEW[7]).coefficients.items():
        assert (tastes[f"mean_{name}"], tastes[f"sd_{name}"]) == pytest.approx((spread.mean, spread.sd), abs=1e-6)


def test_elasticities_are_the_response_of_predictions(model):
    found = model.elasticities(FEW, attribute="time").elasticities
    for changed in MODES:
        up, down = (
            probabilities(model, FEW.with_columns(pl.col(f"{changed}_time") * factor)).sum(axis=0)
            for factor in (1.0001, 1 / 1.0001)
        )
        assert list(found[changed].values()) == pytest.approx(np.log(up / down) / (2 * np.log(1.0001)), abs=1e-6)
        assert all((value < 0) == (affected == changed) for affected, value in found[changed].items())


def test_samples_follow_the_summary(model):
    found = model.coefficients(TABLE.head(1), draws=20_000)
    name = "b_time" if found.kind == "coefficients" else "time"
    samples, spread = np.array(found.samples["1"][name]), found.coefficients[name]
    # This is under five standard errors of the mean. A spread beyond the survey's true one earns no more room.
    assert samples.mean() == pytest.approx(spread.mean, abs=min(spread.sd, 0.04) / 30 + 1e-12)
    assert samples.std() == pytest.approx(spread.sd, rel=0.05, abs=1e-4)
    if found.mixtures and (mixture := found.mixtures[0].coefficients[name]).distribution == "normal":
        assert np.dot(mixture.weights, mixture.means) == pytest.approx(spread.mean, rel=3e-3)
    elif found.mixtures:
        sizes = np.exp(np.array(mixture.means) + np.square(mixture.sds) / 2)
        assert -np.dot(mixture.weights, sizes) == pytest.approx(spread.mean, rel=3e-3)
        assert spread.share_positive == 0


def test_intervals_surround_their_estimates(model):
    vot, found = model.vot(FEW, uncertainty=True).overall, model.elasticities(FEW, attribute="time", uncertainty=True)
    assert 0 < vot.intervals["mean"][0] < vot.mean < vot.intervals["mean"][1] < 2 * vot.mean
    low, high = found.intervals["elasticities"]["car"]["car"]
    assert low < found.elasticities["car"]["car"] < high < 0


def test_a_small_step_is_worth_its_slope(model):
    rows = TABLE.head(5).with_columns(**{f"{mode}_time": 40 for mode in MODES})
    step = model.wtp(rows, attribute="time", from_=40.0005, to=39.9995, scale=1000).overall
    assert step.mean == pytest.approx(model.vot(rows).overall.mean, rel=0.01)


def test_a_history_of_impatience_raises_the_pull_of_speed(model):
    trips = TABLE.filter(id=1).with_columns(has_car=1, bus_time=45, car_time=15, walk_time=65, bus_cost=1, car_cost=8)
    stranger = probabilities(model, trips)[0, 1]
    driver, rider = (
        probabilities(model, trips, history=trips.with_columns(mode=pl.lit(mode)))[0, 1] for mode in ("car", "bus")
    )
    if model.manifest.spec.model.has_random_tastes:
        assert rider < stranger < driver
    else:
        assert rider == stranger == driver


def test_a_saved_model_opens_whole(model, tmp_path):
    model.save(tmp_path)
    loaded = Model.load(tmp_path, TABLE)
    assert loaded.manifest.model_dump() == model.manifest.model_dump()
    assert loaded.vot(filter="id < 20", uncertainty=True) == model.vot(filter="id < 20", uncertainty=True)
    with pytest.raises(FileExistsError):
        model.save(tmp_path)


def test_the_graph_stands_alone(model):
    onnx.checker.check_model(model.graph, full_check=True)
    session = onnxruntime.InferenceSession(model.graph)
    assert [given.name for given in session.get_inputs()] == ["attributes", "context", "available"]
    choices = model.predict(FEW).choices
    given = {name: getattr(choices, name) for name in ("attributes", "context", "available")}
    np.testing.assert_allclose(session.run(["probabilities"], given)[0], probabilities(model, FEW), rtol=1e-12)
    (favoured,) = session.run(["probabilities"], given | {"offsets": np.array([0.0, 0, 1, 0])})
    assert (favoured[:, 2] > probabilities(model, FEW)[:, 2]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["plain", "fused"])
def test_cuda_gives_the_same_fit(model, variant, kernel, monkeypatch):
    monkeypatch.setattr(kernels, "kernel_for", lambda _: fused_kernel().evaluate if kernel == "fused" else None)
    on_gpu = fitted(variant, device="cuda")
    assert on_gpu.manifest.lineage.device == "cuda"
    assert log_likelihood(on_gpu) == pytest.approx(log_likelihood(model), rel=0.01)


def test_the_fused_kernel_gives_the_same_gradient(variant, monkeypatch):
    """With no GPU, in Triton's interpreter."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    training = prepare(TABLE.head(300), Spec.read(spec(characteristics=TRAITS, model=VARIANTS[variant])))
    choice_model = untrained(training).to(device).train()
    for parameter in choice_model.parameters():
        torch.nn.init.normal_(parameter, std=0.1, generator=torch.Generator(device).manual_seed(0))
    (block,) = Panel(training, np.array([0, 1, 6, 7]), True, device, torch.float64).buckets
    noise = Draws(choice_model.family.noise_kinds, 12, 2, 0, device).noise(block.people).double()
    found = []
    for kernel in (None, fused_kernel().evaluate):
        monkeypatch.setattr(kernels, "kernel_for", lambda _, kernel=kernel: kernel)
        torch.manual_seed(0)  # Both kernels must meet the same dropout.
        value = choice_model(block.batch, NoiseDraws(noise), torch.float64).sum()
        found.append([value, *torch.autograd.grad(value, list(choice_model.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-10, atol=1e-12)


def test_a_newer_format_is_refused_not_misread(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 3}')
    with pytest.raises(TastemixError, match="Upgrade tastemix"):
        Model.load(tmp_path)


EXTRA_TERMS = [
    "log(time) * (cost > 2 or age < 30)",
    "max(time - 40, 0) ** 1.5 / 7",
    "category(income) * sqrt(cost + 0.1)",
    "(alt in ['bus', 'walk']) * exp(-abs(time - age) / 10)",
    "min(cost, 3, time / 9) * (not 30 < age <= 50) * (income != 'low')",
]


@settings(max_examples=8)
@given(
    terms=st.lists(st.sampled_from(EXTRA_TERMS), unique=True, max_size=3),
    covariates=st.booleans(),
    tasks=st.sampled_from([1, 2, 5]),
    slots=st.sampled_from([1, 2, 3]),
    draws=st.sampled_from([1, 3, 16]),
    size=st.sampled_from([1.0, 1000.0]),
    seed=st.integers(0, 1000),
)
def test_onnx_matches_pytorch(variant, terms, covariates, tasks, slots, draws, size, seed):
    """With random parameters, other sizes than the trace saw, and every optional input given."""
    written = spec(LONG, terms={f"b{n}": term for n, term in enumerate(terms)}, model=VARIANTS[variant])
    written["characteristics"] = TRAITS if covariates or "shifted" in written["model"] else {}
    training = prepare(long_table(TABLE.head(300)), Spec.read(written))
    choice_model = untrained(training)
    runtime = Runtime(export(choice_model, training))

    random, choices = np.random.default_rng(seed), training.choices
    given = default_inputs(choice_model, training.design)
    given |= {name: getattr(choices, name)[:tasks, :slots] for name in ("attributes", "available", "codes")}
    given["attributes"] = given["attributes"] * [
        size if column.name == "time" else 1 for column in choices.inputs.attributes
    ]
    given |= {"context": choices.context[:tasks], "draws": given["draws"][:, :draws].copy()}
    given["nudge"] = random.uniform(0, 0.01, (tasks, slots, given["nudge"].shape[-1]))
    given["uniforms"] = random.uniform(size=(tasks, slots, 1))
    for name in ("parameters", "offsets"):
        given[name] = given[name] + random.normal(0, 0.1, given[name].shape)
    torch.nn.utils.vector_to_parameters(torch.tensor(given["parameters"]), choice_model.parameters())

    expected = answer(choice_model, training.design, {name: torch.tensor(array) for name, array in given.items()})
    assert expected["probabilities"].isfinite().all()
    for name, found in runtime.run(tuple(expected), given).items():
        np.testing.assert_allclose(found, expected[name].numpy(), rtol=1e-9, atol=1e-9, strict=True, err_msg=name)
