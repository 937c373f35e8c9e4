"""The part of the tree of nests that matters in one task, and its nodes' values in each draw, for compiled code.

It has no leaf that cannot be chosen, and no empty nest. Nor has it a nest with one member, whose value is the member's
whatever its lambda. The nests that are left are its forks, and there are fewer of them than of leaves. For a member c
of a fork m:

    odds_c   = exp((value_c - the highest value in m) / lambda_m)
    P(c | m) = odds_c / the total odds in m
    value_m  = the highest value in m + lambda_m log(the total odds in m)

Each fork has a shift of its own, since a small lambda makes ordinary utilities extreme.
"""

import math
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..links.nested import ABSENT
from .compiling import inlined, step
from .threads import as_input
from .vector_math import exp, larger, log

# With a Python integer, Numba would compile a second time each step that is given it.
NONE = cast(int, np.int64(-1))


class Tree(NamedTuple):
    """Its X nodes are the J x L leaves, alternative by alternative, and then the forks from the bottom up.

    The members of a nest make a chain, from its first member to each one's next, which ends in NONE.
    """

    nest_of: np.ndarray  # [X], the nest that a leaf is in or that a fork is; NONE for a node that the task lacks
    first_member: np.ndarray  # [C]
    next_member: np.ndarray  # [X]
    fork_above: np.ndarray  # [X], and NONE for the top node
    value: np.ndarray  # [X,R], which the fork above turns into log-odds
    odds: np.ndarray  # [X,R]
    total: np.ndarray  # [X,R], of the odds of a fork's members
    log_total: np.ndarray  # [X,R]


def as_arrays(parents: Tensor, nests: Tensor, log_allocations: Tensor, lambdas: Tensor) -> list[np.ndarray]:
    """Return what compiled code needs of a link. That code checks no index, so this does."""
    numbers = as_input(nests, torch.int64)
    if numbers.size and not 0 <= numbers.min() <= numbers.max() < len(parents):
        raise IndexError("A leaf is in a nest that the tree lacks.")
    return [parents.numpy(), numbers, as_input(log_allocations, torch.float64), as_input(lambdas, torch.float64)]


@inlined
def make_tree(nodes: int, nests: int, draws: int, dtype: np.dtype) -> Tree:
    return Tree(
        nest_of=np.empty(nodes, np.int64),
        first_member=np.empty(nests, np.int64),
        next_member=np.empty(nodes, np.int64),
        fork_above=np.empty(nodes, np.int64),
        value=np.empty((nodes, draws), dtype),
        odds=np.empty((nodes, draws), dtype),
        total=np.empty((nodes, draws), dtype),
        log_total=np.empty((nodes, draws), dtype),
    )


@step
def is_defined(log_allocations: np.ndarray, lambdas: np.ndarray) -> bool:
    """Look at all a task's parameters, since its tree may leave out the one that is NaN."""
    all_are_numbers = True
    for nest in range(len(lambdas)):
        all_are_numbers &= 0 < lambdas[nest] < math.inf
    for j in range(log_allocations.shape[0]):
        for place in range(log_allocations.shape[1]):
            all_are_numbers &= log_allocations[j, place] < math.inf
    return all_are_numbers


@step
def fill_leaves(
    tree: Tree, j: int, is_available: bool, utility: np.ndarray, nests: np.ndarray, log_allocations: np.ndarray
) -> None:
    """Note which of an alternative's leaves are there, and give them their values. The last two are [J,L]."""
    number = utility.dtype.type
    per_alternative = nests.shape[1]
    for place in range(per_alternative):
        leaf = j * per_alternative + place
        tree.nest_of[leaf] = NONE
        if is_available and log_allocations[j, place] > ABSENT:
            tree.nest_of[leaf] = nests[j, place]
            log_allocation = number(log_allocations[j, place])
            for r in range(len(utility)):
                tree.value[leaf, r] = _at_least(utility[r], number(ABSENT)) + log_allocation


@step
def grow(tree: Tree, leaves: int, parents: np.ndarray, lambdas: np.ndarray) -> int:
    """Build the forks over the leaves, with their values. Return the top node, or NONE if there is no leaf."""
    for nest in range(len(parents)):
        tree.first_member[nest] = NONE
    for leaf in range(leaves):
        if tree.nest_of[leaf] != NONE:
            _join(tree, leaf, tree.nest_of[leaf])

    top = NONE
    fork = leaves
    for nest in range(len(parents) - 1, -1, -1):
        first = tree.first_member[nest]
        if first == NONE:
            continue
        if tree.next_member[first] == NONE:
            top = first
        else:
            top = fork
            fork += 1
            tree.nest_of[top] = nest
            fill_fork(tree, top, first, lambdas[nest])
        tree.fork_above[top] = NONE
        if parents[nest] != nest:
            _join(tree, top, parents[nest])
    return top


@inlined
def _join(tree: Tree, node: int, nest: int) -> None:
    tree.next_member[node] = tree.first_member[nest]
    tree.first_member[nest] = node


@step
def fill_fork(tree: Tree, fork: int, first: int, lambda_: float) -> None:
    """Find the odds of the members in the chain that starts at `first`, and from them the fork's value."""
    draws = tree.value.shape[1]
    number = tree.value.dtype.type
    best = tree.odds[fork]  # The fork has no odds of its own as yet.
    total = tree.total[fork]

    for r in range(draws):
        best[r] = tree.value[first, r]
        total[r] = 0
    member = tree.next_member[first]
    while member != NONE:
        for r in range(draws):
            best[r] = larger(best[r], tree.value[member, r])
        member = tree.next_member[member]

    inverse_lambda = number(1 / lambda_)
    member = first
    while member != NONE:
        for r in range(draws):
            tree.value[member, r] = _at_least((tree.value[member, r] - best[r]) * inverse_lambda, number(ABSENT))
        for r in range(draws):
            odds = exp(tree.value[member, r])
            tree.odds[member, r] = odds
            total[r] += odds
        tree.fork_above[member] = fork
        member = tree.next_member[member]

    for r in range(draws):
        log_total = log(total[r])
        tree.log_total[fork, r] = log_total
        tree.value[fork, r] = best[r] + number(lambda_) * log_total


@inlined
def log_sum(tree: Tree, start: int, stop: int, spare: int) -> int:
    """Return a node whose value is the logsumexp of those from `start` to `stop`, or NONE if the task lacks them all.

    If there are several, they leave the tree and become the members of the `spare` node.
    """
    first = NONE
    for node in range(start, stop):
        if tree.nest_of[node] != NONE:
            tree.next_member[node] = first
            first = node
    if first == NONE or tree.next_member[first] == NONE:
        return first
    fill_fork(tree, spare, first, 1.0)
    return spare


@inlined
def _at_least(value: float, floor: float) -> float:
    """A value that is NaN stays so."""
    return floor if value < floor else value
