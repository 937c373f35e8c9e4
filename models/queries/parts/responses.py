"""How the demand for each group responds when an attribute rises in proportion, in one group at a time.

    changes[g][h] = sum_(j in g) sum_(i in h) x_j dP_i/dx_j

Shapes: N tasks, J slots, S places, G groups.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine, in_chunks
from ...serving.slopes import Attribute, proportional_changes
from .groups import Groups
from .substitution import Substitution, Sums, Totals, substitution_elements
from .turns import in_turns, turn_count

# Rough totals halve each task's draws at twice this many slots, and so on.
_SLOTS_WITH_EVERY_DRAW = 64


class TaskResponses(NamedTuple):
    """One task's figures, for the groups that it has."""

    groups: np.ndarray
    has_attribute: np.ndarray
    demand: np.ndarray
    changes: np.ndarray  # [changed, affected]


class Responses:
    def __init__(self, engine: Engine, choices: Choices, attribute: Attribute, groups: Groups) -> None:
        self._engine = engine
        self.choices = choices
        self.attribute = attribute
        self.groups = groups
        self._pairs = min(choices.available.shape[1], groups.rest + 1) ** 2  # About the size of one task's matrix.

    def has_attribute(self, tasks: np.ndarray) -> np.ndarray:
        """Mark the groups [G] in which some utility of these tasks reads the attribute."""
        readers = self.groups.of_cell[tasks][self.attribute.enters[tasks]]
        return np.bincount(readers, minlength=self.groups.rest + 1)[:-1] > 0

    def total(self, tasks: np.ndarray, *, rough: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the demand [G] and its changes [G,G], as weighted sums over these tasks.

        For a `rough` total, tasks with many alternatives take turns with the draws.
        """
        engine = self._engine
        turns = 1
        if rough and engine.capabilities.equal_weights:
            turns = turn_count(engine, tasks, wanted=self.choices.available.shape[1] / _SLOTS_WITH_EVERY_DRAW)
        elements_each = substitution_elements(engine, self.choices, self.groups, engine.prediction_draws // turns)
        if not engine.capabilities.separable:
            elements_each += self._pairs

        totals = Totals(self.groups)
        if len(tasks):
            for its_tasks, given in in_turns(engine, tasks, turns):
                for sums in in_chunks(partial(self._sums, given), its_tasks, elements_each):
                    totals.add(sums)
        return totals.demand[:-1], totals.responses[:-1, :-1]

    def by_task(self, tasks: np.ndarray) -> Iterator[TaskResponses]:
        elements_each = substitution_elements(self._engine, self.choices, self.groups) + self._pairs
        for chunk in in_chunks(self._each_task, tasks, elements_each):
            yield from chunk

    def _sums(self, given: dict[str, np.ndarray], tasks: np.ndarray) -> Sums:
        substitution = Substitution(self._engine, self.choices, tasks, self.groups, **given)
        if self._engine.capabilities.separable:
            return substitution.summed_responses(self._pull(substitution, tasks))
        return substitution.summed(self._changes(substitution, tasks))

    def _each_task(self, tasks: np.ndarray) -> list[TaskResponses]:
        substitution = Substitution(self._engine, self.choices, tasks, self.groups)
        places = substitution.places
        changes = self._changes(substitution, tasks)
        groups = np.broadcast_to(places.groups, substitution.demand.shape)
        is_listed = places.sums(self.groups.of_cell[tasks] != self.groups.rest) > 0
        has_attribute = places.sums(self.attribute.enters[tasks]) > 0
        return [
            TaskResponses(
                groups[row, at], has_attribute[row, at], substitution.demand[row, at], changes[row, at][:, at]
            )
            for row, at in enumerate(is_listed)
        ]

    def _changes(self, substitution: Substitution, tasks: np.ndarray) -> np.ndarray:
        """Return each task's changes in demand, [N, changed S, affected S]."""
        if self._engine.capabilities.separable:
            # Each utility reads only its own alternative's attribute, so one run can move them all.
            return substitution.responses(self._pull(substitution, tasks))
        places = substitution.places
        changes = np.zeros((len(tasks), places.size, places.size))
        for place in np.flatnonzero((places.groups != self.groups.rest).any(axis=0)):
            changes[:, place] = substitution.response_to_all(self._pull(substitution, tasks, places.of_cell == place))
        return changes

    def _pull(self, substitution: Substitution, tasks: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Return the places' pull as the attribute rises in all the groups' cells, or in those `among` some [N,J]."""
        moved = among & (self.groups.of_cell[tasks] != self.groups.rest)
        utility_changes = proportional_changes(self._engine, self.choices, tasks, self.attribute, moved)
        self._engine.check_finite(self.choices, tasks, utility_changes)
        return substitution.pull(utility_changes)
