"""The simulated panel log-likelihood under nests, on a CPU. It is the logit's, with two more derivatives."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..links.nested import Nested
from .interface import Nesting
from .likelihood import LogLikelihood, for_each_person


def nested_log_likelihood(
    link: Nested,  # Its N tasks are the P x T.
    base: Tensor,  # [P,T,J]
    loadings: Tensor,  # [P,T,J,F]
    factors: Tensor,  # [B,F,R]
    log_weights: Tensor | None,  # [B,R], normalised; None for equal weights
    available: Tensor,  # [P,T,J]
    precision: torch.dtype,
) -> Tensor:
    """Return each person's log-likelihood, [P], in float64. The draws are worked through in `precision`."""
    people, tasks, _ = base.shape

    def by_person(values: Tensor) -> Tensor:
        """Turn [N,...] into [P,T,...], and one row for all into [P,1,...]."""
        if len(values) == 1:
            return values.expand(people, *values.shape)
        return values.unflatten(0, (people, tasks))

    draws = for_each_person(people, factors, log_weights)
    parameters = by_person(link.log_allocations), by_person(link.lambdas)
    tree = link.parents, by_person(link.nests)
    return _NestedLogLikelihood.apply(base, loadings, *draws, *parameters, *tree, available, precision)


class _NestedLogLikelihood(torch.autograd.Function):
    """Its first four inputs are those of `LogLikelihood`, which does the work for them."""

    @staticmethod
    def forward(
        ctx: Any,
        base: Tensor,
        loadings: Tensor,
        factors: Tensor,
        log_weights: Tensor | None,
        log_allocations: Tensor,
        lambdas: Tensor,
        parents: Tensor,
        nests: Tensor,
        available: Tensor,
        precision: torch.dtype,
    ) -> Tensor:
        from . import compiled_nested  # Numba is slow to load, and a fit with no random tastes never gets here.

        needs_allocations, needs_lambdas = ctx.needs_input_grad[4:6]
        ctx.by_allocations = torch.zeros(log_allocations.shape, dtype=torch.float64) if needs_allocations else None
        ctx.by_lambdas = torch.zeros(lambdas.shape, dtype=torch.float64) if needs_lambdas else None
        nesting = Nesting(parents, nests, log_allocations, lambdas, ctx.by_allocations, ctx.by_lambdas)
        kernel = partial(compiled_nested.evaluate, nesting)
        return LogLikelihood.forward(ctx, base, loadings, factors, log_weights, available, kernel, precision)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (by_person,) = upstream  # [P]
        by_utilities_and_draws = LogLikelihood.backward(ctx, by_person)[:4]
        by_allocations = by_lambdas = None
        if ctx.by_allocations is not None:
            by_allocations = ctx.by_allocations * by_person[:, None, None, None]
        if ctx.by_lambdas is not None:
            by_lambdas = ctx.by_lambdas * by_person[:, None, None]
        return *by_utilities_and_draws, by_allocations, by_lambdas, None, None, None, None
