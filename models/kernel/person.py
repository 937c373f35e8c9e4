"""The steps that the compiled kernels share. They take one person at a time, so that their draws stay in the cache.

    joint_r     = weight_r x the product over the tasks of the choice's probability in draw r
    L           = sum_r joint_r
    posterior_r = joint_r / L

A derivative of log L is the sum over the draws of posterior_r times the derivative of log joint_r.
Every innermost loop runs over the draws, which lets it use vector instructions.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from .compiling import inlined
from .vector_math import exp

_GROUP = 4  # A pass over the draws takes this many factors. Zeros fill up the last group.
_LOG_2 = math.log(2)


class Person(NamedTuple):
    """The room that one person's numbers take. G is F, rounded up to whole groups.

    A kernel leaves them so that joint = exp(log_weights) / (product x 2^exponent), and so that odds x inverse_total
    is minus the derivative of log joint by a rival's utility.
    """

    loadings: np.ndarray  # [T,J-1,G], of the gaps
    base: np.ndarray  # [T,J-1], of the gaps
    factors: np.ndarray  # [G,R]
    odds: np.ndarray  # [T,J-1,R], the rivals'
    inverse_total: np.ndarray  # [T,R], which turns odds into probabilities
    log_weights: np.ndarray  # [R]
    product: np.ndarray  # [R], of the tasks' total odds, in float64
    exponent: np.ndarray  # [R], the power of 2 that is kept apart from the product, so that it cannot overflow
    posterior: np.ndarray  # [R]
    chosen_odds: np.ndarray  # [R], 1 unless odds are shifted
    scratch: np.ndarray  # [R]


@inlined
def make_room(gaps: np.ndarray, factors: np.ndarray) -> Person:
    _, tasks, rivals, _ = gaps.shape
    _, factor_count, draws = factors.shape
    grouped = math.ceil(factor_count / _GROUP) * _GROUP
    return Person(
        loadings=np.zeros((tasks, rivals, grouped), gaps.dtype),
        base=np.empty((tasks, rivals), gaps.dtype),
        factors=np.zeros((grouped, draws), gaps.dtype),
        odds=np.empty((tasks, rivals, draws), gaps.dtype),
        inverse_total=np.empty((tasks, draws), gaps.dtype),
        log_weights=np.empty(draws, gaps.dtype),
        product=np.empty(draws, np.float64),
        exponent=np.empty(draws, np.int32),
        posterior=np.empty(draws, gaps.dtype),
        chosen_odds=np.empty(draws, gaps.dtype),
        scratch=np.empty(draws, gaps.dtype),
    )


@inlined
def load(person: Person, gaps: np.ndarray, factors: np.ndarray, log_weights: np.ndarray) -> None:
    tasks, rivals, _ = gaps.shape
    factor_count, draws = factors.shape
    for t in range(tasks):
        for j in range(rivals):
            person.base[t, j] = gaps[t, j, factor_count]
            for f in range(factor_count):
                person.loadings[t, j, f] = gaps[t, j, f]
    for f in range(factor_count):
        for r in range(draws):
            person.factors[f, r] = factors[f, r]
    for r in range(draws):
        person.log_weights[r] = log_weights[r]
        person.chosen_odds[r] = 1
        person.product[r] = 1
        person.exponent[r] = 0


@inlined
def fill_log_odds(person: Person, t: int, j: int) -> None:
    z = person.factors
    grouped, draws = z.shape
    base = person.base[t, j]
    for f in range(0, grouped, _GROUP):
        a = person.loadings[t, j, f]
        b = person.loadings[t, j, f + 1]
        c = person.loadings[t, j, f + 2]
        d = person.loadings[t, j, f + 3]
        for r in range(draws):
            so_far = person.odds[t, j, r] if f else base
            person.odds[t, j, r] = so_far + a * z[f, r] + b * z[f + 1, r] + c * z[f + 2, r] + d * z[f + 3, r]


@inlined
def fill_posterior(person: Person) -> float:
    """Return the log-likelihood. Each draw's joint probability is worked out relative to about the highest."""
    draws = len(person.posterior)
    log_scale = person.log_weights
    joint = person.product
    number = log_scale.dtype.type
    least_exponent = person.exponent[0]
    for r in range(draws):
        least_exponent = min(least_exponent, person.exponent[r])
    for r in range(draws):
        log_scale[r] -= number(np.int32(person.exponent[r] - least_exponent)) * number(_LOG_2)
    peak = highest(log_scale)
    for r in range(draws):
        person.scratch[r] = exp(log_scale[r] - peak)
    mass = 0.0
    for r in range(draws):
        joint[r] = person.scratch[r] / person.product[r]
        mass += joint[r]
    for r in range(draws):
        person.posterior[r] = joint[r] / mass
    return peak - least_exponent * _LOG_2 + math.log(mass)


@numba.njit(fastmath={"nnan", "nsz"})
def highest(values: np.ndarray) -> float:
    """Return the maximum. Only a loop that may overlook NaN can use vector instructions for that."""
    peak = values[0]
    for r in range(len(values)):
        peak = values[r] if values[r] > peak else peak
    return peak


@inlined
def fill_by_gaps(person: Person, by_gaps: np.ndarray) -> None:
    tasks, rivals, columns = by_gaps.shape
    factors = person.factors
    grouped, draws = factors.shape
    zero = factors.dtype.type(0)
    weight = person.scratch
    for t in range(tasks):
        for r in range(draws):
            weight[r] = person.inverse_total[t, r] * person.posterior[r]
        for j in range(rivals):
            for f in range(0, grouped, _GROUP):
                a = b = c = d = by_base = zero
                for r in range(draws):
                    by_utility = person.odds[t, j, r] * weight[r]
                    by_base += by_utility
                    a += by_utility * factors[f, r]
                    b += by_utility * factors[f + 1, r]
                    c += by_utility * factors[f + 2, r]
                    d += by_utility * factors[f + 3, r]
                for place, value in enumerate((a, b, c, d)):
                    if f + place < columns - 1:
                        by_gaps[t, j, f + place] = value
                by_gaps[t, j, columns - 1] = by_base


@inlined
def fill_by_factors(person: Person, by_factors: np.ndarray) -> None:
    tasks, rivals, draws = person.odds.shape
    for f in range(len(by_factors)):
        for r in range(draws):
            by_factors[f, r] = 0
    for t in range(tasks):
        for j in range(rivals):
            for r in range(draws):
                person.scratch[r] = person.odds[t, j, r] * person.inverse_total[t, r] * person.posterior[r]
            for f in range(len(by_factors)):
                loading = person.loadings[t, j, f]
                for r in range(draws):
                    by_factors[f, r] += loading * person.scratch[r]


@inlined
def fill_by_weights(person: Person, by_weights: np.ndarray) -> None:
    for r in range(len(by_weights)):
        by_weights[r] = person.posterior[r]
