"""The logit's kernel for a CPU, compiled by Numba.

    odds_tjr = exp(gaps_tj @ (factors_r, 1))
    joint_r  = weight_r / prod_t (1 + sum_j odds_tjr)

The derivative of log joint_r by a rival's utility is minus its probability. `person.py` goes on from there.
"""

import math

import numpy as np
from torch import Tensor

from .compiling import cached, inlined
from .interface import Results
from .person import (
    Person,
    fill_by_factors,
    fill_by_gaps,
    fill_by_weights,
    fill_log_odds,
    fill_posterior,
    load,
    make_room,
)
from .threads import share_out
from .vector_math import exp, frexp

_TASKS_PER_PRODUCT = 8  # The total odds of this many tasks cannot overflow a float64.


def evaluate(gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    share_out(_people, gaps, factors, log_weights, results)


@cached
def _people(
    start: int,
    stop: int,
    gaps: np.ndarray,
    factors: np.ndarray,
    log_weights: np.ndarray,
    log_likelihood: np.ndarray,
    by_gaps: np.ndarray,
    by_factors: np.ndarray,
    by_weights: np.ndarray,
) -> None:
    """Fill in some people's results. Factors and weights may have one row for all. An unwanted result has none."""
    person = make_room(gaps, factors)
    for p in range(start, stop):
        for shift in (False, True):
            load(person, gaps[p], factors[p % len(factors)], log_weights[p % len(log_weights)])
            _multiply_total_odds(person, shift)
            log_likelihood[p] = fill_posterior(person)
            if not math.isnan(log_likelihood[p]):
                break  # No odds overflowed, so the slower way is not needed.
        if len(by_gaps):
            fill_by_gaps(person, by_gaps[p])
        if len(by_factors):
            fill_by_factors(person, by_factors[p])
        if len(by_weights):
            fill_by_weights(person, by_weights[p])


@inlined
def _multiply_total_odds(person: Person, shift: bool) -> None:
    """A running product saves a logarithm for each task. With `shift`, no utility is too extreme."""
    tasks, rivals, draws = person.odds.shape
    odds = person.odds
    rival_odds = person.scratch
    number = odds.dtype.type
    for t in range(tasks):
        for j in range(rivals):
            fill_log_odds(person, t, j)
        if shift:
            _shift_by_best(person, t)
        for j in range(rivals):
            for r in range(draws):
                odds[t, j, r] = exp(odds[t, j, r])
                rival_odds[r] = odds[t, j, r] + (rival_odds[r] if j else number(0))
        for r in range(draws):
            person.inverse_total[t, r] = number(1) / (person.chosen_odds[r] + rival_odds[r])
            person.product[r] *= np.float64(person.chosen_odds[r]) + np.float64(rival_odds[r])
        if (tasks - 1 - t) % _TASKS_PER_PRODUCT == 0:
            for r in range(draws):
                person.product[r], exponent = frexp(person.product[r])
                person.exponent[r] += exponent


@inlined
def _shift_by_best(person: Person, t: int) -> None:
    """Make a task's log-odds relative to its best alternative. The chosen one's go to the log-weights."""
    _, rivals, draws = person.odds.shape
    best = person.inverse_total[t]
    best[:] = 0
    for j in range(rivals):
        for r in range(draws):
            best[r] = max(best[r], person.odds[t, j, r])
    for j in range(rivals):
        for r in range(draws):
            person.odds[t, j, r] -= best[r]
    for r in range(draws):
        person.chosen_odds[r] = exp(-best[r])
        person.log_weights[r] -= best[r]
