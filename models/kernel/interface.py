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


Kernel = Callable[[Tensor, Tensor, Tensor | None, Results], None]
