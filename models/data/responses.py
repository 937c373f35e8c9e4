"""Read a table's choices, ranks or counts, and its frequencies, into observations."""

from dataclasses import replace

import numpy as np

from .. import limits
from ..errors import TooLargeError
from ..spec.expressions import quote
from .grid import Grid
from .observations import Observations
from .table import Table
from .tasks import Mask, Tasks, check_array_size, read_alternatives

_ROUNDING_ERROR = 1e-14  # A number that is within this share of a whole one counts as whole, as 0.07 x 100 does.


def with_responses(grid: Grid) -> Grid:
    """Return the grid with its observations. Report the mistakes in them, after which they are stand-ins."""
    tasks = grid.tasks
    data = tasks.data
    problems_before = len(tasks.table.problems)
    read = {"choice": _read_choices, "rank": _read_rankings, "count": _read_counts}[data.response]
    observations = read(grid)
    if not data.has_repeats:
        return replace(grid, observations=observations)

    frequency = _read_frequencies(tasks)
    _check_total(float(observations.frequency @ frequency[observations.task].astype(float)))
    observations = observations.repeated(frequency)
    if len(tasks.table.problems) > problems_before:
        return replace(grid, observations=observations)
    if len(observations) == 0:
        tasks.table.report("no_choice", "Every task has a frequency or a total count of 0, so nothing was chosen.")
    return replace(grid, observations=observations, frequency=observations.responses_by_task(len(tasks)))


def with_frequencies(grid: Grid, knows_availability: bool) -> Grid:
    """Return the grid with how many tasks each stands for. An alternative that is known to be offered needs a count."""
    frequency = _read_frequencies(grid.tasks).astype(float)
    if grid.tasks.data.response == "count":
        advice = "To weigh the tasks otherwise, give a weight."
        required = grid.available & ~grid.added & knows_availability
        frequency *= _read_cells(grid, required, "bad_count", advice).sum(axis=1)
    return replace(grid, frequency=frequency)


def _read_choices(grid: Grid) -> Observations:
    tasks = grid.tasks
    if tasks.data.layout == "wide":
        remedy = "List it in data.alternatives, or drop those rows with data.filter."
        chosen = read_alternatives(tasks.table, tasks.data.choice, list(tasks.data.alternatives.values()), remedy)
    else:
        chosen = _marked_slots(grid)
    is_available = grid.available[np.arange(len(tasks)), chosen]
    _check_available(grid, (chosen >= 0) & ~is_available, "The chosen alternative")
    return Observations.of_choices(chosen, grid.available)


def _marked_slots(grid: Grid) -> np.ndarray:
    """Return each task's chosen slot, [N]: that of its marked row, or else that of an added outside option.

    Report tasks with several marked rows, and tasks with no choice, whose stand-in is -1.
    """
    tasks = grid.tasks
    table, row_task, row_slot = grid.views[0]
    assert isinstance(row_slot, np.ndarray)
    is_marked = table.flags(quote(tasks.data.choice), "choice")
    marks = np.bincount(row_task, weights=is_marked)  # [N]
    chosen = np.where(grid.added.any(axis=1), grid.added.argmax(axis=1), -1)
    chosen[row_task[is_marked]] = row_slot[is_marked]
    if (chosen < 0).any():
        table.report("no_choice", f"No row is chosen in {tasks.name(chosen < 0)}. Mark one, or drop the task.")
    if (marks > 1).any():
        table.report("several_choices", f"Several rows are chosen in {tasks.name(marks > 1)}. Mark only one.")
    return chosen


def _read_rankings(grid: Grid) -> Observations:
    """An alternative with no rank is below all that have one. An added outside option is first if none has."""
    problems_before = len(grid.tasks.table.problems)
    advice = "The best has the rank 1, and an unranked alternative is empty or 0."
    ranks = _read_cells(grid, np.zeros_like(grid.available), "bad_rank", advice)  # [N,J]
    ranks[grid.added & ~ranks.any(axis=1, keepdims=True)] = 1
    is_ranked = ranks > 0
    order = np.argsort(np.where(is_ranked, ranks, np.inf), axis=1, kind="stable")
    if len(grid.tasks.table.problems) == problems_before:  # The stand-ins for bad cells would seem to be gaps.
        _check_rankings(grid, ranks, order)
    _check_available(grid, (is_ranked & ~grid.available).any(axis=1), "A ranked alternative")

    most_stages = np.maximum(grid.available.sum(axis=1) - 1, 1)  # The last alternative left is no choice.
    stages = np.minimum(is_ranked.sum(axis=1), most_stages)
    check_array_size(int(stages.sum()) * grid.available.shape[1])
    return Observations.of_rankings(order, stages, grid.available)


