"""Measures of goodness of fit on one part of the data."""

import math

import numpy as np

from ..kernel.panel import Panel
from ..stored.manifest import Metrics
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .fresh_draws import marginals

_FEWEST_MARGINAL_DRAWS = 128
_MARGINAL_SAVING = 8  # One choice alone needs far fewer draws than a person's whole sequence.


def measure(
    model: ChoiceModel,
    training: Training,
    part: str,
    panel: Panel,
    draw_count: int,
    log_likelihood: float,
    free_parameters: int,
) -> Metrics:
    """Add to the panel's log-likelihood the measures that follow from it, and those that take each choice alone."""
    if model.family.has_equal_weights:
        draw_count = max(draw_count // _MARGINAL_SAVING, _FEWEST_MARGINAL_DRAWS)
    observed, copies, log_chosen, likeliest_slot = marginals(model, panel, draw_count, training.spec.estimation.seed)

    choices = training.choices
    observations = choices.observations
    tasks = observations.task[observed]
    weight = choices.copy_weight[tasks] * copies
    chosen = choices.grid.alternative[tasks, observations.chosen[observed]]
    predicted = choices.grid.alternative[tasks, likeliest_slot]
    null_log_likelihood = -float(weight @ np.log(observations.available[observed].sum(axis=1)))
    has_one_choice_each = panel.people == panel.task_count  # The panel and marginal likelihoods are then the same.
    deviance = -2 * log_likelihood / panel.weight_scale
    return Metrics(
        choices=panel.counted_choices,
        people=training.people.total(training.frequencies[part]),
        weight=weight.sum(),
        log_likelihood=log_likelihood,
        marginal_log_likelihood=log_likelihood if has_one_choice_each else float(weight @ log_chosen),
        null_log_likelihood=null_log_likelihood,
        rho_squared=1 - log_likelihood / null_log_likelihood if null_log_likelihood else 0.0,
        accuracy=np.average(chosen == predicted, weights=weight),
        f1=_macro_f1(chosen, predicted, weight),
        aic=deviance + 2 * free_parameters,
        bic=deviance + math.log(panel.counted_choices) * free_parameters,
    )


def _macro_f1(chosen: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """Average the F1 score over the alternatives that were ever chosen or predicted."""
    alternatives = max(chosen.max(), predicted.max()) + 1
    hits = np.bincount(chosen, weights=weight * (chosen == predicted), minlength=alternatives)
    times_chosen = np.bincount(chosen, weights=weight, minlength=alternatives)
    times_predicted = np.bincount(predicted, weights=weight, minlength=alternatives)
    appearances = times_chosen + times_predicted
    appears = appearances > 0
    return float(np.mean(2 * hits[appears] / appearances[appears]))
