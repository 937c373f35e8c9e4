"""Wide and long tables as one grid. Nothing later knows the layout."""

from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, TooLargeError, some
from ..spec.data import DataSpec
from ..spec.expressions import quote
from ..spec.labels import distinct_labels, label_key
from .counting import firsts, ranked
from .table import Table
from .tasks import Grid, Tasks, View, check_cells, labels_present, numbered


def lay_out(whole: Table, data: DataSpec, known: list[str] | None, with_choices: bool) -> Grid:
    """Filter the table and arrange it. `known` lists the only alternatives allowed, if there is such a list."""
    if not len(whole):
        raise InputError("no_rows", "The table has no rows.")
    with whole.problems.together():
        keep = whole.flags(data.filter, "filter") if data.filter else np.ones(len(whole), dtype=bool)
    if not keep.any():
        raise InputError("no_rows", f"The filter '{data.filter}' leaves no rows.")
    table = whole.take(keep)
    if data.layout == "wide":
        grid = _wide(table, data, with_choices)
    else:
        grid = _long(table, data, known, with_choices)
        if with_choices and data.outside_option and not keep.all():
            _check_filter_keeps_choices(whole, keep, data)
    check_availability(grid)
    return grid


def _positions(table: Table, column: str, codes: list[Any], hint: str) -> np.ndarray:
    """Per row, which of `codes` the column holds; -1 where it holds none."""
    known = {label_key(code): position for position, code in enumerate(codes)}
    return table.positions(
        column, known, True, "unknown_alternative", f"but the alternatives are {some(codes, 10)}. {hint}"
    )


def _wide(table: Table, data: DataSpec, with_choices: bool) -> Grid:
    rows, names = np.arange(len(table)), list(data.alternatives)
    _check_size(len(table), len(names))
    if data.task:
        ids = numbered(table, data.person + data.task)
        if not table.problems and (repeated := np.bincount(ids)[ids] > 1).any():
            table.report("repeated_task", f"The task id repeats in {table.name_rows(repeated)}.")
    conditions = data.availability if isinstance(data.availability, dict) else {}
    available, views = np.ones((len(table), len(names)), dtype=bool), []
    for slot, name in enumerate(names):
        views.append(View(table.with_attributes(data.attributes_of(name)), rows, slot))
        if name in conditions:
            available[:, slot] = table.flags(conditions[name], f"availability.{name}")
    chosen = None
    if with_choices:
        hint = "List it in data.alternatives, or drop those rows with data.filter."
        chosen = _positions(table, data.choice, list(data.alternatives.values()), hint)
    alternative = np.broadcast_to(np.arange(len(names)), available.shape)
    tasks = Tasks(data, table, rows, rows)
    return Grid(tasks, names, alternative, available, chosen, views, np.zeros_like(available))


def _long(table: Table, data: DataSpec, known: list[str] | None, with_choices: bool) -> Grid:
    with table.problems.together():  # Rows cannot be placed without their ids.
        of_row = numbered(table, data.person + data.task)
        names, of_alternative = _long_alternatives(table, data, known)
    tasks = Tasks(data, table, of_row, firsts(of_row))
    outside = names.index(data.outside_option) if data.outside_option else -1
    lacking = np.flatnonzero(np.bincount(of_row, of_alternative == outside) == 0) if outside >= 0 else of_row[:0]
    task = np.concatenate([of_row, lacking])
    code = np.concatenate([of_alternative, np.full(len(lacking), outside)])
    slot = _slots(tasks, task, code, len(names))
    _check_size(len(tasks), slot.max() + 1)

    alternative = np.full((len(tasks), slot.max() + 1), -1)
    alternative[task, slot] = code
    row_slot, added = slot[: len(table)], np.zeros(alternative.shape, dtype=bool)
    added[lacking, slot[len(table) :]] = True
    available = added.copy()
    available[of_row, row_slot] = _long_availability(table, data, names, of_alternative)
    chosen = _long_choices(tasks, row_slot, added) if with_choices else None
    return Grid(tasks, names, alternative, available, chosen, [View(table, of_row, row_slot)], added)


