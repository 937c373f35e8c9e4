"""Score a fitted family on each part of the data, and doubt a simulated maximum that the scores do not confirm."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from ..data.counting import ranks
from ..errors import FitError, Problem
from ..kernel.panel import Panel
from ..stored.manifest import Metrics
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .metrics import log_likelihoods, score, scoring_draws
from .outcome import Outcome

_MOVED = 0.005  # the share of the log-likelihood that fresh draws may take or give


class Scores(NamedTuple):
    metrics: dict[str, Metrics]
    by_cluster: dict[str, np.ndarray]


def score_parts(
    model: ChoiceModel, training: Training, panels: dict[str, Panel], outcome: Outcome, logit: float
) -> Scores:
    """`logit` is the multinomial logit's training log-likelihood."""
    terms, scores = panels["train"].buckets[0].batch.terms, Scores({}, {})
    model = deepcopy(model).to(terms.device, terms.dtype).eval()
    for part, panel in panels.items():
        count = scoring_draws(part, panel, outcome.diagnostics.draws or 1)
        each = log_likelihoods(model, panel, count, training.spec.estimation.seed) * panel.weight_scale
        value = float(each.sum())
        if not np.isfinite(value):
            raise FitError("not_finite", f"The {part} likelihood is not finite. Check for extreme values.")
        if part == "train" and outcome.maximum is not None:
            _check_maximum(outcome, value, logit, panel.weight_scale)
            value = outcome.maximum
        scores.metrics[part] = score(model, training, panel, count, value, outcome.free_parameters)
        scores.by_cluster[part] = np.bincount(ranks(training.cluster[panel.first_tasks]), each)
    return scores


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
