"""All that can be known of a fit on a GPU without one."""

import importlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import torch
from torch.backends import python_native

from tastemix.models import InputError, Model, fit
from tastemix.models.estimation import fit as fitting
from tastemix.models.kernel import gpu

from ..conftest import fused_kernel
from ..surveys import NESTED, TRAITS, log_likelihood, spec, wide_table
from .test_families import VARIANTS

TABLE = wide_table(people=120)
CPU = torch.device("cpu")
NEURAL = [name for name, model in VARIANTS.items() if "steps" in model]


def _call(name, *arguments):
    return getattr(importlib.import_module("tests.stand_in_fits"), name)(*arguments)


@pytest.fixture(scope="module")
def on_stand_in():
    """Call a function of `stand_in_fits` in the process that has the device."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield lambda name, *arguments: process.submit(_call, name, *arguments).result()


def written(variant, steps=20, **estimation):
    model = VARIANTS[variant] | ({"steps": steps} if variant in NEURAL else {})
    estimation = {"draws": 64, "replicates": 3, "split": {"validation": 0.15, "test": 0.15}} | estimation
    return spec(characteristics=TRAITS, model=model, estimation=estimation)


def test_the_stand_in_refuses_to_mix_devices(on_stand_in):
    with pytest.raises(RuntimeError, match="on the device and on the CPU"):
        on_stand_in("add_across_devices")


@pytest.mark.parametrize(
    ("variant", "has_kernel"), [*((variant, True) for variant in VARIANTS), ("mixed_logit", False), ("hybrid", False)]
)
def test_a_fit_on_another_device_is_the_same(on_stand_in, variant, has_kernel):
    files, _ = on_stand_in("fit_on_device", TABLE, written(variant), has_kernel)
    there = Model.from_files(files.__getitem__)
    here = fit(TABLE, written(variant), warn=False)
    assert there.manifest.lineage.device == "stand_in"
    assert log_likelihood(there) == pytest.approx(log_likelihood(here), rel=1e-3)


@pytest.mark.parametrize(
    ("variant", "draw_type"),
    [*((variant, None) for variant in NEURAL), *(("mdn_logit", plain) for plain in ("sobol", "halton", "mlhs"))],
)
def test_a_training_step_never_waits_for_the_device(on_stand_in, variant, draw_type):
    """The loss is read at 20 checks however many steps there are, so further steps must add no wait."""
    settings = {"replicates": 0, "draw_type": draw_type, "split": {"validation": 0, "test": 0}}
    _, short = on_stand_in("fit_on_device", TABLE, written(variant, steps=20, **settings))
    _, long = on_stand_in("fit_on_device", TABLE, written(variant, steps=25, **settings))
    assert short  # The stand-in does see waits.
    searches_for_modes = [line for line in short | long if ".laplace:" in line]  # They end when they arrive.
    for line in searches_for_modes:
        del short[line], long[line]
    assert long == short


@pytest.mark.parametrize("variant", ["mnl", "mixed_logit", "tastenet"])
def test_a_structure_on_another_device_is_the_same(on_stand_in, variant):
    structured = written(variant, replicates=0) | NESTED
    files, _ = on_stand_in("fit_on_device", TABLE[:900], structured)
    there = Model.from_files(files.__getitem__)
    assert log_likelihood(there) == pytest.approx(log_likelihood(fit(TABLE[:900], structured, warn=False)), rel=1e-3)


def test_the_trial_at_start_runs_on_another_device(on_stand_in):
    assert on_stand_in("try_device")


@pytest.fixture
def device():
    """With no GPU, the fused kernel runs on the CPU in Triton's interpreter."""
    return torch.device("cuda") if torch.cuda.is_available() else CPU


def test_a_fused_kernel_that_agrees_is_the_default(device, monkeypatch):
    fused_kernel()
    report = "The GPU uses the fused kernel, which agrees with the plain one."
    assert gpu.try_device(device) == (True, report, gpu._fused)
    monkeypatch.setenv("TASTEMIX_KERNEL", "plain")
    assert gpu.try_device(device) == (True, "The GPU uses the plain kernel, as TASTEMIX_KERNEL asks.", None)


def _without_a_compiler(*_):
    raise RuntimeError("Failed to find C compiler.\nAnd a long traceback.")


def _with_a_wrong_gradient(gaps, draws, log_weights, results):
    fused_kernel().evaluate(gaps, draws, log_weights, results)
    results.by_gaps.mul_(1.01)


@pytest.mark.parametrize(
    ("fused", "reason"),
    [(_without_a_compiler, "RuntimeError: Failed to find C compiler."), (_with_a_wrong_gradient, "results are off")],
)
def test_a_fused_kernel_that_fails_is_left_out_with_the_reason(device, monkeypatch, fused, reason):
    monkeypatch.setattr(gpu, "_fused", fused)
    found = gpu.try_device(device)
    assert found.usable
    assert found.kernel is None
    assert reason in found.report


def test_torch_does_without_a_triton_that_cannot_compile(monkeypatch):
    multiply = torch.bmm

    def through_triton(first, second, **options):
        if first.shape[2] == 1 and python_native.triton.enabled:
            _without_a_compiler()
        return multiply(first, second, **options)

    monkeypatch.setattr(torch, "bmm", through_triton)
    monkeypatch.setattr(gpu, "_fused", _without_a_compiler)
    try:
        assert gpu.try_device(CPU).usable
        assert not python_native.triton.enabled
    finally:
        python_native.triton.enabled = True


def test_a_card_that_torch_finds_but_cannot_use_is_left_alone(monkeypatch):
    """No machine has a card of this number, so every real operation on it fails."""
    try_device = gpu.try_device
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu, "try_device", lambda _: try_device(torch.device("cuda", 99)))
    monkeypatch.setattr(fitting, "find_gpu", gpu.find_gpu.__wrapped__)
    large = {"model": VARIANTS["mixed_logit"], "estimation": {"draws": 2**15}}
    try:
        assert fit(TABLE, spec(**large)).manifest.lineage.device == "cpu"
        with pytest.raises(InputError, match="a trial calculation on it failed"):
            fit(TABLE, spec(estimation={"device": "cuda"}))
    finally:
        python_native.triton.enabled = True


@pytest.mark.gpu
def test_a_real_gpu_takes_the_fused_kernel():
    assert gpu.find_gpu().kernel is gpu._fused, gpu.find_gpu().report
