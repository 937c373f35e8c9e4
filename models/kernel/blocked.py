"""The kernel in plain torch, on blocks of people that fit the processor's cache.

    odds_tjr      = exp(gaps_tj @ (factors_r, 1))
    log_joint_r   = log_weight_r - sum_t log(1 + sum_j odds_tjr)
    log L         = logsumexp_r(log_joint_r)
    posterior_r   = exp(log_joint_r - log L)

The derivative of log L by a rival's utility in draw r is minus its probability times posterior_r.
"""

import math

import torch
from torch import Tensor

from .interface import Results

_BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
_LOG2_E = math.log2(math.e)  # exp2 is several times faster than exp, above all where it underflows.


def evaluate(gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    """Fill in `results`. Every block works in place in the same two buffers."""
    people, tasks, rivals, columns = gaps.shape
    draws = factors.shape[-1]
    people_that_fit = _BLOCK_ELEMENTS[gaps.device.type] // (tasks * rivals * draws)
    block_size = min(people, max(1, people_that_fit))

    gaps = gaps.flatten(1, 2)  # [P,T(J-1),F+1]
    base2_gaps = gaps * _LOG2_E
    factors_buffer = gaps.new_ones(block_size, columns, draws)  # The last row stays 1, and multiplies the base.
    odds_buffer = gaps.new_empty(block_size, tasks, rivals, draws)

    shift = gaps.device.type != "cpu"  # To look for an overflow, the host would have to wait for a GPU.
    for start in range(0, people, block_size):
        block = slice(start, start + block_size)
        filled = min(block_size, people - start)
        odds = odds_buffer[:filled]
        factors_and_one = factors_buffer[:filled]
        factors_and_one[:, :-1] = factors[block]

        log_joint, total_odds = _fill_odds(odds, base2_gaps[block], factors_and_one, shift=shift)
        if not shift and not log_joint.sum().isfinite():
            shift = True  # Some odds overflowed, so redo this block, and do the rest, the careful way.
            log_joint, total_odds = _fill_odds(odds, base2_gaps[block], factors_and_one, shift=shift)
        if log_weights is not None:
            log_joint += log_weights[block]

        peak = log_joint.amax(dim=1, keepdim=True)  # [P,1]
        joint = log_joint.sub_(peak).mul_(_LOG2_E).exp2_()  # [P,R], relative to the peak
        mass = joint.sum(dim=1, keepdim=True)  # [P,1]
        results.log_likelihood[block] = (peak.double() + mass.log())[:, 0]
        if not results.needs_derivatives:
            continue

        posterior = joint.div_(mass)[:, None]  # [P,1,R]
        probabilities = odds.div_(total_odds[:, :, None]).flatten(1, 2)  # [P,T(J-1),R]
        if results.by_weights is not None:
            results.by_weights[block] = posterior[:, 0]
        if results.by_factors is not None:
            loadings = gaps[block, :, :-1]
            torch.bmm(loadings.mT, probabilities, out=results.by_factors[block]).mul_(posterior)
        if results.by_gaps is not None:
            weighted_factors = factors_and_one.mul_(posterior)
            results.by_gaps[block].flatten(1, 2).copy_(torch.bmm(weighted_factors, probabilities.mT).mT)
            factors_and_one[:, -1] = 1  # The next block needs its row of ones back.


def _fill_odds(odds: Tensor, base2_gaps: Tensor, factors_and_one: Tensor, *, shift: bool) -> tuple[Tensor, Tensor]:
    """Write the rivals' odds into `odds` [P,T,J-1,R].

    Return the log-probability of each person's choices [P,R], and each task's total odds [P,T,R], which include the
    chosen alternative's. With `shift`, odds are relative to the best alternative, so no utility is too extreme.
    """
    torch.bmm(base2_gaps, factors_and_one, out=odds.flatten(1, 2))  # `odds` holds base-2 log-odds until `exp2_`.
    if not shift:
        rival_odds = _sum_over_rivals(odds.exp2_())
        log_probability = rival_odds.log1p().sum(dim=1).neg_()
        return log_probability, rival_odds.add_(1)

    best = odds.amax(dim=2).clamp_(min=0)  # [P,T,R]. The chosen alternative's own log-odds are 0.
    rival_odds = _sum_over_rivals(odds.sub_(best[:, :, None]).exp2_())
    total_odds = rival_odds.add_(best.neg().exp2_())
    log_total = total_odds.log().add_(best, alpha=1 / _LOG2_E)
    return log_total.sum(dim=1).neg_(), total_odds


def _sum_over_rivals(odds: Tensor) -> Tensor:
    if odds.shape[2] == 2:  # Two are twice as quick to add as to reduce.
        return odds[:, :, 0] + odds[:, :, 1]
    return odds.sum(dim=2)
