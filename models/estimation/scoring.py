"""Score a fitted model on each part of the data, and doubt a simulated maximum that the scores do not confirm."""

import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from ..data.counting import ranks
from ..errors import FitError, Problem
from ..kernel.panel import Panel
from ..stored.manifest import Metrics
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .fresh_draws import log_likelihoods
from .metrics import measure
from .outcome import Outcome
from .progress import SCORING, Progress

_FEWEST_DRAWS = 1024
_MOST_DRAWS = 16384
_SIMULATED_UTILITIES = {"train": 2**26, "validation": 2**27, "test": 2**28}  # The budget for scoring each part.
_MOST_MOVEMENT = 0.005  # Fresh draws may change the log-likelihood by this share of it.
_MOST_BELOW_MNL = 0.1  # A smaller shortfall in log-likelihood counts as a tie.


class Scores(NamedTuple):
    metrics: dict[str, Metrics]
    by_cluster: dict[str, np.ndarray]
    fresh_log_likelihood: float | None  # The training part's, on fresh draws, where a simulated one was maximised.
    warnings: list[Problem]


def score_parts(
    model: ChoiceModel,
    training: Training,
    panels: dict[str, Panel],
    outcome: Outcome,
    mnl_log_likelihood: float,
    progress: Progress,
) -> Scores:
    """Score each part on fresh draws, and on many more of them than the fit used."""
    progress.begin(SCORING)
    terms = panels["train"].buckets[0].batch.terms
    model = deepcopy(model).to(terms.device, terms.dtype).eval()
    fitted_draws = outcome.diagnostics.draws
    metrics = {}
    by_cluster = {}
    fresh = {}
    for part, panel in panels.items():
        draw_count = _draw_count(part, panel, fitted_draws or 1)
        by_person = log_likelihoods(model, panel, draw_count, training.spec.estimation.seed) * panel.weight_scale
        fresh[part] = float(by_person.sum())
        if not np.isfinite(fresh[part]):
            raise FitError("not_finite", f"The {part} likelihood is not finite. Check for extreme values.")
        reported = fresh[part]
        if part == "train" and outcome.maximum is not None:
            reported = outcome.maximum
        metrics[part] = measure(model, training, panel, draw_count, reported, outcome.free_parameters)
        by_cluster[part] = np.bincount(ranks(training.cluster[panel.first_tasks]), weights=by_person)

    if outcome.maximum is None or fitted_draws is None:
        return Scores(metrics, by_cluster, fresh_log_likelihood=None, warnings=[])
    warnings = _doubts(outcome.maximum, fresh["train"], mnl_log_likelihood, fitted_draws, panels["train"].weight_scale)
    return Scores(metrics, by_cluster, fresh["train"], warnings)


def _draw_count(part: str, panel: Panel, fitted_draws: int) -> int:
    """Choose the power of 2 that the part can afford, within limits that are lower for short histories."""
    affordable = 2 ** int(math.log2(max(_SIMULATED_UTILITIES[part] / panel.cells, 1)))
    most = panel.enough_draws(panel.enough_draws(_MOST_DRAWS))  # Short histories lower this limit twice over.
    fewest = max(panel.enough_draws(_FEWEST_DRAWS), 2 * fitted_draws)
    return max(min(affordable, most), fewest)


def _doubts(maximum: float, fresh: float, mnl: float, fitted_draws: int, weight_scale: float) -> list[Problem]:
    """Doubt a simulated maximum that fresh draws do not confirm, or that the multinomial logit beats."""
    warnings = []
    if abs(fresh - maximum) > max(_MOST_MOVEMENT * abs(maximum), weight_scale):
        detail = (
            f"The log-likelihood moves from {maximum:,.1f} to {fresh:,.1f} on fresh draws, so the estimates "
            f"depend on the draws. Raise estimation.draws above {fitted_draws:,}."
        )
        warnings.append(Problem("too_few_draws", detail))
    if maximum < mnl - _MOST_BELOW_MNL * weight_scale:
        detail = (
            f"The log-likelihood, {maximum:,.1f}, is below the multinomial logit's {mnl:,.1f}. "
            "Check the distributions and the fixed values, or try more starts."
        )
        warnings.append(Problem("worse_than_mnl", detail))
    return warnings
