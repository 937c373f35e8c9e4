"""Find the nests whose lambda the training choices can determine, and refuse the others by name.

A lambda shows only in choices between two children of its nest. And if the root never has two children, the lambdas
of the nests under it can grow with all the utilities, and change nothing.
"""

from collections.abc import Iterator

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..data.nesting import NO_ALLOCATION, ROOT, Tree
from ..data.scope import ArrayScope
from ..errors import InputError, Problem, some
from ..spec.expressions import parse
from ..spec.spec import Spec

_NUMBERS_PER_BLOCK = 2**20
_SUM_TOLERANCE = 0.011  # Three allocations of 0.33 make a whole.


def offers_a_choice(tree: Tree, choices: Choices, train: np.ndarray) -> np.ndarray:
    """Return whether each nest [M] has two available children in some training task."""
    nest_count = len(tree.nodes)
    has_leaf = np.array(tree.leaf_allocations) != NO_ALLOCATION
    tasks_per_block = max(_NUMBERS_PER_BLOCK // max(nest_count, choices.available.shape[1]), 1)

    offers = np.zeros(nest_count, dtype=bool)
    for block in np.split(train, range(tasks_per_block, len(train), tasks_per_block)):
        codes = choices.codes[block]
        nests = tree.nests_of(np, tree.leaf_nests[codes], choices.attributes[block])  # [n,J,L]
        is_there = has_leaf[codes] & choices.available[block, :, None]
        bins = np.arange(len(block))[:, None, None] * nest_count + nests
        children = np.bincount(bins[is_there], minlength=len(block) * nest_count).reshape(-1, nest_count)
        for number in reversed(range(1, nest_count)):
            children[:, tree.nodes[number].parent] += children[:, number] > 0
        offers |= (children > 1).any(axis=0)
    return offers


def own_lambdas(tree: Tree, offers: np.ndarray) -> list[str]:
    """Name the nests' own parameters. A nest that a column made has none unless it offers a choice."""
    return [
        node.lambda_name
        for node, has_choice in zip(tree.nodes, offers, strict=True)
        if node.lambda_text is None and (has_choice or not node.is_by_column)
    ]


def check_nests_identified(spec: Spec, tree: Tree, offers: np.ndarray, has_pinned_scale: bool) -> None:
    """With `has_pinned_scale`, something other than the root sets the size of the utilities."""
    details = list(_nests_without_choice(spec, tree, offers))

    top = [node for node in tree.nodes[1:] if node.parent == ROOT]
    are_free = all(_parameters_of(spec, node.lambda_name, node.lambda_text) for node in top)
    if not offers[ROOT] and are_free and not has_pinned_scale:
        details.append(
            f"The nest {some([repr(node.name) for node in top])} holds every alternative of each training task, so "
            "its lambda cannot be told from the size of the coefficients. Drop the nest, or fix its lambda."
        )
    if details:
        raise InputError.of(Problem("not_identified", detail) for detail in details)


def _parameters_of(spec: Spec, lambda_name: str, lambda_text: str | None) -> set[str]:
    """Return the free parameters that a lambda is made of."""
    names = {lambda_name} if lambda_text is None else spec.parameters_in([lambda_text])
    return names - set(spec.fixed)


def _nests_without_choice(spec: Spec, tree: Tree, offers: np.ndarray) -> Iterator[str]:
    """Describe each entry of `nests` that has a parameter for which there is no evidence, in it or elsewhere."""
    with_evidence = spec.parameters_in(spec.utility_expressions)
    for node, has_choice in zip(tree.nodes, offers, strict=True):
        if has_choice:
            with_evidence |= _parameters_of(spec, node.lambda_name, node.lambda_text)

    for name, nest in spec.nests.items():
        if nest.by:
            if not any(has_choice for node, has_choice in zip(tree.nodes, offers, strict=True) if node.is_by_column):
                yield f"The nests '{name}' cannot be estimated: no two alternatives of a task share a '{nest.by}'."
            continue
        node = tree.nodes[tree.numbers[name]]
        if _parameters_of(spec, node.lambda_name, node.lambda_text) - with_evidence:
            yield (
                f"The nest '{name}' cannot be estimated: no training task has two of its members available, so its "
                "lambda changes nothing. Drop the nest, or give it another member."
            )


def check_first_values(spec: Spec, design: Design) -> list[Problem]:
    """Refuse a lambda or an allocation that starts at an impossible value. Warn of allocations that make no whole."""
    scope = ArrayScope(np, design, attributes=None, context=None)
    totals: dict[str, float] = {}
    for name, nest in spec.nests.items():
        if nest.lambda_ and not 0 < _value(nest.lambda_, scope) < np.inf:
            detail = f"nests.{name}: lambda ('{nest.lambda_}') must start above 0. Give its parameter a start."
            raise InputError("invalid_field", detail)
        for member, text in nest.allocations.items():
            if not 0 <= _value(text, scope) < np.inf:
                raise InputError(
                    "invalid_field", f"nests.{name}: the allocation of '{member}' must start at 0 or more."
                )
            totals[member] = totals.get(member, 0) + _value(text, scope)

    if nowhere := [repr(member) for member, total in totals.items() if total == 0]:
        raise InputError("invalid_field", f"nests: the allocations of {some(nowhere)} all start at 0.")
    if uneven := [repr(member) for member, total in totals.items() if abs(total - 1) > _SUM_TOLERANCE]:
        detail = f"The allocations of {some(uneven)} do not sum to 1, which acts as a further constant in its utility."
        return [Problem("uneven_allocations", detail)]
    return []


@np.errstate(all="ignore")
def _value(text: str, scope: ArrayScope) -> float:
    return float(parse(text)(scope))
