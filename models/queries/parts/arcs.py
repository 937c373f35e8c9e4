"""Arc elasticities, by the midpoint formula, for each of a scenario's changes made alone.

    elasticity = (change in demand / its midpoint) / (change in the attribute / its midpoint)

The attribute is averaged over base demand.
"""

from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...spec.expressions import quote
from ...spec.spec import EVERY
from .changes import Changes
from .states import apply_changes, changeable_inputs

MOST_ARCS = 20  # Each arc elasticity takes a prediction of its own.


class SingleChange(NamedTuple):
    """The tasks with only one change made. The names are as the user wrote them, so the alternative may be `*`."""

    attribute: str
    alternative: str
    attribute_position: int
    choices: Choices


def count_changes(asked: Changes) -> int:
    return sum(len(by_alternative) for by_alternative in asked.changes.values())


def single_changes(base: Choices, scenario: Choices, asked: Changes) -> list[SingleChange]:
    """Make each change alone. A category has no elasticity, and neither has a new alternative."""
    grid = scenario.grid
    new_alternatives = grid.like.keys()
    is_whole_scenario = count_changes(asked) == 1 and not asked.availability and not asked.add

    changes = []
    for attribute, by_alternative in asked.changes.items():
        numeric = [column.name for column in changeable_inputs(base, attribute) if column.levels is None]
        if not numeric:
            continue
        column = numeric[0]
        for alternative, expression in by_alternative.items():
            if alternative != EVERY and grid.names[grid.code_of(alternative, attribute)] in new_alternatives:
                continue
            if is_whole_scenario:
                changed = scenario
            elif alternative == EVERY:  # `*` must not reach those that the scenario names, so they keep their value.
                unchanged = {name: quote(column) for name in by_alternative if name not in new_alternatives}
                changed = _with_change(base, attribute, unchanged | {EVERY: expression})
            else:
                changed = _with_change(base, attribute, {alternative: expression})
            changes.append(SingleChange(attribute, alternative, base.inputs.nudges[column], changed))
    return changes


def _with_change(base: Choices, attribute: str, by_alternative: dict[str, str]) -> Choices:
    return apply_changes(base, Changes(changes={attribute: by_alternative})).scenario.choices


def attribute_change(base: Choices, change: SingleChange, probabilities: np.ndarray, tasks: np.ndarray) -> float | None:
    """Return the attribute's relative change in these tasks, weighted by the base `probabilities` [N,J]."""
    demand = base.weight[tasks, None] * probabilities[tasks]
    if change.alternative != EVERY:
        code = base.grid.code_of(change.alternative, change.attribute)
        demand = demand * (base.grid.alternative[tasks] == code)
    before = (demand * base.attributes[tasks, :, change.attribute_position]).sum()
    after = (demand * change.choices.attributes[tasks, :, change.attribute_position]).sum()
    return _midpoint_change(before, after)


def arc_elasticity(demand_before: float, demand_after: float, attribute_rise: float | None) -> float | None:
    """Divide demand's relative change by the attribute's. Return None where that is 0 or there is no demand."""
    demand_change = _midpoint_change(demand_before, demand_after)
    if demand_change is None or not attribute_rise:
        return None
    return demand_change / attribute_rise


def _midpoint_change(before: float, after: float) -> float | None:
    if after + before == 0:
        return None
    return 2 * (after - before) / (after + before)
