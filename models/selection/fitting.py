"""Run the fits behind a search and a comparison. Workers run them one by one; `search` and `compare` run them all."""

from typing import Any

from ..data.sources import loaded
from ..display.progress import Listener
from ..errors import FitError, TastemixError
from ..estimation.fit import fit, fit_with_scores
from ..model import Model
from ..queries.parts.focus import Focus
from ..queries.parts.groups import alternatives_with
from ..serving.population import Rows, read_population
from ..serving.slopes import find_attribute
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
from ..summaries.distribution import Spread
from .candidates import Candidates
from .comparison import Assessment, Comparison, Figure, Scored, combine
from .search import Search, Trial

_VOT_FIGURES = {
    "median": "median value of time",
    "mean": "mean value of time",
    "share_defined": "share with a value of time",
}
_MOST_ALTERNATIVES = 12


def validation_loss(table: Any, spec: Spec, on_progress: Listener | None = None) -> float:
    """Fit a spec, and return its negative log-likelihood on the validation people, per unit of weight."""
    manifest = fit(table, spec, on_progress, warn=False).manifest
    if manifest.diagnostics.converged is False:  # A neural family has None, since it stops early by design.
        raise FitError("not_converged", manifest.warnings[0].detail)
    validation = manifest.metrics["validation"]
    return -validation.log_likelihood / validation.weight


def assess(table: Any, spec: Spec, focus: Focus, on_progress: Listener | None = None) -> Scored:
    """Fit one model of a comparison, and gather the figures that are set beside the others'."""
    model, by_cluster, copies = fit_with_scores(table, spec, on_progress)
    manifest = model.manifest
    attributes = list(manifest.capabilities.sensitivities)
    intervals = {"uncertainty": manifest.uncertainty is not None, "level": focus.level}

    figures: dict[str, Figure] = {}
    warnings = [notice for notice in manifest.warnings if notice.code != "unused_characteristics"]
    vot_histogram = None
    vot_options = focus.vot_options(attributes)
    if vot_options:
        answer = model.vot(**vot_options, alternatives=[], **intervals)
        warnings += [notice for notice in answer.warnings if notice not in warnings]
        vot = answer.overall
        vot_histogram = vot.histogram
        figures |= _vot_figures(vot)
    for attribute in focus.elasticity_attributes(attributes):
        figures |= _own_elasticities(model, attribute, intervals)

    assessment = Assessment(
        model=spec.model.model_dump(mode="json", exclude_defaults=True),
        metrics=manifest.metrics,
        warnings=warnings,
        figures=figures,
        vot_histogram=vot_histogram,
    )
    return Scored(assessment=assessment, by_cluster=by_cluster["test"].tolist(), copies=copies["test"].tolist())


def _vot_figures(vot: Spread) -> dict[str, Figure]:
    intervals = vot.intervals or {}
    return {
        name: Figure(value=getattr(vot, field), interval=intervals.get(field)) for field, name in _VOT_FIGURES.items()
    }


def _own_elasticities(model: Model, attribute: str, intervals: dict[str, Any]) -> dict[str, Figure]:
    alternatives = _first_readers(model, attribute)
    if not alternatives:
        return {}
    answer = model.elasticities(attribute=attribute, alternatives=alternatives, **intervals)
    figures = {}
    for alternative in alternatives:
        value = answer.elasticities[alternative][alternative]
        interval = answer.intervals["elasticities"][alternative][alternative] if answer.intervals else None
        figures[f"own {attribute} elasticity of {alternative}"] = Figure(value=value, interval=interval)
    return figures


def _first_readers(model: Model, attribute: str) -> list[str]:
    """Name the first few alternatives whose utility reads the attribute."""
    choices = read_population(model.engine, None, Rows())
    enters = find_attribute(model.engine, choices, attribute).enters
    return alternatives_with(choices, enters)[:_MOST_ALTERNATIVES]


def search(table: Any, spec: SpecSource, **options: Any) -> tuple[Model, list[Trial]]:
    """Return the winning model and every trial. The options are those of a `search` job."""
    table = loaded(table)
    plan = Search.read({"spec": read_spec(spec)} | options)
    trials: list[Trial] = []
    while proposed := plan.next_round(trials):
        trials += [_run_trial(table, plan, changes) for changes in proposed]
    return fit(table, plan.winner(trials)), trials


def _run_trial(table: Any, plan: Search, changes: dict[str, Any]) -> Trial:
    try:
        loss = validation_loss(table, plan.spec_for(changes))
    except TastemixError as error:
        return Trial(options=changes, error=error.detail)
    return Trial(options=changes, validation_loss=loss)


def compare(table: Any, spec: SpecSource, on_progress: Listener | None = None, **options: Any) -> Comparison:
    """Fit several models on one split, and compare them. The options are those of a `compare` job."""
    table = loaded(table)
    candidates = Candidates.read({"spec": read_spec(spec)} | options)
    candidates.prepare(table)
    specs = candidates.specs()

    results = {}
    failures = {}
    for number, (label, candidate) in enumerate(specs.items()):
        listener = _listener_for_one_fit(on_progress, label, fits_done=number, fits=len(specs))
        try:
            results[label] = assess(table, candidate, candidates, listener)
        except TastemixError as error:
            failures[label] = error.detail
    return combine(candidates, results, failures)


def _listener_for_one_fit(on_progress: Listener | None, label: str, fits_done: int, fits: int) -> Listener:
    """Report one fit's progress as a part of the whole comparison's."""

    def report(share: float, _stage: str) -> None:
        if on_progress:
            on_progress((fits_done + share) / fits, label)

    return report
