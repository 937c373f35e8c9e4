"""What a kernel is given, and what it fills in.

    kernel(gaps[P,T,J-1,F+1], factors[P,F,R], log_weights[P,R] or None, results)

A gap is a rival's loadings and then its base, each less the chosen alternative's. So the rival's utility exceeds the
chosen one's by gaps @ (factors, 1), and the exponential of that is the rival's odds.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Results(NamedTuple):
    """Each person's log-likelihood, and its derivative by each input. A derivative is None where nothing needs it."""

    log_likelihood: Tensor  # [P]. Without log-weights, it is that of the sum over the draws, not of their mean.
    by_gaps: Tensor | None  # [P,T,J-1,F+1], minus the derivative
    by_factors: Tensor | None  # [P,F,R], minus the derivative
    by_weights: Tensor | None  # [P,R], the derivative, which is the posterior weight of each draw


class Nesting(NamedTuple):
    """What a kernel for nests is given besides, and two more derivatives, to which it adds.

    There are C nests, and L leaves for each alternative. In place of T there is 1 where a person's tasks are alike.
    """

    parents: Tensor  # [C]; a parent comes before its children
    nests: Tensor  # [P,T,J,L], each leaf's nest
    log_allocations: Tensor  # [P,T,J,L]
    lambdas: Tensor  # [P,T,C]
    by_allocations: Tensor | None  # [P,T,J,L], the derivative by the log-allocations
    by_lambdas: Tensor | None  # [P,T,C]


Kernel = Callable[[Tensor, Tensor, Tensor | None, Results], None]
