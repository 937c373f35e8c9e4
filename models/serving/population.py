"""The tasks that a question is about, read with the same checks as the training data."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices, read_choices
from ..data.grid import Grid
from ..data.inputs import Inputs
from ..data.layouts import lay_out
from ..data.responses import with_frequencies
from ..data.table import Table
from ..errors import DOUBTS, InputError, Problem, TooLargeError
from ..spec.data import Columns, DataSpec
from ..spec.expressions import Formula, quote, uses_through
from ..spec.section import Section
from ..stored.manifest import Notice
from ..summaries.sampling import LEVEL, Level
from .engine import Engine


# A query inherits from one of these three, which add its options in turn: which rows, their weights, and intervals.
class Rows(Section):
    counts_tasks: ClassVar[bool] = False  # Whether the answer adds tasks up, so that their weights matter.

    filter: Formula | None = None
    person: Columns = Field(default=[], examples=[[]])
    """Left out: the spec's person columns, where the table has them."""
    task: Columns = Field(default=[], examples=[[]])


class Population(Rows):
    weight: Formula | None = None
    """Left out: the spec's weight where the table has its columns, and else 1.

    The spec's is multiplied by each task's frequency and total count. On the training data, so is any other.
    """


class Intervals(Section):
    uncertainty: bool = False
    """Give intervals."""
    level: Level = LEVEL
    """Of the intervals."""


class Selection(Intervals, Population):
    pass


def read_population(
    engine: Engine, source: Any, selection: Rows, tastes_only: bool = False, with_choices: bool = False
) -> Choices:
    """Read a table, or the training data if `source` is None. With `tastes_only`, only characteristics are needed."""
    is_training = source is None
    if is_training:
        if engine.training_table is None:
            raise InputError("no_rows", "Give a table: this model does not have its training data.")
        source = engine.training_table()

    data = engine.manifest.spec.data
    table = Table(source, data.variables)
    ids = id_columns(data, table, selection, all_optional=tastes_only)
    data = data.model_copy(
        update=ids | _filter_and_weight(data, table, selection, is_training) | _frequency(data, table)
    )
    if data.has_repeats and not (is_training or with_choices):
        data = _with_usable_repeats(data, table, selection)
    inputs = engine.inputs
    if tastes_only:
        data = _without_choice_sets(data, table)
        inputs = _only_characteristics(inputs)

    alternatives = None if inputs.any_alternatives else inputs.alternatives
    with table.problems.together():
        grid = lay_out(table, data, alternatives, with_choices)
        if is_training and engine.manifest.spec.data.has_repeats:
            grid = _with_training_frequencies(grid, table, engine.manifest.spec.data)
        elif data.has_repeats and not with_choices:
            grid = with_frequencies(grid, knows_availability=not tastes_only)
        return read_choices(grid, inputs)


def id_columns(data: DataSpec, table: Table, rows: Rows, all_optional: bool) -> dict[str, list[str]]:
    """Return the `person` and `task` columns that were asked for, or else the spec's.

    The spec's are dropped where the table lacks them. Only a long table's task must be there.
    """

    def columns(asked: list[str], in_spec: list[str], required: bool) -> list[str]:
        if asked:
            return asked
        if required or all(map(table.has, in_spec)):
            return in_spec
        return []

    return {
        "person": columns(rows.person, data.person, required=False),
        "task": columns(rows.task, data.task, required=data.layout == "long" and not all_optional),
    }


def _filter_and_weight(data: DataSpec, table: Table, selection: Rows, is_training: bool) -> dict[str, str | None]:
    """Return the question's filter and weight. The spec's own filter applies only to the training data."""
    condition = selection.filter
    weight = selection.weight if isinstance(selection, Population) else None
    if is_training and data.filter:
        condition = f"({data.filter}) and ({condition})" if condition else data.filter
    if not weight and (is_training or (selection.counts_tasks and _has_columns(table, data.weight, data))):
        weight = data.weight
    return {"filter": condition, "weight": weight}


def _frequency(data: DataSpec, table: Table) -> dict[str, None]:
    """Drop the spec's frequency where the table has none of its columns, so that each task of a history counts once."""
    return {} if any(map(table.has, _columns_of(data.frequency, data))) else {"frequency": None}


