"""Set fitted models side by side, and flag the conclusions that depend on what each assumes."""

from typing import Any

import numpy as np
import polars as pl

from ..display.frames import comparison_frame
from ..display.text import Html
from ..errors import FitError
from ..stored.manifest import Metrics, Notice, Record
from ..summaries.distribution import Histogram
from .candidates import LADDER, Candidates
from .decomposition import Decomposition, decompose
from .paired import Difference, paired

_MATERIAL = 0.15  # a relative difference that would change a decision


class Figure(Record):
    value: float | None
    interval: tuple[float, float] | None = None


class Assessment(Record):
    """What one model says."""

    model: dict[str, Any]
    """Its `model` section, to fit it again."""
    metrics: dict[str, Metrics]
    warnings: list[Notice]
    figures: dict[str, Figure]
    """The value of time and the own elasticities, on the training data."""
    vot_histogram: Histogram | None
    against_baseline: Difference | None = None
    """Its test panel log-likelihood less the baseline's."""


class Scored(Record):
    assessment: Assessment
    by_cluster: list[float]  # the test log-likelihood


class Flag(Record):
    figure: str
    models: list[str]
    detail: str


class Comparison(Record):
    baseline: str
    best: str
    """By test panel log-likelihood."""
    models: dict[str, Assessment]
    failures: dict[str, str]
    decomposition: Decomposition | None
    """Null unless the whole default ladder was fitted."""
    flags: list[Flag]

    def frame(self) -> pl.DataFrame:
        return comparison_frame(self.model_dump())

    def report(self, title: str = "Comparison") -> Html:
        """A self-contained HTML page."""
        from ..report.comparison_report import comparison_report  # Matplotlib is slow to import

        return Html(comparison_report(self, title))


def combine(candidates: Candidates, results: dict[str, Scored], failures: dict[str, str]) -> Comparison:
    baseline = candidates.baseline
    if baseline in failures:
        raise FitError("baseline_failed", f"The baseline '{baseline}' failed: {failures[baseline]}")
    scores = {label: np.array(result.by_cluster) for label, result in results.items()}
    if len(scores[baseline]) < 2:
        raise FitError("empty_split", "A comparison needs at least two test people or clusters.")
    models = {label: result.assessment for label, result in results.items()}
    for label, assessment in models.items():
        assessment.against_baseline = paired(scores[label] - scores[baseline])
    has_ladder = not candidates.models and set(LADDER.values()) <= set(scores)
    return Comparison(
        baseline=baseline,
        best=max(scores, key=lambda label: scores[label].sum()),
        models=models,
        failures=failures,
        decomposition=decompose(scores) if has_ladder else None,
        flags=[flag for name in models[baseline].figures if (flag := _flag(name, models, baseline))],
    )


def _flag(name: str, models: dict[str, Assessment], baseline: str) -> Flag | None:
    """Models whose figure is materially off the baseline's, and outside its interval."""
    base = models[baseline].figures[name]
    if base.value is None:
        return None
    low, high = base.interval or (base.value, base.value)
    low, high = min(low, base.value - _MATERIAL * abs(base.value)), max(high, base.value + _MATERIAL * abs(base.value))
    values = {label: one.figures[name].value for label, one in models.items() if name in one.figures}
    apart = {label: value for label, value in values.items() if value is not None and not low <= value <= high}
    if not apart:
        return None
    listed = ", ".join(f"{value:.3g} in {label}" for label, value in apart.items())
    credible = [label for label in apart if (gap := models[label].against_baseline) and gap.interval[1] >= 0]
    verdict = (
        f"The test people do not prefer {baseline} to {', '.join(credible)}, so the data cannot settle it."
        if credible
        else f"The test people clearly prefer {baseline} to each of these."
    )
    detail = f"The {name} depends on the assumption: {base.value:.3g} in {baseline}, but {listed}. {verdict}"
    return Flag(figure=name, models=list(apart), detail=detail)
