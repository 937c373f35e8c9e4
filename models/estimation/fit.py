"""From a table and a spec to a model."""

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from ..data.columns import loaded
from ..display.progress import Listener
from ..errors import InputError, warn_of
from ..families.catalogue import FAMILIES
from ..families.parts.network import NeuralFamily
from ..kernel.gpu import find_gpu
from ..kernel.panel import Panel
from ..links.catalogue import link_for
from ..model import Model
from ..serving.population import doubts
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
from ..stored.manifest import Lineage, Manifest, Notice, Uncertainty
from ..training.prepare import Training, prepare
from .baseline import find_baseline
from .choice_model import ChoiceModel
from .export.capabilities import capabilities, sensitivities, shape_warnings
from .export.graph import export
from .neural.minibatch import train
from .outcome import Outcome, Progress
from .parametric.maximum_likelihood import maximise
from .replicates import asymptotic, bootstrap, bootstrap_size
from .scoring import Scores, score_parts

_VERSIONS = {name: version(name) for name in ("tastemix", "torch", "numpy", "scipy", "onnx", "onnxruntime")}
_NUMPY_BLAS = ThreadpoolController().select(prefix="libscipy_openblas")  # its idle threads spin, and slow torch's


class Fitted(NamedTuple):
    model: Model
    by_cluster: dict[str, np.ndarray]  # each part's log-likelihood, for each of its clusters in order of id


def fit(table: Any, spec: SpecSource, on_progress: Listener | None = None, warn: bool = True) -> Model:
    """Fit a model to a polars or pandas frame, a list of rows, or a file. The spec is a dictionary or a file.

    `on_progress` is called with the share of the work that is done and the name of the stage. With `warn`, a fit
    that is not to be trusted raises a `TastemixWarning`.
    """
    model = fit_with_scores(loaded(table), Spec.read(read_spec(spec)), on_progress).model
    warn_of(doubts(model.engine) if warn else [])
    return model


@_NUMPY_BLAS.wrap(limits=1)
def fit_with_scores(table: Any, spec: Spec, on_progress: Listener | None = None) -> Fitted:
    progress = Progress(on_progress, rounds=1 + bootstrap_size(spec))
    training = prepare(table, spec)
    device = _device(training)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(spec.estimation.seed)
        fitted, outcome, scores, (replicates, uncertainty) = _estimate(training, device, progress)

    progress.begin("exporting", 0.95, 1)
    family = fitted.family
    graph = export(fitted, training)
    manifest = Manifest(
        spec=spec,
        inputs=training.design.inputs,
        capabilities=capabilities(fitted, training),
        parameters=outcome.parameters,
        covariance=outcome.covariance,
        uncertainty=uncertainty,
        metrics=scores.metrics,
        diagnostics=outcome.diagnostics,
        warnings=Notice.of(outcome.warnings + family.warnings + shape_warnings(family, training) + training.warnings),
        lineage=Lineage(seed=spec.estimation.seed, device=device.type, libraries=_VERSIONS),
    )
    model = Model(manifest, graph, replicates, training_table=lambda: table)
    manifest.capabilities.sensitivities = sensitivities(model.engine, family, training)
    return Fitted(model, scores.by_cluster)


def _device(training: Training) -> torch.device:
    if training.device == "cpu":
        return torch.device("cpu")
    gpu = find_gpu()
    if training.device == "cuda" and not gpu.usable:
        raise InputError("no_gpu", f"estimation.device is 'cuda'. {gpu.report}")
    return torch.device("cuda" if gpu.usable else "cpu")


def _estimate(
    training: Training, device: torch.device, progress: Progress
) -> tuple[ChoiceModel, Outcome, Scores, tuple[np.ndarray | None, Uncertainty | None]]:
    options = training.spec.model
    progress.begin("starting values", 0, 0.05, ticks=20)
    dtype = torch.float32 if options.neural else torch.float64
    panels = {
        part: Panel(training, tasks, options.has_random_tastes, device, dtype) for part, tasks in training.parts.items()
    }
    baseline, logit_log_likelihood = find_baseline(training, link_for(training.spec), panels["train"], progress)

    def build() -> ChoiceModel[Any]:
        family = FAMILIES[options.family](options, training.names, training, baseline)
        return ChoiceModel(family, link_for(training.spec))

    model = build()
    family = model.family
    if isinstance(family, NeuralFamily):
        outcome = train(model, training, panels, progress)
    else:
        outcome = maximise(model, training, panels["train"], progress)

    progress.begin("scoring", 0.85, 0.95)
    scores = score_parts(model, training, panels, outcome, logit_log_likelihood)
    if isinstance(family, NeuralFamily):
        replicates = bootstrap(build, training, panels, outcome, progress)
    else:
        replicates = asymptotic(family, training, outcome)
    return model, outcome, scores, replicates or (None, None)
