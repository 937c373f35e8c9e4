"""A table is long if some id cuts it into groups of rows that each have one row marked."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import polars as pl

from ..spec.labels import distinct_labels, label_key, to_number
from . import clues
from .clues import Guess, expression, identifier, likeness

_MOST_IDS = 8  # This many columns are tried as the task's id, alone and in pairs.
_MOST_FLAGS = 8  # This many flags are tried as the choice, where no name points to it.
_MOST_CONSTANTS = 20
_MOST_TASKS_PER_ROW = 0.6  # A task should have two rows or more.
_LEAST_DISTINCT_SHARE = 0.99  # An alternative's name must tell this share of rows from the others in their task.

# Shares of the tasks
_MOST_WITH_SEVERAL_MARKS = 0.02
_LEAST_MARKED_IF_NAMED = 0.4  # A column that is named like a choice needs less proof.
_LEAST_MARKED_IF_UNNAMED = 0.98
_LEAST_MARKED_WITHOUT_OUTSIDE_OPTION = 0.95


class _Grouping(NamedTuple):
    choice: str
    task: list[str]
    marked_share: float  # This share of the tasks has exactly one row marked.


def guess_long(table: pl.DataFrame) -> Guess | None:
    grouping = _find_grouping(table)
    if grouping is None:
        return None
    choice, task, marked_share = grouping
    others = [name for name in table.columns if name not in (choice, *task)]
    varying = [name for name in others if not clues.is_constant_within(table, name, task)]
    alternative = _find_alternative(table, task, varying)
    if alternative is None:
        return None
    varying.remove(alternative)
    person_candidates = [name for name in task + others if name not in varying]
    person = clues.find_person(table, person_candidates, tasks=table.n_unique(task))
    flags = [name for name in varying if clues.is_availability(table[name])]
    attributes = [name for name in varying if name not in flags]

    data: dict[str, Any] = {"layout": "long", "choice": choice, "alternative": alternative}
    task_ids = [name for name in task if name != person]
    data["task"] = task_ids if len(task_ids) > 1 else task_ids[0]
    if person:
        data["person"] = person
    if flags:
        data["availability"] = expression(flags[-1])

    labels = distinct_labels(table[alternative].drop_nulls().unique())
    has_few_labels = len(labels) <= _MOST_CONSTANTS
    has_constants = has_few_labels and all(math.isnan(to_number(label)) for label in labels)
    notes = {}
    constants = {}
    if has_constants:
        constants = _constants(table, choice, alternative, labels)
        # The constants already cover a column that depends on the alternative alone.
        attributes = [name for name in attributes if not clues.is_constant_within(table, name, [alternative])]
    elif has_few_labels:
        notes["alternative"] = "These look like mere positions, so no alternative has a constant."
    utilities = {"*": _generic_terms(table, attributes)} | constants

    if marked_share < _LEAST_MARKED_WITHOUT_OUTSIDE_OPTION:
        data["outside_option"] = "none"
        utilities["none"] = {"asc_none": "1"}
        notes["outside_option"] = "Many tasks have no chosen row. Each is read as a choice of nothing."
    used_columns = {choice, alternative, *task, *varying}
    if person:
        used_columns.add(person)
    return Guess(data, utilities, used_columns, notes)


def _find_grouping(table: pl.DataFrame) -> _Grouping | None:
    """Find a flag, and one or two ids, such that most groups of rows have exactly one row flagged."""
    ids = [column.name for column in table if _could_be_id(column)]
    ids.sort(key=lambda name: likeness(name, clues.TASK + clues.PERSON), reverse=True)
    for choice in _choice_candidates(table):
        other_ids = [name for name in ids if name != choice]
        grouping = _best_grouping(table, choice, other_ids[:_MOST_IDS])
        least_share = _LEAST_MARKED_IF_NAMED if likeness(choice, clues.CHOICE) else _LEAST_MARKED_IF_UNNAMED
        if grouping is not None and grouping.marked_share >= least_share:
            return grouping
    return None


def _could_be_id(column: pl.Series) -> bool:
    return not column.dtype.is_float() or (column == column.floor()).all()


def _choice_candidates(table: pl.DataFrame) -> list[str]:
    """List the flags that are named like a choice, the likeliest first, or else the first few flags."""
    flags = [column.name for column in table if clues.is_flag(column)]
    named = [name for name in flags if likeness(name, clues.CHOICE)]
    if named:
        return sorted(named, key=lambda name: likeness(name, clues.CHOICE), reverse=True)
    return flags[:_MOST_FLAGS]


def _best_grouping(table: pl.DataFrame, choice: str, ids: list[str]) -> _Grouping | None:
    marked = table.with_columns(clues.numbers(table[choice]))
    groupings = []
    for task in [*combinations(ids, 1), *combinations(ids, 2)]:
        marks = marked.group_by(task).agg(pl.col(choice).sum())[choice]  # [N]
        tasks = len(marks)
        has_several_rows = tasks <= _MOST_TASKS_PER_ROW * table.height
        if has_several_rows and (marks > 1).sum() <= _MOST_WITH_SEVERAL_MARKS * tasks:
            marked_share = int((marks == 1).sum()) / tasks
            groupings.append(_Grouping(choice, list(task), marked_share))
    return max(groupings, key=lambda grouping: grouping.marked_share, default=None)


def _find_alternative(table: pl.DataFrame, task: list[str], varying: list[str]) -> str | None:
    """Among the columns that tell a task's rows apart, prefer a usual name, and then the fewest values."""
    candidates = [name for name in varying if table.n_unique([*task, name]) >= _LEAST_DISTINCT_SHARE * table.height]
    return max(candidates, key=lambda name: (likeness(name, clues.ALTERNATIVE), -table[name].n_unique()), default=None)


def _generic_terms(table: pl.DataFrame, attributes: list[str]) -> dict[str, str]:
    terms = {}
    for name in attributes:
        column = table[name]
        if _is_row_number(column):
            continue
        if clues.is_numeric(column):
            terms[f"b_{identifier(name)}"] = expression(name)
        elif column.n_unique() <= clues.MOST_LEVELS:
            terms[f"b_{identifier(name)}"] = f"category({expression(name)})"
    return terms


def _is_row_number(column: pl.Series) -> bool:
    if likeness(column.name, clues.ROW_NUMBER):
        return True
    return not column.dtype.is_float() and column.n_unique() == len(column)


def _constants(table: pl.DataFrame, choice: str, alternative: str, labels: list[str]) -> dict[str, dict[str, str]]:
    """Give a constant to every alternative but the one that is chosen most."""
    chosen = table.filter(clues.numbers(table[choice]) == 1)[alternative]
    base = chosen.drop_nulls().mode().min()
    return {label: {f"asc_{identifier(label)}": "1"} for label in labels if label_key(label) != label_key(base)}
