"""The tree of a model's nests, and where in it each alternative hangs.

Nest 0 is the root. A leaf joins an alternative to a nest, so a cross-nested alternative has several. Shapes: M nests,
L leaves for each alternative.
"""

from typing import Any, NamedTuple

import numpy as np

from ..spec.conditions import Array
from ..spec.labels import label_key
from ..spec.spec import Spec
from ..spec.structure import LAMBDA, parents_of
from .inputs import Inputs

ROOT = 0
NO_ALLOCATION = "0"  # It fills the leaves that an alternative does not need.
_BY_COLUMN = -1  # In the table of leaves, it stands for the nest that the cell's label picks.


class Node(NamedTuple):
    name: str  # A nest that is made by a column is `name[level]`.
    parent: int
    lambda_name: str  # Nests that share an expression by one entry of the spec share this too.
    lambda_text: str | None  # None where it has a parameter of its own.
    is_by_column: bool = False


class Memberships(NamedTuple):
    """Leaves that replace the model's own, in the cells where any has an allocation. Both are [N,J,L]."""

    nests: Array
    allocations: Array


class Tree:
    nodes: list[Node]  # [M]
    leaf_nests: np.ndarray  # [codes,L], with a last row for the code -1
    leaf_allocations: list[list[str]]  # The same, as expressions.

    def __init__(self, spec: Spec, inputs: Inputs) -> None:
        self._column: int | None = None  # The position among the attributes of the column that makes nests.
        self._first_by_column = ROOT
        self.nodes = [Node("root", ROOT, lambda_name="1", lambda_text="1")]
        self._add_nests(spec, inputs, parent_name=None, parent=ROOT)
        self.numbers = {node.name: number for number, node in enumerate(self.nodes) if number != ROOT}

        leaves = self._leaves_by_code(spec, inputs)
        most = max(map(len, leaves))
        padded = [own + [(ROOT, NO_ALLOCATION)] * (most - len(own)) for own in leaves]
        self.leaf_nests = np.array([[nest for nest, _ in own] for own in padded])
        self.leaf_allocations = [[allocation for _, allocation in own] for own in padded]

    def _add_nests(self, spec: Spec, inputs: Inputs, parent_name: str | None, parent: int) -> None:
        """Add one nest's children and all that they hold, so that a parent always comes before its children."""
        parents = parents_of(spec.nests)
        for name, nest in spec.nests.items():
            if parents.get(name) != parent_name:
                continue
            if nest.by is None:
                self.nodes.append(Node(name, parent, name + LAMBDA, nest.lambda_))
                self._add_nests(spec, inputs, parent_name=name, parent=len(self.nodes) - 1)
                continue

            columns = [(column.name, column.levels is not None) for column in inputs.attributes]
            self._column = columns.index((nest.by, True))
            self._first_by_column = len(self.nodes)
            for level in inputs.attributes[self._column].levels or []:
                lambda_name = (name if nest.lambda_ else f"{name}[{level}]") + LAMBDA
                self.nodes.append(Node(f"{name}[{level}]", parent, lambda_name, nest.lambda_, is_by_column=True))

    def _leaves_by_code(self, spec: Spec, inputs: Inputs) -> list[list[tuple[int, str]]]:
        leaves: list[list[tuple[int, str]]] = [[] for _ in range(len(inputs.alternatives) + 1)]
        for name, nest in spec.nests.items():
            for member, allocation in nest.allocations.items():
                if member not in spec.nests:
                    leaves[inputs.codes[label_key(member)]].append((self.numbers[name], allocation))

        outside = inputs.codes[label_key(inputs.outside_option)] if inputs.outside_option else None
        for code, own in enumerate(leaves):
            if not own:
                own.append((ROOT if self._column is None or code == outside else _BY_COLUMN, "1"))
        return leaves

    @property
    def parents(self) -> list[int]:
        return [node.parent for node in self.nodes]

    def ancestry(self) -> np.ndarray:
        """Return a matrix [M,M] whose row for a nest has a 1 for itself and for each nest that holds it."""
        matrix = np.eye(len(self.nodes))
        for number, parent in enumerate(self.parents[1:], start=1):
            matrix[number] += matrix[parent]
        return matrix

    def nests_of(self, xp: Any, leaf_nests: Array, attributes: Array) -> Array:
        """Finish the rows [N,J,L] that cells' codes took from `leaf_nests`, by reading the column that makes nests."""
        if self._column is None:
            return leaf_nests
        levels = attributes[:, :, self._column : self._column + 1]  # [N,J,1]
        known = xp.where(levels > 0, levels, 0.0)  # An unavailable alternative may have no level.
        return xp.where(leaf_nests == _BY_COLUMN, xp.asarray(known, dtype=xp.int64) + self._first_by_column, leaf_nests)
