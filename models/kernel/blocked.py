"""The kernel in plain torch, on blocks of people that fit the processor's cache."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
_LOG2_E = math.log2(math.e)  # exp2 is several times faster than exp, above all where it underflows


class Results(NamedTuple):
    """What a kernel fills in. A derivative is None where nothing needs it."""

    log_likelihood: Tensor  # [P], of the sum over the draws
    by_gaps: Tensor | None  # [P,T,J-1,F+1], minus the derivative
    by_draws: Tensor | None  # [P,F,R], likewise
    by_weights: Tensor | None  # [P,R], the posterior weight of each draw


def evaluate(gaps: Tensor, draws: Tensor, log_weights: Tensor | None, results: Results) -> None:
    (people, tasks, rivals, factors), count = gaps.shape, draws.shape[-1]
    log_likelihood, by_gaps, by_draws, by_weights = results
    size = min(people, max(1, _BLOCK_ELEMENTS[gaps.device.type] // (tasks * rivals * count)))
    gaps = gaps.flatten(1, 2)
    binary_gaps = gaps * _LOG2_E
    draws_and_one = gaps.new_ones(size, factors, count)
    scratch = gaps.new_empty(size, tasks * rivals, count)

    shift = gaps.device.type != "cpu"  # To look for an overflow, the host would have to wait for a GPU.
    for start in range(0, people, size):
        block, filled = slice(start, start + size), min(size, people - start)
        drawn, odds = draws_and_one[:filled], scratch[:filled]
        drawn[:, :-1] = draws[block]
        by_task = odds.view(filled, tasks, rivals, count)
        while True:
            torch.bmm(binary_gaps[block], drawn, out=odds)
            joint, total = _to_odds(by_task, shift)
            if shift or joint.sum().isfinite():
                break
            shift = True  # some odds overflowed: redo this block, and do the rest, the careful way
        if log_weights is not None:
            joint += log_weights[block]
        peak = joint.amax(dim=1, keepdim=True)
        posterior = joint.sub_(peak).mul_(_LOG2_E).exp2_()
        mass = posterior.sum(dim=1, keepdim=True)
        log_likelihood[block] = (peak.double() + mass.log())[:, 0]
        if all(wanted is None for wanted in results[1:]):
            continue
        posterior = posterior.div_(mass)[:, None]
        by_task /= total[:, :, None]  # `odds` now holds each rival's probability
        if by_weights is not None:
            by_weights[block] = posterior[:, 0]
        if by_draws is not None:
            torch.bmm(gaps[block, :, :-1].mT, odds, out=by_draws[block]).mul_(posterior)
        if by_gaps is not None:
            by_gaps[block].flatten(1, 2).copy_(torch.bmm(drawn.mul_(posterior), odds.mT).mT)
            drawn[:, -1] = 1


def _to_odds(gaps: Tensor, shift: bool) -> tuple[Tensor, Tensor]:
    """Exponentiate base-2 gaps [P,T,J-1,R] in place. Returns the log-probability of each person's choices
    [P,R] and each task's total odds [P,T,R]. With `shift`, no utility is too extreme."""
    if not shift:
        rivals = _over_rivals(gaps.exp2_())
        return rivals.log1p().sum(dim=1).neg_(), rivals.add_(1)
    best = gaps.amax(dim=2).clamp_(min=0)
    total = _over_rivals(gaps.sub_(best[:, :, None]).exp2_()).add_(best.neg().exp2_())
    return total.log().add_(best, alpha=1 / _LOG2_E).sum(dim=1).neg_(), total


def _over_rivals(odds: Tensor) -> Tensor:
    """Their sum. Two are twice as quick to add as to reduce."""
    return odds[:, :, 0] + odds[:, :, 1] if odds.shape[2] == 2 else odds.sum(dim=2)
