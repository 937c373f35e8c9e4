"""The logit's simulated panel log-likelihood, with its closed-form gradient.

    V[P,T,J,R] = base[P,T,J] + loadings[P,T,J,F] @ factors[P,F,R]
    log L[P]   = logsumexp_R(log_weights[P,R] + sum_T log softmax_J(V)[chosen])

The chosen alternative is always the first, so only its rivals' gaps from it are computed.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .interface import Kernel, Results

_UNAVAILABLE = -1e30  # A rival whose base is this far behind has odds of 0.


def panel_log_likelihood(
    kernel: Kernel,
    base: Tensor,  # [P,T,J]
    loadings: Tensor,  # [P,T,J,F]
    factors: Tensor,  # [B,F,R]
    log_weights: Tensor | None,  # [B,R], normalised; None for equal weights
    available: Tensor,  # [P,T,J]
    precision: torch.dtype,
) -> Tensor:
    """Return each person's log-likelihood, [P], in float64. The large blocks are held in `precision`."""
    draws = for_each_person(len(base), factors, log_weights)
    return LogLikelihood.apply(base, loadings, *draws, available, kernel, precision)


def for_each_person(people: int, factors: Tensor, log_weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Give everybody a row. Autograd then adds up the derivatives of those who share one."""
    return factors.expand(people, -1, -1), None if log_weights is None else log_weights.expand(people, -1)


def _gaps(base: Tensor, loadings: Tensor, available: Tensor, precision: torch.dtype) -> Tensor:
    """Return each rival's loadings and base, less the chosen alternative's, [P,T,J-1,F+1]."""
    people, tasks, alternatives, factor_count = loadings.shape
    is_unavailable = ~available[:, :, 1:]
    gaps = base.new_empty((people, tasks, alternatives - 1, factor_count + 1), dtype=precision)
    gaps[..., :-1] = (loadings[:, :, 1:] - loadings[:, :, :1]).masked_fill_(is_unavailable[..., None], 0)
    gaps[..., -1] = (base[:, :, 1:] - base[:, :, :1]).masked_fill_(is_unavailable, _UNAVAILABLE)
    return gaps


def _by_alternative(by_gaps: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn derivatives by the rivals' gaps into those by every alternative's own values. The chosen one is in all."""
    return torch.cat([-by_gaps.sum(dim=2, keepdim=True), by_gaps], dim=2).to(dtype)


class LogLikelihood(torch.autograd.Function):
    """Find the value and the gradient together, so that no [P,T,J,R] tensor is ever kept."""

    @staticmethod
    def forward(
        ctx: Any,
        base: Tensor,
        loadings: Tensor,
        factors: Tensor,
        log_weights: Tensor | None,
        available: Tensor,
        kernel: Kernel,
        precision: torch.dtype,
    ) -> Tensor:
        people, _, draws = factors.shape
        needs_base, needs_loadings, needs_factors, needs_weights, *_ = ctx.needs_input_grad
        gaps = _gaps(base, loadings, available, precision)
        results = Results(
            log_likelihood=gaps.new_empty(people, dtype=torch.float64),
            by_gaps=gaps.new_empty(gaps.shape) if needs_base or needs_loadings else None,
            by_factors=gaps.new_empty(factors.shape) if needs_factors else None,
            by_weights=gaps.new_empty(people, draws) if needs_weights else None,
        )
        kernel(gaps, factors, log_weights, results)
        ctx.save_for_backward(results.by_gaps, results.by_factors, results.by_weights)
        ctx.dtype = base.dtype
        if log_weights is None:
            return results.log_likelihood - math.log(draws)  # Each draw weighs 1/R.
        return results.log_likelihood

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        by_gaps, by_factors, by_weights = ctx.saved_tensors
        (by_person,) = upstream  # [P]
        negated = -by_person[:, None, None]  # A kernel gives minus the derivatives by the gaps and the factors.
        by_base = by_loadings = None
        if by_gaps is not None:
            by_columns = _by_alternative(by_gaps * negated[..., None].to(by_gaps.dtype), ctx.dtype)
            by_base = by_columns[..., -1]
            by_loadings = by_columns[..., :-1]
        if by_factors is not None:
            by_factors = by_factors * negated.to(by_factors.dtype)
        if by_weights is not None:
            by_weights = by_weights * by_person[:, None].to(by_weights.dtype)
        return by_base, by_loadings, by_factors, by_weights, None, None, None
