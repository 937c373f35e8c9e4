"""Score a fitted model on each part of the data, with no simulation error that matters."""

import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from ..data.counting import ranks
from ..errors import FitError, Problem
from ..kernel.panel import Panel
from ..stored.manifest import Metrics
from ..training.prepare import Training
from .adapted.placement import place
from .choice_model import ChoiceModel
from .fresh_draws import growth, log_likelihoods, negligible_log_likelihood, pooled
from .metrics import measure
from .outcome import Outcome
from .progress import SCORING, Progress

_FIRST_DRAWS = 128
_FEWEST_DRAWS = 1024  # Any part can afford this many.
_MOST_DRAWS = 16384
_SIMULATED_UTILITIES = {"train": 2**26, "validation": 2**27, "test": 2**28}  # The budget for scoring each part.
_MOST_BELOW_MNL = 0.1  # A smaller shortfall in log-likelihood counts as a tie.


class Scores(NamedTuple):
    metrics: dict[str, Metrics]
    by_cluster: dict[str, np.ndarray]
    cluster_copies: dict[str, np.ndarray]
    fresh_log_likelihood: float | None  # The training part's, on fresh draws, where a simulated one was maximised.
    warnings: list[Problem]


class _PartScore(NamedTuple):
    by_person: np.ndarray  # [P], weighted log-likelihoods on fresh draws, with weights that average 1
    simulation_error: float | None


def score_parts(
    model: ChoiceModel,
    training: Training,
    panels: dict[str, Panel],
    outcome: Outcome,
    mnl_log_likelihood: float,
    progress: Progress,
) -> Scores:
    """Score each part on fresh draws. Where a simulated likelihood was maximised, its own twin has done that."""
    progress.begin(SCORING)
    terms = panels["train"].buckets[0].batch.terms
    model = deepcopy(model).to(terms.device, terms.dtype).eval()
    of_maximum = outcome.diagnostics.simulation_error
    metrics = {}
    by_cluster = {}
    cluster_copies = {}
    for part, panel in panels.items():
        most_draws = _most_draws(part, panel)
        if part == "train" and of_maximum and outcome.fresh_by_person is not None:
            score = _PartScore(outcome.fresh_by_person * panel.weight_scale, of_maximum.log_likelihood)
        else:
            score = _score(model, panel, most_draws, training.spec.estimation.seed)
        reported = float(score.by_person.sum())
        if not np.isfinite(reported):
            raise FitError("not_finite", f"The {part} likelihood is not finite. Check for extreme values.")
        if part == "train" and outcome.maximum is not None:
            reported = outcome.maximum
        measured = measure(model, training, part, panel, most_draws, reported, outcome.free_parameters)
        metrics[part] = measured.model_copy(update={"simulation_error": score.simulation_error})
        by_cluster[part] = np.bincount(ranks(training.clusters.number[panel.first_observations]), score.by_person)
        copies = training.clusters.copies(training.frequencies[part])
        cluster_copies[part] = copies[copies > 0]

    if outcome.maximum is None or of_maximum is None:
        return Scores(metrics, by_cluster, cluster_copies, fresh_log_likelihood=None, warnings=[])
    warnings = _doubts(outcome.maximum, mnl_log_likelihood, panels["train"].weight_scale)
    return Scores(metrics, by_cluster, cluster_copies, float(by_cluster["train"].sum()), warnings)


def _score(model: ChoiceModel, panel: Panel, most_draws: int, seed: int) -> _PartScore:
    """Pool twin sets of adapted draws, and take more until their error is negligible or they cost too much."""
    weights = panel.weights()
    placement = place(model, panel, seed, rounds=2)
    if not model.family.noise_kinds:
        return _PartScore(log_likelihoods(model, panel, placement, 1, seed) * weights * panel.weight_scale, None)

    draw_count = _FIRST_DRAWS
    while True:
        first, second = (log_likelihoods(model, panel, placement, draw_count, seed, twin) for twin in (False, True))
        by_person, error = pooled(first, second, weights)
        excess = error / negligible_log_likelihood(panel)
        if not excess > 1 or 2 * draw_count >= most_draws:
            break
        draw_count = min(draw_count * growth(excess), most_draws // 2)
    return _PartScore(by_person * weights * panel.weight_scale, error * panel.weight_scale)


def _most_draws(part: str, panel: Panel) -> int:
    """Choose the power of 2 that the part can afford, within limits that are lower for short histories."""
    affordable = 2 ** int(math.log2(max(_SIMULATED_UTILITIES[part] / panel.cells, 1)))
    most = panel.enough_draws(panel.enough_draws(_MOST_DRAWS))  # Short histories lower this limit twice over.
    return max(min(affordable, most), panel.enough_draws(_FEWEST_DRAWS))


def _doubts(maximum: float, mnl: float, weight_scale: float) -> list[Problem]:
    """Doubt a simulated maximum that the multinomial logit beats."""
    if maximum >= mnl - _MOST_BELOW_MNL * weight_scale:
        return []
    detail = (
        f"The log-likelihood, {maximum:,.1f}, is below the multinomial logit's {mnl:,.1f}. "
        "Check the distributions and the fixed values, or try more starts."
    )
    return [Problem("worse_than_mnl", detail)]
