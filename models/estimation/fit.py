"""Fit a model to a table and a spec: check, estimate, score, make replicates, and export."""

import math
from copy import deepcopy
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from ..data.sources import loaded
from ..display.progress import Listener
from ..errors import InputError, warn_of
from ..families.catalogue import FAMILIES
from ..families.neural import NeuralFamily
from ..kernel.gpu import find_gpu
from ..kernel.panel import Panel
from ..model import Model
from ..serving.engine import Engine
from ..serving.population import doubts
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
from ..stored.manifest import Lineage, Manifest, Notice
from ..training.prepare import Training, prepare
from .baseline import find_start
from .choice_model import ChoiceModel
from .export.capabilities import capabilities, shape_warnings
from .export.graph import export
from .export.sensitivities import sensitivities
from .neural.bootstrap import bootstrap, bootstrap_size
from .neural.minibatch import train
from .outcome import Outcome, Replicates
from .parametric.maximum_likelihood import maximise
from .parametric.replicates import asymptotic_replicates
from .progress import EXPORTING, STARTING_VALUES, Progress
from .scoring import Scores, score_parts
from .structure.findings import findings

_VERSIONS = {name: version(name) for name in ("tastemix", "torch", "numpy", "scipy", "onnx", "onnxruntime")}
_NUMPY_BLAS = ThreadpoolController().select(prefix="libscipy_openblas")  # Its idle threads spin, and slow torch's.


class Fitted(NamedTuple):
    model: Model
    by_cluster: dict[str, np.ndarray]  # For each part, its clusters' log-likelihoods, in order of id.
    cluster_copies: dict[str, np.ndarray]  # How many independent clusters each of those stands for.


class _Estimated(NamedTuple):
    model: ChoiceModel
    outcome: Outcome
    scores: Scores
    replicates: Replicates | None


def fit(table: Any, spec: SpecSource, on_progress: Listener | None = None, warn: bool = True) -> Model:
    """Fit a model to a polars or pandas frame, a list of rows, or a file. The spec is a dictionary or a file.

    `on_progress` is called with the share of the work that is done and the name of the stage. With `warn`, a fit
    that is not to be trusted raises a `TastemixWarning`.
    """
    model = fit_with_scores(loaded(table), Spec.read(read_spec(spec)), on_progress).model
    if warn:
        warn_of(doubts(model.engine))
    return model


@_NUMPY_BLAS.wrap(limits=1)
def fit_with_scores(table: Any, spec: Spec, on_progress: Listener | None = None) -> Fitted:
    """Fit a loaded table, and keep each cluster's log-likelihood, which comparisons of models need."""
    progress = Progress(on_progress, rounds=1 + bootstrap_size(spec))
    training = prepare(table, spec)
    device = _device(training)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(spec.estimation.seed)
        estimated = _estimate(training, device, progress)

    progress.begin(EXPORTING)
    graph = export(estimated.model, training)
    manifest = _manifest(estimated, graph, training, device)
    replicates = estimated.replicates.vectors if estimated.replicates else None
    model = Model(manifest, graph, replicates, training_table=lambda: table)
    return Fitted(model, estimated.scores.by_cluster, estimated.scores.cluster_copies)


def _device(training: Training) -> torch.device:
    if training.device == "cpu":
        return torch.device("cpu")
    gpu = find_gpu()
    if training.device == "cuda" and not gpu.usable:
        raise InputError("no_gpu", f"estimation.device is 'cuda'. {gpu.report}")
    return torch.device("cuda" if gpu.usable else "cpu")


def _estimate(training: Training, device: torch.device, progress: Progress) -> _Estimated:
    """Start from simpler models, optimise the spec's family, score it, and make its replicates."""
    options = training.spec.model
    progress.begin(STARTING_VALUES, expected_ticks=20)
    dtype = torch.float32 if options.neural else torch.float64
    panels = {
        part: Panel(training, tasks, options.has_random_tastes, device, dtype, training.frequencies[part])
        for part, tasks in training.parts.items()
    }
    start = find_start(training, panels["train"], progress)
    training = start.training

    def new_model() -> ChoiceModel[Any]:
        family = FAMILIES[options.family](options, training.names, training, start.baseline)
        return ChoiceModel(family, deepcopy(start.structure).cpu())

    model = new_model()
    if isinstance(model.family, NeuralFamily):
        outcome = train(model, training, panels, progress)
        scores = score_parts(model, training, panels, outcome, start.mnl_log_likelihood, progress)
        replicates, with_errors = bootstrap(new_model, training, panels, outcome.parameters, progress)
        return _Estimated(model, outcome._replace(parameters=with_errors), scores, replicates)

    outcome, likelihood = maximise(model, training, panels["train"], progress)
    scores = score_parts(model, training, panels, outcome, start.mnl_log_likelihood, progress)
    return _Estimated(model, outcome, scores, asymptotic_replicates(likelihood, training, outcome))


def _manifest(estimated: _Estimated, graph: bytes, training: Training, device: torch.device) -> Manifest:
    model, outcome, scores, replicates = estimated
    family = model.family
    degrees_of_freedom = replicates.uncertainty.degrees_of_freedom if replicates else math.inf
    found = findings(model.structure, training.spec, outcome.parameters, degrees_of_freedom)
    warnings = outcome.warnings + found.warnings + scores.warnings + family.warnings
    warnings += shape_warnings(family, training) + training.warnings
    draft = Manifest(
        spec=training.spec,
        inputs=training.design.inputs,
        capabilities=capabilities(model, training, found.inconsistency),
        parameters=found.parameters,
        nests=found.nests,
        covariance=outcome.covariance,
        uncertainty=replicates.uncertainty if replicates else None,
        metrics=scores.metrics,
        diagnostics=outcome.diagnostics.model_copy(update={"fresh_log_likelihood": scores.fresh_log_likelihood}),
        warnings=Notice.of(warnings),
        lineage=Lineage(seed=training.spec.estimation.seed, device=device.type, libraries=_VERSIONS),
    )

    # Sensitivities are measured by running the graph, and the engine that runs it needs the rest of the manifest.
    engine = Engine(draft, graph, replicates=None, training_table=None)
    measured = draft.capabilities.model_copy(update={"sensitivities": sensitivities(engine, family, training)})
    return draft.model_copy(update={"capabilities": measured})