def _with_usable_repeats(data: DataSpec, table: Table, selection: Rows) -> DataSpec:
    """Keep the frequency and the counts where a new table has them, and the question leaves weights to the spec."""
    has_own_weight = isinstance(selection, Population) and selection.weight
    if has_own_weight or not selection.counts_tasks:
        return data.model_copy(update={"frequency": None, "response": "choice"})
    responses = data.attributes[data.choice].values() if data.choice in data.attributes else [quote(data.choice)]
    if all(_has_columns(table, response, data) for response in responses):
        return data
    return data.model_copy(update={"response": "choice"})


def _has_columns(table: Table, text: str | None, data: DataSpec) -> bool:
    return all(map(table.has, _columns_of(text, data)))


def _columns_of(text: str | None, data: DataSpec) -> list[str]:
    uses = uses_through(text, data.variables) if text else []
    return [use.name for use in uses if use.name not in data.variables]


def _with_training_frequencies(grid: Grid, table: Table, data: DataSpec) -> Grid:
    """Give each task the frequency that it had in the fit, even if the question's filter drops some of its counts."""
    fitted = lay_out(table, data, known=None, with_choices=True)
    assert fitted.frequency is not None
    by_row = np.zeros(len(table))
    by_row[fitted.tasks.table.rows] = fitted.frequency[fitted.tasks.of_row]
    return replace(grid, frequency=by_row[grid.tasks.table.rows[grid.tasks.first_row]])


def _without_choice_sets(data: DataSpec, table: Table) -> DataSpec:
    """Drop availability. Where a long table lacks tasks or alternatives, read each row as a task of its own."""
    changes: dict[str, Any] = {"availability": {}}
    if data.layout == "long" and not (data.task and table.has(str(data.alternative))):
        changes |= {"layout": "wide", "alternatives": {"any": 0}, "task": []}
    return data.model_copy(update=changes)


def _only_characteristics(inputs: Inputs) -> Inputs:
    """Return inputs that no utility reads, so that a table needs only the columns that shape tastes."""
    context = [column.model_copy(update={"utilities": [], "scales": False}) for column in inputs.context]
    return inputs.model_copy(update={"attributes": [], "context": context})


def doubts(engine: Engine) -> list[Notice]:
    """Return the warnings from the fit that every answer repeats."""
    return [notice for notice in engine.manifest.warnings if notice.code in DOUBTS]


def warnings_for(engine: Engine, choices: Choices, *expressions: str) -> list[Notice]:
    """Return the warnings for an answer. `expressions` are the question's own, beside its filter and weight."""
    problems = [] if engine.capabilities.extrapolates else _far_outside(choices)
    data = choices.tasks.data
    written = " ".join(text for text in [data.filter, data.weight, *expressions] if text)
    if written:
        problems += [problem for label, problem in choices.tasks.table.unmatched.items() if label in written]
    return doubts(engine) + Notice.of(problems)


def _far_outside(choices: Choices) -> list[Problem]:
    problems = []
    for column, values, needed in choices.columns():
        if column.levels is not None:
            continue
        low, high = column.usual_range
        far = ((values < low) | (values > high)) & needed  # [N,J]
        if far.any():
            detail = (
                f"'{column.name}' is far outside its training range, {column.low:g} to {column.high:g}, in "
                f"{choices.tasks.name(far.any(axis=1))}. A network's answer there is a guess."
            )
            problems.append(Problem("outside_training_range", detail))
    return problems


def distinct_rows(*parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one example of each distinct row, and which example each row equals.

    The rows are the last axes of float arrays, side by side; the other axes broadcast. Rows are compared by a hash
    of their bits, so the order of the examples is set by content alone.
    """
    random = np.random.default_rng(0)
    hashes = np.uint64(0)
    for values in parts:
        words = np.ascontiguousarray(values + 0.0).view(np.uint32).astype(np.uint64)  # Adding 0 turns -0 into 0.
        odd_multipliers = random.integers(2**63, size=words.shape[-1], dtype=np.uint64) * 2 + 1
        hashes = hashes + words @ odd_multipliers
    _, examples, example_of_row = np.unique(np.ravel(hashes), return_index=True, return_inverse=True)
    return examples, example_of_row


def listed_alternatives(choices: Choices) -> dict[str, int]:
    """Map each alternative's name to its code, unless there are too many to list, as with a product id in every row."""
    names = choices.grid.names
    if len(names) > limits.ALTERNATIVES:
        return {}
    return {name: code for code, name in enumerate(names)}


def check_reply_size(numbers: int) -> None:
    if numbers > limits.REPLY_NUMBERS:
        raise TooLargeError(
            "too_large", f"The reply would hold over {limits.REPLY_NUMBERS:,} numbers. Ask about fewer rows at once."
        )
