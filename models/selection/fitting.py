"""The fits behind a search and a comparison. Workers call them one by one; `search` and `compare` run them all."""

from typing import Any

from ..data.columns import loaded
from ..display.progress import Listener
from ..errors import FitError, TastemixError
from ..estimation.fit import fit, fit_with_scores
from ..model import Model
from ..queries.parts.focus import Focus
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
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
    manifest = fit(table, spec, on_progress, warn=False).manifest
    if manifest.diagnostics.converged is False:
        raise FitError("not_converged", manifest.warnings[0].detail)
    return -manifest.metrics["validation"].log_likelihood / manifest.metrics["validation"].weight


def assess(table: Any, spec: Spec, focus: Focus, on_progress: Listener | None = None) -> Scored:
    model, by_cluster = fit_with_scores(table, spec, on_progress)
    manifest, figures, histogram = model.manifest, {}, None
    attributes, uncertainty = list(manifest.capabilities.sensitivities), manifest.uncertainty is not None
    if options := focus.vot_options(attributes):
        vot = model.vot(**options, uncertainty=uncertainty).overall
        histogram = vot.histogram
        for field, name in _VOT_FIGURES.items():
            figures[name] = Figure(value=getattr(vot, field), interval=(vot.intervals or {}).get(field))
    for attribute in focus.elasticity_attributes(attributes):
        found = model.elasticities(attribute=attribute, uncertainty=uncertainty)
        for name, row in list(found.elasticities.items())[:_MOST_ALTERNATIVES]:
            interval = found.intervals["elasticities"][name][name] if found.intervals else None
            figures[f"own {attribute} elasticity of {name}"] = Figure(value=row[name], interval=interval)
    assessment = Assessment(
        model=spec.model.model_dump(mode="json", exclude_defaults=True),
        metrics=manifest.metrics,
        warnings=[notice for notice in manifest.warnings if notice.code != "unused_characteristics"],
        figures=figures,
        vot_histogram=histogram,
    )
    return Scored(assessment=assessment, by_cluster=by_cluster["test"].tolist())


def search(table: Any, spec: SpecSource, **options: Any) -> tuple[Model, list[Trial]]:
    """The winner, and every trial. The options are those of a `search` job."""
    table, plan, done = loaded(table), Search.read({"spec": read_spec(spec)} | options), []
    while proposed := plan.next_round(done):
        for changes in proposed:
            try:
                done.append(Trial(options=changes, validation_loss=validation_loss(table, plan.spec_for(changes))))
            except TastemixError as error:
                done.append(Trial(options=changes, error=error.detail))
    return fit(table, plan.winner(done)), done


def compare(table: Any, spec: SpecSource, on_progress: Listener | None = None, **options: Any) -> Comparison:
    """The options are those of a `compare` job."""
    table, candidates = loaded(table), Candidates.read({"spec": read_spec(spec)} | options)
    candidates.prepare(table)
    specs, results, failures = candidates.specs(), {}, {}
    for number, (label, varied) in enumerate(specs.items()):

        def report(share: float, _: str, number: int = number, label: str = label) -> None:
            if on_progress:
                on_progress((number + share) / len(specs), label)

        try:
            results[label] = assess(table, varied, candidates, report)
        except TastemixError as error:
            failures[label] = error.detail
    return combine(candidates, results, failures)
