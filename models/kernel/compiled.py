"""The kernel for a CPU, compiled by Numba. It takes one person at a time, so that their draws stay in the cache.

    odds_tjr    = exp(gaps_tj @ (factors_r, 1))
    joint_r     = weight_r / prod_t (1 + sum_j odds_tjr)
    L           = sum_r joint_r
    posterior_r = joint_r / L

The derivative of log L by a rival's utility in draw r is minus its probability times posterior_r.
Every innermost loop runs over the draws, which lets it use vector instructions.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from .interface import Results
from .vector_math import exp, frexp

_GROUP = 4  # A pass over the draws takes this many factors. Zeros fill up the last group.
_TASKS_PER_PRODUCT = 8  # The total odds of this many tasks cannot overflow a float64.
_FEWEST_PER_THREAD = 2**18  # A thread is worth waking for this many simulated utilities.
_LOG_2 = math.log(2)

_inlined = numba.njit(inline="always")


class _Person(NamedTuple):
    """The room that one person's numbers take. G is F, rounded up to whole groups."""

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


def evaluate(gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    """Fill in `results`, on as many threads as torch uses."""
    people, tasks, rivals, _ = gaps.shape
    draws = factors.shape[2]
    if log_weights is None:
        log_weights = gaps.new_zeros(1, draws)
    inputs = [_as_array(tensor, gaps.dtype) for tensor in (gaps.contiguous(), factors, log_weights)]
    outputs = [results.log_likelihood.numpy()]
    for derivative, like in zip(results[1:], inputs, strict=True):
        outputs.append(np.empty_like(like[:0]) if derivative is None else derivative.numpy())

    worthwhile = people * tasks * rivals * draws // _FEWEST_PER_THREAD
    threads = max(min(torch.get_num_threads(), worthwhile), 1)
    own, *shares = pairwise(people * thread // threads for thread in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:  # A pool that outlived the call would hang in a forked process.
        others = [pool.submit(_people, *share, *inputs, *outputs) for share in shares]
        _people(*own, *inputs, *outputs)
    for other in others:
        other.result()


def _as_array(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    if tensor.stride(0) == 0:  # It is the same for everybody, so one row serves all.
        tensor = tensor[:1]
    return tensor.detach().to(dtype).contiguous().numpy()


def _cached(function: Callable) -> Callable:
    """Compile a function, and keep its code beside this file or else in the user's own folder for caches."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return numba.njit(function, **options)


@_cached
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
    person = _make_room(gaps, factors)
    for p in range(start, stop):
        for shift in (False, True):
            _load(person, gaps[p], factors[p % len(factors)], log_weights[p % len(log_weights)])
            _multiply_total_odds(person, shift)
            log_likelihood[p] = _fill_posterior(person)
            if not math.isnan(log_likelihood[p]):
                break  # No odds overflowed, so the slower way is not needed.
        if len(by_gaps):
            _fill_by_gaps(person, by_gaps[p])
        if len(by_factors):
            _fill_by_factors(person, by_factors[p])
        if len(by_weights):
            for r in range(len(person.posterior)):
                by_weights[p, r] = person.posterior[r]


@_inlined
def _make_room(gaps: np.ndarray, factors: np.ndarray) -> _Person:
    _, tasks, rivals, _ = gaps.shape
    _, factor_count, draws = factors.shape
    grouped = math.ceil(factor_count / _GROUP) * _GROUP
    return _Person(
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


@_inlined
def _load(person: _Person, gaps: np.ndarray, factors: np.ndarray, log_weights: np.ndarray) -> None:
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


@_inlined
def _multiply_total_odds(person: _Person, shift: bool) -> None:
    """A running product saves a logarithm for each task. With `shift`, no utility is too extreme."""
    tasks, rivals, draws = person.odds.shape
    odds = person.odds
    rival_odds = person.scratch
    number = odds.dtype.type
    for t in range(tasks):
        for j in range(rivals):
            _fill_log_odds(person, t, j)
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


@_inlined
def _fill_log_odds(person: _Person, t: int, j: int) -> None:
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


@_inlined
def _shift_by_best(person: _Person, t: int) -> None:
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


@_inlined
def _fill_posterior(person: _Person) -> float:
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
    peak = _highest(log_scale)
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
def _highest(values: np.ndarray) -> float:
    """Return the maximum. Only a loop that may overlook NaN can use vector instructions for that."""
    highest = values[0]
    for r in range(len(values)):
        highest = values[r] if values[r] > highest else highest
    return highest


@_inlined
def _fill_by_gaps(person: _Person, by_gaps: np.ndarray) -> None:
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


@_inlined
def _fill_by_factors(person: _Person, by_factors: np.ndarray) -> None:
    tasks, rivals, draws = person.odds.shape
    by_factors[:] = 0
    for t in range(tasks):
        for j in range(rivals):
            for r in range(draws):
                person.scratch[r] = person.odds[t, j, r] * person.inverse_total[t, r] * person.posterior[r]
            for f in range(len(by_factors)):
                loading = person.loadings[t, j, f]
                for r in range(draws):
                    by_factors[f, r] += loading * person.scratch[r]
