"""From a table and a spec to a model."""

from copy import deepcopy
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from ..data.training import Training, prepare
from ..errors import FitError, InputError, Problem
from ..families.base import Family
from ..families.catalogue import FAMILIES
from ..families.network import NeuralFamily
from ..kernel.panel import Panel
from ..manifest import Capabilities, Lineage, Manifest, Metrics, Notice
from ..model import Model
from ..spec.spec import Spec
from .baseline import find_baseline
from .export import export
from .maximum_likelihood import maximise
from .metrics import log_likelihoods, score, scoring_draws
from .minibatch import train
from .outcome import Listener, Outcome, Progress
from .sensitivities import sensitivities

_LIBRARIES = ("tastemix", "torch", "numpy", "scipy", "onnx", "onnxruntime")
_WORTH_A_GPU = 2**26  # simulated utilities per pass over the data
_MOVED = 0.005  # the share of the log-likelihood that fresh draws may take or give


def fit(table: Any, spec: Spec | dict[str, Any], on_progress: Listener | None = None) -> Model:
    """Fit a model to a polars or pandas frame, or a list of rows.

    `on_progress` is called with the share of the work that is done and the name of the stage.
    """
    progress = Progress(on_progress)
    training = prepare(table, Spec.read(spec))
    spec, device = training.spec, _device(training)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(spec.estimation.seed)
        family, outcome, metrics = _estimate(training, device, progress)

    progress.begin("exporting", 0.95, 1)
    graph = export(family, training)
    manifest = Manifest(
        spec=spec,
        inputs=training.design.inputs,
        capabilities=Capabilities(
            noise=family.noise,
            equal_weights=family.has_equal_weights,
            logsum=family.has_logsum,
            separable=family.is_separable,
            coefficients=training.names.coefficients if family.is_linear else [],
            mixtures=family.mixture_shapes,
            extrapolates=not spec.model.neural,
        ),
        parameters=outcome.parameters,
        covariance=outcome.covariance,
        metrics=metrics,
        diagnostics=outcome.diagnostics,
        warnings=Notice.of(outcome.warnings + family.warnings + training.warnings),
        lineage=Lineage(
            seed=spec.estimation.seed, device=device.type, libraries={name: version(name) for name in _LIBRARIES}
        ),
    )
    model = Model(manifest, graph, training_table=lambda: table)
    manifest.capabilities.sensitivities = sensitivities(model.engine, family, training)
    return model


def _device(training: Training) -> torch.device:
    estimation = training.spec.estimation
    if estimation.device == "cuda" and not torch.cuda.is_available():
        raise InputError("no_gpu", "estimation.device is 'cuda', but this machine has no GPU that torch can use.")
    work = training.choices.available.size * (estimation.draws or training.spec.model.default_draws)
    gains = estimation.device == "auto" and work >= _WORTH_A_GPU and torch.cuda.is_available()
    return torch.device("cuda" if estimation.device == "cuda" or gains else "cpu")


def _estimate(
    training: Training, device: torch.device, progress: Progress
) -> tuple[Family, Outcome, dict[str, Metrics]]:
    options, seed = training.spec.model, training.spec.estimation.seed
    progress.begin("starting values", 0, 0.05, ticks=20)
    baseline, logit_log_likelihood = find_baseline(training, device, progress)
    family = FAMILIES[options.family](options, training.names, training, baseline)

    def panels(dtype: torch.dtype) -> dict[str, Panel]:
        by_person = options.has_random_tastes
        return {part: Panel(training, tasks, by_person, device, dtype) for part, tasks in training.parts.items()}

    if isinstance(family, NeuralFamily):
        parts = panels(torch.float32)
        outcome = train(family, training, parts, progress)
        scored = deepcopy(family).to(device, torch.float32).eval()
    else:
        parts = panels(torch.float64)
        outcome, scored = maximise(family, training, parts["train"], progress), family.eval()

    progress.begin("scoring", 0.85, 0.95, ticks=2)
    metrics = {}
    for part, panel in parts.items():
        count = scoring_draws(part, panel, outcome.diagnostics.draws or 1)
        value = float(log_likelihoods(scored, panel, count, seed).sum()) * panel.weight_scale
        if not np.isfinite(value):
            raise FitError("not_finite", f"The {part} likelihood is not finite. Check for extreme values.")
        if part == "train" and outcome.maximum is not None:
            _check_maximum(outcome, value, logit_log_likelihood, panel.weight_scale)
            value = outcome.maximum
        metrics[part] = score(scored, training, panel, count, value, outcome.free_parameters)
        progress.tick()
    return family, outcome, metrics


def _check_maximum(outcome: Outcome, fresh: float, logit: float, weight_scale: float) -> None:
    """Doubt a simulated maximum that fresh draws do not confirm, or that the multinomial logit beats."""
    maximum = outcome.maximum
    if maximum is None or outcome.diagnostics.draws is None:
        return
    outcome.diagnostics.fresh_log_likelihood = fresh
    if abs(fresh - maximum) > max(_MOVED * abs(maximum), weight_scale):
        detail = (
            f"The log-likelihood moves from {maximum:,.1f} to {fresh:,.1f} on fresh draws, so the estimates "
            f"depend on the draws. Raise estimation.draws above {outcome.diagnostics.draws:,}."
        )
        outcome.warnings.append(Problem("too_few_draws", detail))
    if maximum < logit - 0.1 * weight_scale:
        detail = (
            f"The log-likelihood, {maximum:,.1f}, is below the multinomial logit's {logit:,.1f}. "
            "Check the distributions and the fixed values, or try more starts."
        )
        outcome.warnings.append(Problem("worse_than_mnl", detail))
