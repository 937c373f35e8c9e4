"""A table is long if some id cuts it into groups of rows that each have one row marked."""

from itertools import combinations

import polars as pl

from ..spec.labels import distinct_labels, label_key, to_number
from . import clues
from .clues import Guess, expression, identifier, likeness

_MOST_IDS = 8  # columns to try as task ids, alone and in pairs
_MOST_CONSTANTS = 20


def guess_long(table: pl.DataFrame) -> Guess | None:
    if not (found := _choice_and_task(table)):
        return None
    choice, task, has_outside = found
    others = [name for name in table.columns if name not in (choice, *task)]
    varying = [name for name in others if not clues.is_constant_within(table, name, task)]
    labels = [name for name in varying if table.n_unique([*task, name]) >= 0.99 * table.height]
    if not labels:
        return None
    alternative = max(labels, key=lambda name: (likeness(name, clues.ALTERNATIVE), -table[name].n_unique()))
    varying.remove(alternative)
    tasks = table.n_unique(task)
    person = clues.find_person(table, [name for name in task + others if name not in varying], tasks)
    data = {"layout": "long", "choice": choice, "alternative": alternative}
    task = [name for name in task if name != person]
    data |= {"task": task if task[1:] else task[0]} | ({"person": person} if person else {})
    guess = Guess(data, {"*": {}}, {choice, alternative, *task, *varying, str(person)})

    names = distinct_labels(table[alternative].drop_nulls().unique())
    labelled = len(names) <= _MOST_CONSTANTS and all(to_number(name) != to_number(name) for name in names)
    for name in varying:
        column = table[name]
        if likeness(name, clues.AVAILABLE) and clues.is_flag(column):
            data["availability"] = expression(name)
        elif labelled and clues.is_constant_within(table, name, [alternative]):
            continue  # the constants cover it
        elif likeness(name, ("id", "row", "index")) or (
            not column.dtype.is_float() and column.n_unique() == table.height
        ):
            continue
        elif clues.is_numeric(column):
            guess.utilities["*"][f"b_{identifier(name)}"] = expression(name)
        elif column.n_unique() <= clues.MOST_LEVELS:
            guess.utilities["*"][f"b_{identifier(name)}"] = f"category({expression(name)})"
    if labelled:
        chosen = table.filter(clues.numbers(table[choice]) == 1)[alternative].drop_nulls().mode().min()
        guess.utilities |= {
            name: {f"asc_{identifier(name)}": "1"} for name in names if label_key(name) != label_key(chosen)
        }
    elif len(names) <= _MOST_CONSTANTS:
        guess.notes["alternative"] = "These look like mere positions, so no alternative has a constant."
    if has_outside:
        data["outside_option"], guess.utilities["none"] = "none", {"asc_none": "1"}
        guess.notes["outside_option"] = "Many tasks have no chosen row. Each is read as a choice of nothing."
    return guess


def _choice_and_task(table: pl.DataFrame) -> tuple[str, list[str], bool] | None:
    """And whether many tasks have no chosen row."""
    flags = sorted(
        (column.name for column in table if clues.is_flag(column)), key=lambda name: -likeness(name, clues.CHOICE)
    )
    ids = [column.name for column in table if not column.dtype.is_float() or (column == column.floor()).all()]
    ids.sort(key=lambda name: -likeness(name, clues.TASK + clues.PERSON))
    for choice in [name for name in flags if likeness(name, clues.CHOICE)] or flags[:_MOST_IDS]:
        marked, scores = table.with_columns(clues.numbers(table[choice])), {}
        candidates = [name for name in ids if name != choice][:_MOST_IDS]
        for key in [*combinations(candidates, 1), *combinations(candidates, 2)]:
            marks = marked.group_by(key).agg(pl.col(choice).sum())[choice]
            if len(marks) <= 0.6 * table.height and (marks > 1).sum() <= 0.02 * len(marks):
                scores[key] = (marks == 1).sum() / len(marks)
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best] >= (0.4 if likeness(choice, clues.CHOICE) else 0.98):
            return choice, list(best), scores[best] < 0.95
    return None
