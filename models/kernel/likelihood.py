"""The simulated panel log-likelihood, with its closed-form gradient.

    V[P,T,J,R] = base[P,T,J] + loadings[P,T,J,F] @ draws[P,F,R]
    log L[P]   = logsumexp_R(log_weights[P,R] + sum_T log softmax_J(V)[chosen])

The chosen alternative is always the first, so only its rivals' gaps from it are computed.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .blocked import Results
from .gpu import kernel_for

_UNAVAILABLE = -1e30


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
    absent[-1:].fill_(_UNAVAILABLE)  # Assigning the number would copy it from the host, and wait for the device.
    gaps = torch.where(available[:, :, 1:, None], slopes[:, :, 1:] - slopes[:, :, :1], absent)
    people = len(base)
    draws = draws.expand(people, -1, -1)
    if log_weights is not None:
        log_weights = log_weights.expand(people, -1)
    return _Kernel.apply(gaps.to(precision), draws, log_weights)


class _Kernel(torch.autograd.Function):
    """Finds value and gradient together, so that no [P,T,J,R] tensor is ever kept."""

    @staticmethod
    def forward(ctx: Any, gaps: Tensor, draws: Tensor, log_weights: Tensor | None) -> Tensor:
        people, count = len(gaps), draws.shape[-1]
        shapes = zip((gaps.shape, draws.shape, (people, count)), ctx.needs_input_grad, strict=True)
        slopes = [gaps.new_empty(shape) if needed else None for shape, needed in shapes]
        results = Results(gaps.new_empty(people, dtype=torch.float64), *slopes)
        kernel_for(gaps.device)(gaps, draws, log_weights, results)
        ctx.save_for_backward(*slopes)
        return results.log_likelihood if log_weights is not None else results.log_likelihood - math.log(count)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        by_gaps, by_draws, by_weights = ctx.saved_tensors
        loss = -upstream[0][:, None, None]  # rivals' utility lowers the likelihood
        return (
            None if by_gaps is None else by_gaps * loss[..., None],
            None if by_draws is None else by_draws * loss.to(by_draws.dtype),
            None if by_weights is None else by_weights * -loss[:, 0].to(by_weights.dtype),
        )
