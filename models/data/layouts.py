"""Arrange a wide or a long table as one grid, so that nothing later knows the layout.

A wide table has one row for each task. A long table has one row for each alternative in a task.
"""

from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, TooLargeError, some
from ..spec.data import DataSpec
from ..spec.expressions import quote
from ..spec.labels import distinct_labels, label_key
from .counting import firsts, ranked
from .grid import Grid, View
from .table import Table
from .tasks import Tasks, check_array_size, labels_present, rank_ids


def lay_out(whole: Table, data: DataSpec, known: list[str] | None, with_choices: bool) -> Grid:
    """Filter the table and arrange it. `known` lists the only alternatives allowed, if there is such a list.

    Even inside `problems.together()`, this raises the mistakes that leave no grid: those in the filter, and those in
    a long table's ids and alternatives. It reports the others.
    """
    if len(whole) == 0:
        raise InputError("no_rows", "The table has no rows.")
    keep = _rows_to_keep(whole, data)
    table = whole.take(keep)
    if data.layout == "wide":
        grid = _wide_grid(table, data, with_choices)
    else:
        grid = _long_grid(table, data, known, with_choices)
        if with_choices and data.outside_option and not keep.all():
            _check_filter_keeps_choices(whole, keep, data)
    check_availability(grid)
    return grid


def _rows_to_keep(whole: Table, data: DataSpec) -> np.ndarray:
    with whole.problems.together():
        keep = whole.flags(data.filter, "filter") if data.filter else np.ones(len(whole), dtype=bool)
    if not keep.any():
        raise InputError("no_rows", f"The filter '{data.filter}' leaves no rows.")
    return keep


def _wide_grid(table: Table, data: DataSpec, with_choices: bool) -> Grid:
    names = list(data.alternatives)
    _check_size(len(table), len(names))
    if data.task:
        _check_task_ids_differ(table, data)

    conditions = data.availability if isinstance(data.availability, dict) else {}
    available = np.ones((len(table), len(names)), dtype=bool)
    for slot, name in enumerate(names):
        if name in conditions:
            available[:, slot] = table.flags(conditions[name], f"availability.{name}")

    chosen = None
    if with_choices:
        remedy = "List it in data.alternatives, or drop those rows with data.filter."
        chosen = _read_alternatives(table, data.choice, list(data.alternatives.values()), remedy)

    rows = np.arange(len(table))
    views = [View(table.with_attributes(data.attributes_of(name)), rows, slot) for slot, name in enumerate(names)]
    return Grid(
        tasks=Tasks(data, table, of_row=rows, first_row=rows),
        names=names,
        alternative=np.broadcast_to(np.arange(len(names)), available.shape),
        available=available,
        chosen=chosen,
        views=views,
        added=np.zeros_like(available),
    )


def _check_task_ids_differ(table: Table, data: DataSpec) -> None:
    ids = rank_ids(table, data.person + data.task)
    if table.problems:
        return  # Empty ids have been reported, and would also look like repeats.
    repeated = np.bincount(ids)[ids] > 1
    if repeated.any():
        table.report("repeated_task", f"The task id repeats in {table.name_rows(repeated)}.")


def _long_grid(table: Table, data: DataSpec, known: list[str] | None, with_choices: bool) -> Grid:
    with table.problems.together():  # Rows cannot be placed without their ids.
        row_task = rank_ids(table, data.person + data.task)
        names, row_alternative = _long_alternatives(table, data, known)
    tasks = Tasks(data, table, of_row=row_task, first_row=firsts(row_task))

    # The outside option is added to the tasks that have no row for it.
    if data.outside_option:
        outside = names.index(data.outside_option)
        added_task = np.flatnonzero(np.bincount(row_task, weights=row_alternative == outside) == 0)
        added_alternative = np.full(len(added_task), outside)
    else:
        added_task = added_alternative = np.empty(0, dtype=int)

    # Each row fills one cell of the grid, and so does each added outside option.
    cell_task = np.concatenate([row_task, added_task])
    cell_alternative = np.concatenate([row_alternative, added_alternative])
    cell_slot = _pack_into_slots(tasks, cell_task, cell_alternative, len(names))
    row_slot = cell_slot[: len(table)]
    added_slot = cell_slot[len(table) :]

    shape = (len(tasks), cell_slot.max() + 1)  # [N,J]
    _check_size(*shape)
    alternative = np.full(shape, -1)
    alternative[cell_task, cell_slot] = cell_alternative
    added = np.zeros(shape, dtype=bool)
    added[added_task, added_slot] = True
    available = added.copy()
    available[row_task, row_slot] = _long_availability(table, data, names, row_alternative)
    return Grid(
        tasks=tasks,
        names=names,
        alternative=alternative,
        available=available,
        chosen=_long_choices(tasks, row_slot, added) if with_choices else None,
        views=[View(table, row_task, row_slot)],
        added=added,
    )


