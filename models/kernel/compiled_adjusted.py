"""`Nested.adjusted` for many draws on a CPU, compiled by Numba. It has no derivatives.

W of the top node        = its value, which is the logsum
W of a fork's member     = W of the fork + log P(member | fork)
W of an alternative      = logsumexp of its leaves' W
"""

import math

import numpy as np
from torch import Tensor

from ..links.nested import ABSENT, Nested
from .compiling import cached, step
from .task_tree import NONE, Tree, as_arrays, fill_leaves, grow, is_defined, log_sum, make_tree
from .threads import on_threads


def adjust(link: Nested, utilities: Tensor, available: Tensor) -> Tensor:
    """Return W [N,J,R], which may overwrite the utilities. Those that are not `available` [N,J] stay as they are."""
    utilities = utilities.contiguous()
    link_arrays = as_arrays(link.parents, link.nests, link.log_allocations, link.lambdas)
    arrays = utilities.numpy(), available.contiguous().numpy(), *link_arrays
    on_threads(_tasks, len(utilities), utilities.numel(), arrays)
    return utilities


@cached
def _tasks(
    start: int,
    stop: int,
    utilities: np.ndarray,
    available: np.ndarray,
    parents: np.ndarray,
    nests: np.ndarray,
    log_allocations: np.ndarray,
    lambdas: np.ndarray,
) -> None:
    """Adjust some tasks' utilities. Each of the link's arrays may have one row for all."""
    _, alternatives, draws = utilities.shape
    per_alternative = nests.shape[2]
    leaves = alternatives * per_alternative
    spare = 2 * leaves
    tree = make_tree(spare + 1, len(parents), draws, utilities.dtype)
    for n in range(start, stop):
        own_allocations = log_allocations[n % len(log_allocations)]
        own_lambdas = lambdas[n % len(lambdas)]
        for j in range(alternatives):
            fill_leaves(tree, j, available[n, j], utilities[n, j], nests[n % len(nests)], own_allocations)
        _descend(tree, leaves, grow(tree, leaves, parents, own_lambdas))

        spoiler = utilities.dtype.type(0 if is_defined(own_allocations, own_lambdas) else math.nan)
        for j in range(alternatives):
            if not available[n, j]:
                continue
            node = log_sum(tree, j * per_alternative, (j + 1) * per_alternative, spare)
            for r in range(draws):
                utilities[n, j, r] = spoiler + (utilities.dtype.type(ABSENT) if node == NONE else tree.value[node, r])


@step
def _descend(tree: Tree, leaves: int, top: int) -> None:
    """Turn every node's log-odds into its W."""
    for fork in range(top, leaves - 1, -1):
        member = tree.first_member[tree.nest_of[fork]]
        while member != NONE:
            for r in range(tree.value.shape[1]):
                tree.value[member, r] += tree.value[fork, r] - tree.log_total[fork, r]
            member = tree.next_member[member]
