"""Nested and cross-nested logit, to any depth (McFadden, 1978; Daly and Bierlaire, 2006).

A nest's children are nests and leaves. A leaf joins an alternative to a nest, with an allocation alpha.

    value of a leaf    = V_j + log alpha
    value of a nest    = lambda log sum exp(value of a child / lambda)        the root has lambda 1
    P(child | nest)    = softmax(value of a child / lambda)
    P_j                = sum over j's leaves of the product of these probabilities, from the root down

Sums go over each nest's own members, so their cost does not grow with the number of nests.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .base import Substitutes
from .logit import gumbel

ABSENT = -1e20  # The value of what cannot be chosen. With -inf, an empty nest would give NaN.
_TINY = 1e-30


class _Descent(NamedTuple):
    """A leaf's log-probability is its log-odds plus its nest's offset."""

    log_odds: Tensor  # [N,J,L,R], each leaf's value over its nest's lambda
    offsets: Tensor  # [N,C,R]
    log_nests: Tensor  # [N,C,R]
    logsum: Tensor  # [N,1,R]


class Nested(NamedTuple):
    nests: Tensor  # [N,J,L], each leaf's nest; the root is 0
    log_allocations: Tensor  # [N,J,L], and ABSENT for a leaf that is not there
    lambdas: Tensor  # [N,C], or one row for all
    parents: Tensor  # [C]; a parent comes before its children, and the root is its own
    ancestry: Tensor  # [C,C], with a 1 where the column is the row or holds it
    depth: int  # The most nests between the root and a leaf.
    is_crossed: bool  # Whether L can be more than 1.

    def adjusted(self, utilities: Tensor) -> Tensor:
        descent = self._descend(utilities)
        log_probabilities = self._over_leaves(descent.log_odds + self._of_leaves(descent.offsets))
        return torch.where(utilities == -math.inf, -math.inf, log_probabilities + descent.logsum)

    def log_probability_of_first(self, utilities: Tensor) -> Tensor:
        """Return log_softmax(adjusted)[:, 0], which is [N,R], at about half the cost."""
        descent = self._descend(utilities)
        first = self._replace(nests=self.nests[:, :1])
        return self._over_leaves(descent.log_odds[:, :1] + first._of_leaves(descent.offsets))[:, 0]

    def _over_leaves(self, log_values: Tensor) -> Tensor:
        """Add up each alternative's leaves, from [N,J,L,R] to [N,J,R]."""
        return _logsumexp(log_values, dim=2) if self.is_crossed else log_values[:, :, 0]

    def _descend(self, utilities: Tensor) -> _Descent:
        """Find each nest's value from the leaves up, and then the probabilities from the root down."""
        lambdas = self.lambdas.to(utilities.dtype)
        leaf_values = utilities.clamp(min=ABSENT).unsqueeze(2) + self.log_allocations.to(utilities.dtype).unsqueeze(3)
        leaves = leaf_values * self._of_leaves(1 / lambdas.unsqueeze(2))  # [N,J,L,R]
        by_leaves = self._logsumexp_by_nest(leaves.flatten(1, 2), self.nests.flatten(1, 2))  # [N,C,R]

        # Each round settles the nests of one more level. A nest's own leaves count as one of its children.
        over_parent = (lambdas / lambdas[:, self.parents]).unsqueeze(2)
        itself = torch.arange(len(self.parents), device=self.parents.device)
        log_sums = by_leaves
        for _ in range(self.depth):
            children = torch.cat([by_leaves, (log_sums * over_parent)[:, 1:]], dim=1)
            parent_of_child = torch.cat([itself, self.parents[1:]])
            log_sums = self._logsumexp_by_nest(children, parent_of_child.unsqueeze(0))

        log_given_parent = log_sums * over_parent - log_sums[:, self.parents]
        log_nests = self.ancestry.to(utilities.dtype) @ log_given_parent
        return _Descent(leaves, log_nests - log_sums, log_nests, logsum=log_sums[:, :1])

    def _logsumexp_by_nest(self, values: Tensor, nests: Tensor) -> Tensor:
        """Reduce values [N,X,R] to [N,C,R], by the nest [N,X] of each. Each nest is shifted by its own maximum."""
        index = nests.unsqueeze(2).expand_as(values)
        zeros = torch.zeros_like(values[:, :1]) + values.new_zeros(len(self.parents), 1)
        highest = (zeros + ABSENT).scatter_reduce(1, index, values.detach(), "amax")
        totals = zeros.scatter_add(1, index, (values - highest.gather(1, index)).exp())
        return highest + totals.clamp(min=_TINY).log()

    def _of_leaves(self, by_nest: Tensor) -> Tensor:
        """Give each leaf its nest's values, from [N,C,X] or [1,C,X] to [N,J,L,X]."""
        # Adding zeros broadcasts without reading a size, which the exported graph would hold fixed.
        in_every_task = by_nest + torch.zeros_like(self.nests[:, :1][:, :, :1])
        index = self.nests.unsqueeze(3) + torch.zeros_like(by_nest[:, :1]).to(torch.int64).unsqueeze(1)
        return in_every_task.gather(1, index.flatten(1, 2)).reshape_as(index)

    def substitutes(self, utilities: Tensor, probabilities: Tensor) -> Substitutes:
        """Each nest is a channel: P(i through the nest) sqrt(|1/lambda - 1/parent's lambda| / P(nest))."""
        descent = self._descend(utilities)
        of_leaves = (descent.log_odds + self._of_leaves(descent.offsets)).exp()  # [N,J,L,R]
        through_nests = self.ancestry[self.nests].transpose(2, 3) @ of_leaves  # [N,J,C,R]

        inverses = 1 / self.lambdas
        closeness = torch.cat([inverses[:, :1], (inverses - inverses[:, self.parents])[:, 1:]], dim=1)  # [1,C]
        weights = closeness.abs().unsqueeze(2) / descent.log_nests.exp().clamp(min=torch.finfo(torch.float64).tiny)
        signs = 1 - 2 * (closeness < 0).to(closeness.dtype)
        return Substitutes(through_nests * weights.sqrt().unsqueeze(1), signs)

    def errors(self, uniforms: Tensor, nest_uniforms: Tensor) -> Tensor:
        """A leaf's error is lambda x Gumbel, plus a term that all the leaves of a nest share (Cardell, 1997)."""
        shared = self.ancestry @ self._shared_errors(nest_uniforms).unsqueeze(2)  # [N,C,1]
        own = self._of_leaves(self.lambdas.unsqueeze(2)).squeeze(3) * gumbel(uniforms)
        return (self.log_allocations + own + self._of_leaves(shared).squeeze(3)).amax(dim=2)

    def _shared_errors(self, uniforms: Tensor) -> Tensor:
        """Return lambda log S [N,C], where S is positive stable with index lambda / parent's lambda (Kanter, 1975)."""
        of_parents = self.lambdas[:, self.parents]
        index = self.lambdas / of_parents
        angle = math.pi * uniforms[:, :, 0]
        exponential = -uniforms[:, :, 1].log()
        rest = (((1 - index) * angle).sin() / exponential).clamp(min=_TINY)  # It is 0 where the index is 1.
        return of_parents * (index * (index * angle).sin().log() + (1 - index) * rest.log() - angle.sin().log())


def _logsumexp(values: Tensor, dim: int) -> Tensor:
    highest = values.detach().amax(dim=dim, keepdim=True)
    return (values - highest).exp().sum(dim=dim).log() + highest.squeeze(dim)