def _long_alternatives(table: Table, data: DataSpec, known: list[str] | None) -> tuple[list[str], np.ndarray]:
    column = str(data.alternative)
    if data.alternatives:
        names, codes = list(data.alternatives), list(data.alternatives.values())
    else:
        outside = [data.outside_option] if data.outside_option else []
        names = codes = known or distinct_labels(labels_present(table, column), preferred=outside)
    return names, _positions(table, column, codes, "Correct the label, or filter those rows out.")


def _slots(tasks: Tasks, task: np.ndarray, code: np.ndarray, codes: int) -> np.ndarray:
    """Pack each task's alternatives from the left, in order of code."""
    cells, cell_of = ranked(task * codes + code)
    if len(cells) < len(task):
        repeated = np.bincount(cells // codes, np.bincount(cell_of) > 1) > 0
        raise InputError(
            "repeated_alternative",
            f"An alternative has several rows in {tasks.name(repeated)}. "
            "If task ids restart for each person, give the person column too.",
        )
    sizes = np.bincount(task)
    return cell_of - (np.cumsum(sizes) - sizes)[task]


def _long_availability(table: Table, data: DataSpec, names: list[str], of_alternative: np.ndarray) -> np.ndarray:
    if isinstance(data.availability, str):
        return table.flags(data.availability, "availability")
    available = np.ones(len(table), dtype=bool)
    keys = [label_key(name) for name in names]
    for name, condition in data.availability.items():
        own = of_alternative == (keys.index(label_key(name)) if label_key(name) in keys else -1)
        available &= table.flags(condition, f"availability.{name}", own) | ~own
    return available


def _long_choices(tasks: Tasks, row_slot: np.ndarray, added: np.ndarray) -> np.ndarray:
    table = tasks.table
    marked = table.flags(quote(tasks.data.choice), "choice")
    marks = np.bincount(tasks.of_row, marked)
    chosen = np.where(added.any(axis=1), added.argmax(axis=1), -1)
    chosen[tasks.of_row[marked]] = row_slot[marked]
    if (chosen < 0).any():
        table.report("no_choice", f"No row is chosen in {tasks.name(chosen < 0)}. Mark one, or drop the task.")
    if (marks > 1).any():
        table.report("several_choices", f"Several rows are chosen in {tasks.name(marks > 1)}. Mark only one.")
    return chosen


def _check_filter_keeps_choices(whole: Table, keep: np.ndarray, data: DataSpec) -> None:
    """A task that lost its chosen row would pass for a choice of the outside option."""
    task = numbered(whole, data.person + data.task, complete=False)
    lost = (whole.column(data.choice).numbers() == 1) & ~keep & np.isin(task, task[keep])
    if lost.any():
        whole.report("no_choice", f"The filter drops the chosen {whole.name_rows(lost)}, but not the whole task.")


def _check_size(tasks: int, alternatives: int) -> None:
    if alternatives > limits.ALTERNATIVES:
        raise TooLargeError(
            "too_large",
            f"A task has {alternatives:,} alternatives; the limit is {limits.ALTERNATIVES:,}. Check the task column.",
        )
    check_cells(tasks * alternatives)


def check_availability(grid: Grid) -> None:
    tasks, nothing = grid.tasks, ~grid.available.any(axis=1)
    if nothing.any():
        tasks.table.report("nothing_available", f"No alternative is available in {tasks.name(nothing)}.")
    if grid.chosen is not None:
        impossible = (grid.chosen >= 0) & ~grid.available[np.arange(len(tasks)), grid.chosen] & ~nothing
        if impossible.any():
            tasks.table.report(
                "chosen_unavailable",
                f"The chosen alternative is unavailable in {tasks.name(impossible)}. "
                "Correct the availability, or drop those tasks with data.filter.",
            )
