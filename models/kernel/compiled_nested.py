"""The kernel for nests on a CPU, compiled by Numba. `task_tree.py` finds q_c = P(c | m) for a member c of a fork m.

The choice's probability P is the sum, over the chosen alternative's leaves, of the product of q along the path to each.
Let w_c be the share of P that passes through c, and g_c the derivative of log P by c's value. From the top down:

    g_c                  = w_c / lambda_m + q_c (g_m - w_m / lambda_m)        the top node has g = 0
    d log P / d lambda_m = -sum_c g_c log q_c

A leaf's g is the derivative by its log-allocation, and those of an alternative's leaves add up to that by its utility.
`person.py` goes on from there.
"""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..links.nested import ABSENT
from .compiling import cached, inlined, step
from .interface import Nesting, Results
from .person import (
    Person,
    fill_by_factors,
    fill_by_gaps,
    fill_by_weights,
    fill_log_odds,
    fill_posterior,
    highest,
    load,
    make_room,
)
from .task_tree import NONE, Tree, as_arrays, fill_leaves, grow, is_defined, log_sum, make_tree
from .threads import as_output, share_out


class _Slopes(NamedTuple):
    """The room that the derivatives take. What has no T serves each task in turn."""

    is_on_path: np.ndarray  # [X], to the chosen alternative
    share: np.ndarray  # [X,R], w, where the node is on a path
    by_value: np.ndarray  # [X,R], g
    by_parameter: np.ndarray  # [T,X,R], by a leaf's log-allocation or by a fork's lambda
    nest_of: np.ndarray  # [T,X], as in the tree, but NONE wherever `by_parameter` holds nothing


