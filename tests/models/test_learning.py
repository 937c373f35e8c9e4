"""Every variant of every family learns a truth that its starting values do not fit.

Most families start from a fitted logit or mixed logit, so on an easy survey they look right with no training at all.
Each truth below draws a time coefficient for each person, given their income.
"""

from functools import cache

import numpy as np
import polars as pl
import pytest

from tastemix.models import fit

from ..held_out import losses
from ..surveys import TRAITS, spec, survey, true_log_likelihood
from .test_families import VARIANTS


def all_alike(random, income):
    return np.full(len(income), -0.08)


def by_income(random, income):
    return np.where(income == "high", -0.16, -0.05)


def widely_spread(random, income):
    return random.normal(-0.06, 0.09, len(income))


def two_peaks(random, income):
    return random.choice([-0.01, -0.16], len(income))


# No start knows of income, so `by_income` is the truth for each variant that can read it. The others need their own.
TRUTHS = dict.fromkeys(VARIANTS, by_income) | {
    "mnl": all_alike,  # it starts at 0
    "mixed_logit": widely_spread,  # it starts with a spread of half the mean
    "mixed_logit in wtp space": widely_spread,
    "logit_mixed": widely_spread,  # it starts flat
    "logit_mixed splines": widely_spread,
    "logit_mixed steps": two_peaks,  # its sign rules out the wide normal
    "mapl linear": two_peaks,  # it starts from a fitted normal
}


@cache
def survey_of(truth):
    """Return a table, and the true loss per choice of the second half of its people."""
    table = survey(truth, people=2000, tasks=8)
    held_out = table.filter(pl.col("id") > 1000)
    return table, -true_log_likelihood(held_out, truth) / len(held_out)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_learns_the_truth(variant):
    """It predicts new people nearly as well as the true tastes do, which its starting values do not."""
    table, true_loss = survey_of(TRUTHS[variant])
    options = VARIANTS[variant]
    if "steps" in options:
        options = options | {"steps": 200}
    estimation = {"replicates": 0, "split": {"test": "id > 1000"}}
    model = fit(table, spec(characteristics=TRAITS, model=options, estimation=estimation))
    panel_loss, _ = losses(model)
    assert panel_loss == pytest.approx(true_loss, abs=0.01)  # the best start is 0.015 off
