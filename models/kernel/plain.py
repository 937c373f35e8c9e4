"""The simulated panel log-likelihood as it is written on paper, for any link.

It is the definition that the other kernels are tested against. Autograd keeps its [P,T,J,R] tensors, so it is slow.
"""

import math

from torch import Tensor

from ..links.base import Link
from ..links.nested import Nested


def plain_log_likelihood(
    link: Link,
    base: Tensor,  # [P,T,J]
    loadings: Tensor,  # [P,T,J,F]
    factors: Tensor,  # [B,F,R]
    log_weights: Tensor | None,  # [B,R], or None for equal weights
    available: Tensor,  # [P,T,J]
) -> Tensor:
    """Return each person's log-likelihood, [P]. In each task, the first alternative is the chosen one."""
    utilities = base[..., None] + loadings @ factors[:, None].to(loadings.dtype)  # [P,T,J,R]
    utilities = utilities.masked_fill(~available[..., None], -math.inf)
    by_task = _log_probability_of_first(link, utilities.flatten(0, 1))
    by_draw = by_task.unflatten(0, base.shape[:2]).sum(dim=1)  # [P,R]
    if log_weights is None:
        return by_draw.logsumexp(dim=1) - math.log(factors.shape[-1])
    return (by_draw + log_weights).logsumexp(dim=1)


def _log_probability_of_first(link: Link, utilities: Tensor) -> Tensor:
    if isinstance(link, Nested):
        return link.log_probability_of_first(utilities)
    return link.adjusted(utilities).log_softmax(dim=1)[:, 0]
