"""Set fitted models side by side, and flag the conclusions that depend on what each assumes."""

from typing import Any

import numpy as np
import polars as pl

from ..display.frames import comparison_frame
from ..display.text import Html
from ..errors import FitError
from ..stored.manifest import Metrics, Notice, Record
from ..summaries.distribution import Histogram
from ..summaries.sampling import LEVEL
from .candidates import LADDER, Candidates
from .decomposition import Decomposition, decompose
from .paired import Difference, paired

_MATERIAL = 0.15  # A relative difference of this size would change a decision.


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
    by_cluster: list[float]  # The test log-likelihood of each cluster.
    copies: list[int] = []  # How many clusters each stands for. A result from before frequencies has none.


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
    level: float = LEVEL
    """Of the intervals."""

    def frame(self) -> pl.DataFrame:
        return comparison_frame(self.model_dump())

    def report(self, title: str = "Comparison") -> Html:
        """Return a self-contained HTML page."""
        from ..report import charts, page  # Matplotlib is slow to import.

        histograms = {label: model.vot_histogram for label, model in self.models.items() if model.vot_histogram}
        densities = charts.densities("Value of time across people", histograms) if histograms else None
        return Html(page.render("comparison.html", title=title, comparison=self, vot_densities=densities))


def combine(candidates: Candidates, results: dict[str, Scored], failures: dict[str, str]) -> Comparison:
    """Compare the models that were fitted. `failures` gives the reason for each of the others."""
    baseline = candidates.baseline
    if baseline in failures:
        raise FitError("baseline_failed", f"The baseline '{baseline}' failed: {failures[baseline]}")
    log_likelihoods = {label: np.array(result.by_cluster) for label, result in results.items()}
    copies = np.array(results[baseline].copies or np.ones(len(log_likelihoods[baseline])))
    if copies.sum() < 2:
        raise FitError("empty_split", "A comparison needs at least two test people or clusters.")

    models = {}
    for label, result in results.items():
        gain = paired(log_likelihoods[label] - log_likelihoods[baseline], copies, candidates.level)
        models[label] = result.assessment.model_copy(update={"against_baseline": gain})

    has_ladder = not candidates.models and all(label in results for label in LADDER.values())
    flags = [_flag(figure, models, baseline) for figure in models[baseline].figures]
    return Comparison(
        baseline=baseline,
        best=max(log_likelihoods, key=lambda label: log_likelihoods[label].sum()),
        models=models,
        failures=failures,
        level=candidates.level,
        decomposition=decompose(log_likelihoods, copies, candidates.level) if has_ladder else None,
        flags=[flag for flag in flags if flag is not None],
    )


def _flag(figure: str, models: dict[str, Assessment], baseline: str) -> Flag | None:
    """Flag the models whose figure is materially off the baseline's, and outside its interval."""
    reference = models[baseline].figures[figure]
    if reference.value is None:
        return None
    margin = _MATERIAL * abs(reference.value)
    low, high = reference.interval or (reference.value, reference.value)
    low = min(low, reference.value - margin)
    high = max(high, reference.value + margin)

    apart = {}
    for label, model in models.items():
        value = model.figures[figure].value if figure in model.figures else None
        if value is not None and not low <= value <= high:
            apart[label] = value
    if not apart:
        return None

    credible = [label for label in apart if _may_match_baseline(models[label])]
    if credible:
        verdict = f"The test people do not prefer {baseline} to {', '.join(credible)}, so the data cannot settle it."
    else:
        verdict = f"The test people clearly prefer {baseline} to each of these."
    listed = ", ".join(f"{value:.3g} in {label}" for label, value in apart.items())
    detail = f"The {figure} depends on the assumption: {reference.value:.3g} in {baseline}, but {listed}. {verdict}"
    return Flag(figure=figure, models=list(apart), detail=detail)


def _may_match_baseline(model: Assessment) -> bool:
    """Say whether the interval of the model's gain over the baseline reaches zero."""
    if model.against_baseline is None:
        return False
    _, highest_gain = model.against_baseline.interval
    return highest_gain >= 0