def evaluate(nesting: Nesting, gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    link = as_arrays(nesting.parents, nesting.nests, nesting.log_allocations, nesting.lambdas)
    *_, log_allocations, lambdas = link
    derivatives = as_output(nesting.by_allocations, log_allocations), as_output(nesting.by_lambdas, lambdas)
    share_out(_people, gaps, factors, log_weights, results, *link, *derivatives)


@cached
def _people(
    start: int,
    stop: int,
    gaps: np.ndarray,
    factors: np.ndarray,
    log_weights: np.ndarray,
    log_likelihood: np.ndarray,
    by_gaps: np.ndarray,
    by_factors: np.ndarray,
    by_weights: np.ndarray,
    parents: np.ndarray,
    nests: np.ndarray,
    log_allocations: np.ndarray,
    lambdas: np.ndarray,
    by_allocations: np.ndarray,
    by_lambdas: np.ndarray,
) -> None:
    """Fill in some people's results. Any input but the gaps may have one row for all. An unwanted result has none."""
    _, tasks, rivals, _ = gaps.shape
    draws = factors.shape[2]
    per_alternative = nests.shape[3]
    leaves = (rivals + 1) * per_alternative
    nodes = 2 * leaves + per_alternative  # The last L + 1 are the paths to the chosen alternative, and their sum.
    person = make_room(gaps, factors)
    tree = make_tree(nodes, len(parents), draws, gaps.dtype)
    slopes = _make_slopes(tasks, nodes, draws, gaps.dtype)
    log_joint = np.empty(draws, np.float64)
    wants_allocations = len(by_allocations) > 0
    wants_slopes = wants_allocations or len(by_lambdas) + len(by_gaps) + len(by_factors) > 0

    for p in range(start, stop):
        _load(person, log_joint, gaps[p], factors[p % len(factors)], log_weights[p % len(log_weights)])
        for t in range(tasks):
            own_allocations = log_allocations[p % len(log_allocations), t % log_allocations.shape[1]]
            own_lambdas = lambdas[p % len(lambdas), t % lambdas.shape[1]]
            if not is_defined(own_allocations, own_lambdas):
                log_joint[0] = math.nan  # One draw spoils all the person's results.
            _fill_all_leaves(person, tree, t, nests[p % len(nests), t % nests.shape[1]], own_allocations)
            top = grow(tree, leaves, parents, own_lambdas)
            choice = _add_log_probability(tree, top, per_alternative, log_joint)
            if wants_slopes:
                _fill_shares(tree, slopes, choice, per_alternative)
                _fill_by_values(tree, slopes, t, leaves, top, own_lambdas)
                _fill_by_leaves(tree, slopes, t, top, per_alternative, person.odds[t], wants_allocations)

        log_likelihood[p] = _fill_posterior(person, log_joint)
        if len(by_gaps):
            fill_by_gaps(person, by_gaps[p])
        if len(by_factors):
            fill_by_factors(person, by_factors[p])
        if len(by_weights):
            fill_by_weights(person, by_weights[p])
        _add_by_parameters(slopes, person.posterior, p, leaves, by_allocations, by_lambdas)


@inlined
def _make_slopes(tasks: int, nodes: int, draws: int, dtype: np.dtype) -> _Slopes:
    return _Slopes(
        is_on_path=np.empty(nodes, np.int64),
        share=np.empty((nodes, draws), dtype),
        by_value=np.empty((nodes, draws), dtype),
        by_parameter=np.empty((tasks, nodes, draws), dtype),
        nest_of=np.empty((tasks, nodes), np.int64),
    )


@step
def _load(
    person: Person, log_joint: np.ndarray, gaps: np.ndarray, factors: np.ndarray, log_weights: np.ndarray
) -> None:
    load(person, gaps, factors, log_weights)
    for r in range(len(log_joint)):
        log_joint[r] = 0
        person.scratch[r] = 0  # This is the chosen alternative's utility, since the others' are gaps from it.
    for t in range(len(gaps)):
        for r in range(len(log_joint)):
            person.inverse_total[t, r] = 1  # So the odds alone can hold the derivatives by the rivals' utilities.


@step
def _fill_all_leaves(person: Person, tree: Tree, t: int, nests: np.ndarray, log_allocations: np.ndarray) -> None:
    for j in range(len(nests)):
        rival = j - 1
        is_available = j == 0 or not person.base[t, rival] <= ABSENT  # A base that is NaN must not be left out.
        if j > 0 and is_available:
            fill_log_odds(person, t, rival)
        utility = person.odds[t, rival] if j > 0 else person.scratch
        fill_leaves(tree, j, is_available, utility, nests, log_allocations)


@step
def _add_log_probability(tree: Tree, top: int, per_alternative: int, log_joint: np.ndarray) -> int:
    """Add the choice's log-probability to the joint one, and return the node that holds it."""
    nodes, draws = tree.value.shape
    all_paths = nodes - 1
    first_path = all_paths - per_alternative
    for leaf in range(per_alternative):
        path = first_path + leaf
        tree.nest_of[path] = tree.nest_of[leaf]
        if tree.nest_of[leaf] == NONE:
            continue
        for r in range(draws):
            tree.value[path, r] = 0
        node = leaf
        while node != top:
            fork = tree.fork_above[node]
            for r in range(draws):
                tree.value[path, r] += tree.value[node, r] - tree.log_total[fork, r]
            node = fork

    choice = log_sum(tree, first_path, all_paths, all_paths)
    if choice != NONE:
        for r in range(draws):
            log_joint[r] += tree.value[choice, r]
    elif top != NONE:  # The chosen alternative has no allocation but 0, and a rival has.
        for r in range(draws):
            log_joint[r] += ABSENT
    return choice


@step
def _fill_shares(tree: Tree, slopes: _Slopes, choice: int, per_alternative: int) -> None:
    """Find the share of the choice's probability that passes through each node."""
    nodes, draws = tree.value.shape
    number = tree.value.dtype.type
    for node in range(nodes):
        slopes.is_on_path[node] = False
    for leaf in range(per_alternative):
        path = nodes - 1 - per_alternative + leaf
        node = NONE if tree.nest_of[leaf] == NONE else leaf
        while node != NONE:
            is_shared = slopes.is_on_path[node]
            if path == choice:
                for r in range(draws):
                    slopes.share[node, r] = 1
            else:
                for r in range(draws):
                    so_far = slopes.share[node, r] if is_shared else number(0)
                    slopes.share[node, r] = so_far + tree.odds[path, r] / tree.total[choice, r]
            slopes.is_on_path[node] = True
            node = tree.fork_above[node]


@step
def _fill_by_values(tree: Tree, slopes: _Slopes, t: int, leaves: int, top: int, lambdas: np.ndarray) -> None:
    """Find the derivatives by every node's value and by every fork's lambda."""
    nodes, draws = tree.value.shape
    number = tree.value.dtype.type
    per_odds = slopes.by_value[nodes - 1]  # That row is no node's.
    for node in range(nodes):
        slopes.nest_of[t, node] = NONE
    for fork in range(top, leaves - 1, -1):
        nest = tree.nest_of[fork]
        slopes.nest_of[t, fork] = nest
        by_lambda = slopes.by_parameter[t, fork]
        inverse_lambda = number(1 / lambdas[nest])
        is_on_path = slopes.is_on_path[fork]
        for r in range(draws):
            from_above = number(0) if fork == top else slopes.by_value[fork, r]
            direct = slopes.share[fork, r] * inverse_lambda if is_on_path else number(0)
            per_odds[r] = (from_above - direct) / tree.total[fork, r]
            by_lambda[r] = 0

        member = tree.first_member[nest]
        while member != NONE:
            is_on_path = slopes.is_on_path[member]
            for r in range(draws):
                direct = slopes.share[member, r] * inverse_lambda if is_on_path else number(0)
                by_value = direct + tree.odds[member, r] * per_odds[r]
                slopes.by_value[member, r] = by_value
                by_lambda[r] -= by_value * (tree.value[member, r] - tree.log_total[fork, r])
            member = tree.next_member[member]


@step
def _fill_by_leaves(
    tree: Tree, slopes: _Slopes, t: int, top: int, per_alternative: int, by_rivals: np.ndarray, wants_allocations: bool
) -> None:
    """Fill in minus the derivative by each rival's utility, [J-1,R], and keep those by the log-allocations."""
    rivals, draws = by_rivals.shape
    for rival in range(rivals):
        for r in range(draws):
            by_rivals[rival, r] = 0
    for leaf in range((rivals + 1) * per_alternative):
        if tree.nest_of[leaf] == NONE or leaf == top:  # A leaf that is alone is certain, whatever its value.
            continue
        rival = leaf // per_alternative - 1
        if rival >= 0:
            for r in range(draws):
                by_rivals[rival, r] -= slopes.by_value[leaf, r]
        if wants_allocations:
            slopes.nest_of[t, leaf] = tree.nest_of[leaf]
            for r in range(draws):
                slopes.by_parameter[t, leaf, r] = slopes.by_value[leaf, r]


@step
def _fill_posterior(person: Person, log_joint: np.ndarray) -> float:
    """Return the log-likelihood. The level of a long history is kept apart, since it would cost float32 its digits."""
    level = highest(log_joint)
    for r in range(len(log_joint)):
        person.log_weights[r] += log_joint[r] - level
    return level + fill_posterior(person)


@step
def _add_by_parameters(
    slopes: _Slopes, posterior: np.ndarray, p: int, leaves: int, by_allocations: np.ndarray, by_lambdas: np.ndarray
) -> None:
    """Average the derivatives by the link's parameters over the posterior. Tasks that share a row add up in it."""
    tasks, nodes, draws = slopes.by_parameter.shape
    if not len(by_allocations) and not len(by_lambdas):
        return
    for t in range(tasks):
        for node in range(nodes):
            nest = slopes.nest_of[t, node]
            if nest == NONE:
                continue
            mean = posterior.dtype.type(0)
            for r in range(draws):
                mean += posterior[r] * slopes.by_parameter[t, node, r]
            if node < leaves:
                _, rows, _, per_alternative = by_allocations.shape
                by_allocations[p, t % rows, node // per_alternative, node % per_alternative] += mean
            elif len(by_lambdas):
                by_lambdas[p, t % by_lambdas.shape[1], nest] += mean
