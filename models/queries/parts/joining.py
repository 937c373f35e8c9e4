"""The nests that a scenario's new alternatives join, and what that assumes."""

from dataclasses import replace

import numpy as np

from ...data.choices import Choices
from ...data.nesting import ROOT, Memberships, Tree
from ...errors import InputError, Problem, suggest
from ...spec.labels import label_key
from ...spec.spec import Spec
from .changes import Addition


def with_named_nests(spec: Spec, scenario: Choices, additions: dict[str, Addition]) -> Choices:
    """Put new alternatives in the nests that the scenario names. Any other is in those of the one that it is like."""
    leaves_by_name: dict[str, dict[int, float]] = {}
    for name, addition in additions.items():
        if addition.nests is not None:
            leaves_by_name[label_key(name)] = _leaves(spec, scenario, name, addition.allocations)
        elif label_key(addition.like) in leaves_by_name:
            leaves_by_name[label_key(name)] = leaves_by_name[label_key(addition.like)]
    if not (leaves_by_name and spec.nests):
        return scenario

    grid = scenario.grid
    shape = (len(grid.names) + 1, max(map(len, leaves_by_name.values())))  # The last row is for an empty slot.
    nests = np.full(shape, ROOT)
    allocations = np.zeros(shape)
    for name, leaves in leaves_by_name.items():
        code = grid.code_of(name, "add")
        nests[code, : len(leaves)] = list(leaves)
        allocations[code, : len(leaves)] = list(leaves.values())
    return replace(scenario, memberships=Memberships(nests[grid.alternative], allocations[grid.alternative]))


def _leaves(spec: Spec, scenario: Choices, name: str, allocations: dict[str, float]) -> dict[int, float]:
    """Map the number of each nest to the new alternative's allocation. With no nest, it hangs from the root."""
    numbers = Tree(spec, scenario.inputs).numbers
    for nest in allocations:
        if nest not in numbers:
            detail = f"add.{name}.nests: the model has no nest '{nest}'. {suggest(nest, numbers)}"
            raise InputError("unknown_name", detail)
    return {numbers[nest]: allocation for nest, allocation in allocations.items()} or {ROOT: 1.0}


def own_error_warnings(spec: Spec, additions: dict[str, Addition]) -> list[Problem]:
    error = (
        "an error of its own, but for what the members of its nests share" if spec.nests else "a logit error of its own"
    )
    return [
        Problem(
            "independent_errors",
            f"'{name}' has {error}. If people see it as a mere variant of '{addition.like}', its share and the gain "
            "in welfare are overstated.",
        )
        for name, addition in additions.items()
    ]