def _long_alternatives(table: Table, data: DataSpec, known: list[str] | None) -> tuple[list[str], np.ndarray]:
    """Return the names of the alternatives, and each row's position among them."""
    column = str(data.alternative)
    if data.alternatives:
        names = list(data.alternatives)
        labels = list(data.alternatives.values())
    elif known:
        names = labels = known
    else:
        outside = [data.outside_option] if data.outside_option else []
        names = labels = distinct_labels(labels_present(table, column), preferred=outside)
    return names, _read_alternatives(table, column, labels, "Correct the label, or filter those rows out.")


def _read_alternatives(table: Table, column: str, labels: list[Any], remedy: str) -> np.ndarray:
    """Return which of the alternatives' `labels` each row holds. Report rows that hold none, whose stand-in is -1."""
    known = {label_key(label): position for position, label in enumerate(labels)}
    advice = f"but the alternatives are {some(labels, most=10)}. {remedy}"
    return table.positions(column, known, error_code="unknown_alternative", advice=advice)


def _pack_into_slots(
    tasks: Tasks, cell_task: np.ndarray, cell_alternative: np.ndarray, alternative_count: int
) -> np.ndarray:
    """Return each cell's slot. A task's alternatives are packed from the left, in the order of the grid's names."""
    distinct_pairs, cell_rank = ranked(cell_task * alternative_count + cell_alternative)
    if len(distinct_pairs) < len(cell_task):
        pair_repeats = np.bincount(cell_rank) > 1
        task_has_repeat = np.bincount(distinct_pairs // alternative_count, weights=pair_repeats) > 0
        raise InputError(
            "repeated_alternative",
            f"An alternative has several rows in {tasks.name(task_has_repeat)}. "
            "If task ids restart for each person, give the person column too.",
        )
    task_sizes = np.bincount(cell_task)  # [N]
    cells_before_task = np.cumsum(task_sizes) - task_sizes  # [N]
    return cell_rank - cells_before_task[cell_task]


def _long_availability(table: Table, data: DataSpec, names: list[str], row_alternative: np.ndarray) -> np.ndarray:
    """Return whether each row's alternative is available."""
    if isinstance(data.availability, str):
        return table.flags(data.availability, "availability")
    available = np.ones(len(table), dtype=bool)
    keys = [label_key(name) for name in names]
    for name, condition in data.availability.items():
        if label_key(name) not in keys:
            continue
        its_rows = row_alternative == keys.index(label_key(name))
        available &= table.flags(condition, f"availability.{name}", needed=its_rows) | ~its_rows
    return available


def _long_choices(tasks: Tasks, row_slot: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Return each task's chosen slot, [N]: that of its marked row, or else that of an added outside option.

    Report tasks with several marked rows, and tasks with no choice, whose stand-in is -1.
    """
    table = tasks.table
    is_marked = table.flags(quote(tasks.data.choice), "choice")
    marks = np.bincount(tasks.of_row, weights=is_marked)  # [N]
    chosen = np.where(added.any(axis=1), added.argmax(axis=1), -1)
    chosen[tasks.of_row[is_marked]] = row_slot[is_marked]
    if (chosen < 0).any():
        table.report("no_choice", f"No row is chosen in {tasks.name(chosen < 0)}. Mark one, or drop the task.")
    if (marks > 1).any():
        table.report("several_choices", f"Several rows are chosen in {tasks.name(marks > 1)}. Mark only one.")
    return chosen


def _check_filter_keeps_choices(whole: Table, keep: np.ndarray, data: DataSpec) -> None:
    """Report a task that lost its chosen row, which would pass for a choice of the outside option."""
    row_task = rank_ids(whole, data.person + data.task, allow_empty=True)
    is_marked = whole.column(data.choice).numbers() == 1
    task_is_kept = np.isin(row_task, row_task[keep])
    lost = is_marked & ~keep & task_is_kept
    if lost.any():
        whole.report("no_choice", f"The filter drops the chosen {whole.name_rows(lost)}, but not the whole task.")


def _check_size(tasks: int, alternatives: int) -> None:
    if alternatives > limits.ALTERNATIVES:
        raise TooLargeError(
            "too_large",
            f"A task has {alternatives:,} alternatives; the limit is {limits.ALTERNATIVES:,}. Check the task column.",
        )
    check_array_size(tasks * alternatives)


def check_availability(grid: Grid) -> None:
    """Report tasks in which nothing is available, and other tasks whose chosen alternative is not."""
    tasks = grid.tasks
    none_available = ~grid.available.any(axis=1)  # [N]
    if none_available.any():
        tasks.table.report("nothing_available", f"No alternative is available in {tasks.name(none_available)}.")
    if grid.chosen is None:
        return
    has_choice = grid.chosen >= 0
    chosen_is_available = grid.available[np.arange(len(tasks)), grid.chosen]
    impossible = has_choice & ~chosen_is_available & ~none_available
    if impossible.any():
        tasks.table.report(
            "chosen_unavailable",
            f"The chosen alternative is unavailable in {tasks.name(impossible)}. "
            "Correct the availability, or drop those tasks with data.filter.",
        )
