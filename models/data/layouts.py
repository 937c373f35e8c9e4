"""Arrange a wide or a long table as one grid, so that nothing later knows the layout.

A wide table has one row for each task. A long table has one row for each alternative in a task.
"""

import numpy as np

from .. import limits
from ..errors import InputError, TooLargeError
from ..spec.data import DataSpec
from ..spec.labels import distinct_labels, label_key
from .counting import firsts, ranked
from .grid import Grid, View
from .responses import with_responses
from .table import Table
from .tasks import Tasks, check_array_size, labels_present, rank_ids, read_alternatives


def lay_out(whole: Table, data: DataSpec, known: list[str] | None, with_choices: bool) -> Grid:
    """Filter the table and arrange it. `known` lists the only alternatives allowed, if there is such a list.

    Even inside `problems.together()`, this raises the mistakes that leave no grid: those in the filter, and those in
    a long table's ids and alternatives. It reports the others.
    """
    if len(whole) == 0:
        raise InputError("no_rows", "The table has no rows.")
    keep = _rows_to_keep(whole, data)
    table = whole.take(keep)
    grid = _wide_grid(table, data) if data.layout == "wide" else _long_grid(table, data, known)
    check_availability(grid)
    if not with_choices:
        return grid
    grid = with_responses(grid)
    if data.layout == "long" and data.outside_option and data.response != "count" and not keep.all():
        _check_filter_keeps_choices(whole, keep, data)
    return grid


def _rows_to_keep(whole: Table, data: DataSpec) -> np.ndarray:
    with whole.problems.together():
        keep = whole.flags(data.filter, "filter") if data.filter else np.ones(len(whole), dtype=bool)
    if not keep.any():
        raise InputError("no_rows", f"The filter '{data.filter}' leaves no rows.")
    return keep


def _wide_grid(table: Table, data: DataSpec) -> Grid:
    names = list(data.alternatives)
    _check_size(len(table), len(names))
    if data.task:
        _check_task_ids_differ(table, data)

    conditions = data.availability if isinstance(data.availability, dict) else {}
    available = np.ones((len(table), len(names)), dtype=bool)
    for slot, name in enumerate(names):
        if name in conditions:
            available[:, slot] = table.flags(conditions[name], f"availability.{name}")

    rows = np.arange(len(table))
    views = [View(table.with_attributes(data.attributes_of(name)), rows, slot) for slot, name in enumerate(names)]
    return Grid(
        tasks=Tasks(data, table, of_row=rows, first_row=rows),
        names=names,
        alternative=np.broadcast_to(np.arange(len(names)), available.shape),
        available=available,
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


def _long_grid(table: Table, data: DataSpec, known: list[str] | None) -> Grid:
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
    return names, read_alternatives(table, column, labels, "Correct the label, or filter those rows out.")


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


def _check_filter_keeps_choices(whole: Table, keep: np.ndarray, data: DataSpec) -> None:
    """Report a task that lost its chosen or best row, which would pass for a choice of the outside option."""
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
    """Report tasks in which nothing is available."""
    tasks = grid.tasks
    none_available = ~grid.available.any(axis=1)  # [N]
    if none_available.any():
        tasks.table.report("nothing_available", f"No alternative is available in {tasks.name(none_available)}.")
