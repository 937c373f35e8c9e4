"""The simulated panel log-likelihood, with its closed-form gradient, in cache-sized blocks.

    V[P,T,J,R] = base[P,T,J] + loadings[P,T,J,F] @ draws[P,F,R]
    log L[P]   = logsumexp_R(log_weights[P,R] + sum_T log softmax_J(V)[chosen])

The chosen alternative is always the first, so only its rivals' differences from it are computed.
"""

import math
from typing import Any

import torch
from torch import Tensor

_BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
_UNAVAILABLE = -1e30
_LOG2_E = math.log2(math.e)  # exp2 is several times faster than exp, above all where it underflows


def panel_log_likelihood(
    base: Tensor,  # [P,T,J]
    loadings: Tensor,  # [P,T,J,F]
    draws: Tensor,  # [B,F,R]
    log_weights: Tensor | None,  # [B,R], normalised; None for equal weights
    available: Tensor,  # [P,T,J]
    precision: torch.dtype,
) -> Tensor:
    """Each person's log-likelihood, [P], in float64. The large blocks are held in `precision`."""
    slopes = torch.cat([loadings, base[..., None]], dim=-1)  # the base is one more factor, always drawn as 1
    absent = slopes.new_zeros(slopes.shape[-1])
    absent[-1] = _UNAVAILABLE
    gaps = torch.where(available[:, :, 1:, None], slopes[:, :, 1:] - slopes[:, :, :1], absent)
    people = len(base)
    draws = draws.expand(people, -1, -1)
    if log_weights is not None:
        log_weights = log_weights.expand(people, -1)
    return _Kernel.apply(gaps.to(precision), draws, log_weights)


class _Kernel(torch.autograd.Function):
    """Finds value and gradient in one pass, so that no [P,T,J,R] tensor outlives its block."""

    @staticmethod
    def forward(ctx: Any, gaps: Tensor, draws: Tensor, log_weights: Tensor | None) -> Tensor:
        people, tasks, rivals, factors = gaps.shape
        count = draws.shape[-1]
        needs_gaps, needs_draws, needs_weights = ctx.needs_input_grad
        size = min(people, max(1, _BLOCK_ELEMENTS[gaps.device.type] // (tasks * rivals * count)))
        gaps = gaps.flatten(1, 2)
        binary_gaps = gaps * _LOG2_E
        draws_and_one = gaps.new_ones(size, factors, count)
        scratch = gaps.new_empty(size, tasks * rivals, count)
        log_likelihood = gaps.new_empty(people, dtype=torch.float64)
        by_gaps = torch.empty_like(gaps) if needs_gaps else None
        by_draws = gaps.new_empty(people, factors - 1, count) if needs_draws else None
        by_weights = gaps.new_empty(people, count) if needs_weights else None

        shift = False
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
            if not any(ctx.needs_input_grad):
                continue
            posterior = posterior.div_(mass)[:, None]
            by_task /= total[:, :, None]  # `odds` now holds each rival's probability
            if by_weights is not None:
                by_weights[block] = posterior[:, 0]
            if by_draws is not None:
                torch.bmm(gaps[block, :, :-1].mT, odds, out=by_draws[block]).mul_(posterior)
            if by_gaps is not None:
                torch.bmm(odds, drawn.mul_(posterior).mT, out=by_gaps[block])
                drawn[:, -1] = 1

        ctx.save_for_backward(by_gaps, by_draws, by_weights)
        ctx.tasks = tasks
        return log_likelihood if log_weights is not None else log_likelihood - math.log(count)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        by_gaps, by_draws, by_weights = ctx.saved_tensors
        loss = -upstream[0][:, None, None]  # rivals' utility lowers the likelihood
        return (
            None if by_gaps is None else (by_gaps * loss).unflatten(1, (ctx.tasks, -1)),
            None if by_draws is None else by_draws * loss.to(by_draws.dtype),
            None if by_weights is None else by_weights * -loss[:, 0].to(by_weights.dtype),
        )


def _to_odds(gaps: Tensor, shift: bool) -> tuple[Tensor, Tensor]:
    """Exponentiate base-2 gaps [P,T,J-1,R] in place. Returns the log-probability of each person's choices
    [P,R] and each task's total odds [P,T,R]. With `shift`, no utility is too extreme."""
    if not shift:
        rivals = gaps.exp2_().sum(dim=2)
        return rivals.log1p().sum(dim=1).neg_(), rivals.add_(1)
    best = gaps.amax(dim=2).clamp_(min=0)
    total = gaps.sub_(best[:, :, None]).exp2_().sum(dim=2).add_(best.neg().exp2_())
    return total.log().add_(best, alpha=1 / _LOG2_E).sum(dim=1).neg_(), total