def _check_rankings(grid: Grid, ranks: np.ndarray, order: np.ndarray) -> None:
    """Report a task with no ranks, a tie, and a gap that an unranked alternative might belong in."""
    tasks = grid.tasks
    is_ranked = ranks > 0
    has_none = ~is_ranked.any(axis=1)
    if has_none.any():
        tasks.table.report("no_choice", f"Nothing is ranked in {tasks.name(has_none)}. Give a rank, or drop the task.")

    in_order = np.take_along_axis(ranks, order, axis=1)
    has_tie = ((in_order[:, 1:] == in_order[:, :-1]) & (in_order[:, 1:] > 0)).any(axis=1)
    if has_tie.any():
        tasks.table.report(
            "tied_ranks",
            f"Two alternatives have the same rank in {tasks.name(has_tie)}. Break the tie. If they share the last "
            "place, leave their ranks empty.",
        )

    is_partial = (grid.available & ~is_ranked).any(axis=1)
    has_gap = is_partial & (ranks.max(axis=1) > is_ranked.sum(axis=1))
    if has_gap.any():
        tasks.table.report(
            "gap_in_ranks",
            f"The ranks skip a number in {tasks.name(has_gap)}, and an unranked alternative may belong in the gap. "
            "A partial ranking gives only the best: 1, 2, 3 and so on, among the rows that the filter keeps.",
        )


def _read_counts(grid: Grid) -> Observations:
    tasks = grid.tasks
    advice = "To fit shares, multiply them by the size of the market, and round."
    counts = _read_cells(grid, grid.available, "bad_count", advice)  # [N,J]
    _check_available(grid, ((counts > 0) & ~grid.available).any(axis=1), "An alternative with a count")
    if grid.added.any():
        tasks.table.report(
            "no_outside_count",
            f"The outside option '{tasks.data.outside_option}' has no row in {tasks.name(grid.added.any(axis=1))}, "
            "so its count is unknown. Give it a row in every task, even where its count is 0.",
        )
    check_array_size(int(np.count_nonzero(counts)) * grid.available.shape[1])
    return Observations.of_counts(counts, grid.available)


def _read_cells(grid: Grid, required: np.ndarray, error_code: str, advice: str) -> np.ndarray:
    """Read the response of every cell, [N,J]. An empty one is 0, and is reported if it is `required`."""
    name = grid.tasks.data.choice
    cells = np.zeros(required.shape, dtype=np.int64)
    for table, tasks, slots in grid.views:
        needed = required[tasks, slots] | (table.is_empty(name) == 0)
        cells[tasks, slots] = _whole_numbers(table, quote(name), needed, error_code, advice)
    return cells


def _read_frequencies(tasks: Tasks) -> np.ndarray:
    text = tasks.data.frequency
    if text is None:
        return np.ones(len(tasks), dtype=np.int64)
    advice = "A frequency counts tasks. For any other weight, use data.weight."
    by_row = _whole_numbers(tasks.table, text, True, "bad_frequency", advice)
    return tasks.one_per_task(by_row, f"The frequency ('{text}')")


def _whole_numbers(table: Table, text: str, needed: np.ndarray | bool, error_code: str, advice: str) -> np.ndarray:
    """Return an expression's value in each needed row. Report fractions and negative numbers, whose stand-in is 0."""
    values = table.numbers(text, needed)
    whole = values.round()
    is_bad = (whole < 0) | (np.abs(values - whole) > _ROUNDING_ERROR * whole)
    if is_bad.any():
        table.report(
            error_code,
            f"'{text}' must be a whole number of 0 or more, but is {values[is_bad][0]:.15g} in "
            f"{table.name_rows(is_bad)}. {advice}",
        )
    is_too_large = whole > limits.COUNTED_CHOICES
    if is_too_large.any():
        detail = f"'{text}' is over the limit of {limits.COUNTED_CHOICES:,} in {table.name_rows(is_too_large)}."
        raise TooLargeError("too_large", detail)
    return np.where(is_bad, 0, whole).astype(np.int64)


def _check_total(choices: float) -> None:
    if choices > limits.COUNTED_CHOICES:
        detail = f"The table stands for {choices:.3g} choices; the limit is {limits.COUNTED_CHOICES:,}."
        raise TooLargeError("too_large", detail)


def _check_available(grid: Grid, took_unavailable: Mask, subject: str) -> None:
    """Report these tasks, but for those in which nothing is available, which have a report of their own."""
    if not took_unavailable.any():
        return
    impossible = took_unavailable & grid.available.any(axis=1)
    if impossible.any():
        grid.tasks.table.report(
            "chosen_unavailable",
            f"{subject} is unavailable in {grid.tasks.name(impossible)}. "
            "Correct the availability, or drop those tasks with data.filter.",
        )
