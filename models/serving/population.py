"""The tasks that a question is about, read with the same checks as the training data."""

from typing import Any

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices, read_choices
from ..data.layouts import lay_out
from ..data.table import Table
from ..errors import DOUBTS, InputError, Problem, TooLargeError
from ..spec.data import Columns, DataSpec
from ..spec.expressions import Formula
from ..spec.section import Section
from ..stored.manifest import Notice
from .engine import Engine


class Rows(Section):
    filter: Formula | None = None
    person: Columns = Field(default=[], examples=[[]])
    """Left out: the spec's person columns, where the table has them."""
    task: Columns = Field(default=[], examples=[[]])


class Population(Rows):
    weight: Formula | None = None
    """Left out: the training weight on the training data, and 1 on any other table."""


class Selection(Population):
    uncertainty: bool = False
    """Give 90% intervals."""


def id_columns(data: DataSpec, table: Table, rows: Rows, all_optional: bool) -> dict[str, list[str]]:
    """`person` and `task`: those asked for, or else the spec's. Only a long table's task must be there."""
    found = {}
    for field in ("person", "task"):
        optional = field == "person" or data.layout == "wide" or all_optional
        known = getattr(data, field)
        found[field] = getattr(rows, field) or (known if not optional or all(map(table.has, known)) else [])
    return found


def read_population(
    engine: Engine, source: Any, selection: Rows, tastes_only: bool = False, with_choices: bool = False
) -> Choices:
    """`source` is a table, or None for the training data. With `tastes_only`, it needs only characteristics."""
    data, inputs = engine.manifest.spec.data, engine.inputs
    weight = selection.weight if isinstance(selection, Population) else None
    changes: dict[str, Any] = {"filter": None, "weight": weight}
    if source is None:
        if engine.training_table is None:
            raise InputError("no_rows", "Give a table: this model does not have its training data.")
        source, changes = engine.training_table(), {"weight": weight or data.weight}
    table = Table(source, data.variables)
    changes |= id_columns(data, table, selection, tastes_only)
    if tastes_only:
        context = [column.model_copy(update={"utilities": []}) for column in inputs.context]
        inputs = inputs.model_copy(update={"attributes": [], "context": context})
        changes["availability"] = {}
        if data.layout == "long" and not (changes["task"] and table.has(str(data.alternative))):
            changes |= {"layout": "wide", "alternatives": {"any": 0}, "task": []}
    data = data.model_copy(update=changes)
    if selection.filter:
        data.filter = f"({data.filter}) and ({selection.filter})" if data.filter else selection.filter
    with table.problems.together():
        grid = lay_out(table, data, None if inputs.any_alternatives else inputs.alternatives, with_choices)
        return read_choices(grid, inputs)


def doubts(engine: Engine) -> list[Notice]:
    return [notice for notice in engine.manifest.warnings if notice.code in DOUBTS]


def warnings_for(engine: Engine, choices: Choices, *expressions: str) -> list[Notice]:
    """`expressions` are the question's own, beside its filter and weight."""
    problems = [] if engine.capabilities.extrapolates else _far_outside(choices)
    own = " ".join(filter(None, [choices.tasks.data.filter, choices.tasks.data.weight, *expressions]))
    problems += [problem for label, problem in choices.tasks.table.unmatched.items() if own and label in own]
    return doubts(engine) + Notice.of(problems)


def _far_outside(choices: Choices) -> list[Problem]:
    problems = []
    for column, values, needed in choices.columns():
        low, high = column.usual_range
        far = ((values < low) | (values > high)) & needed
        if column.levels is None and far.any():
            detail = (
                f"'{column.name}' is far outside its training range, {column.low:g} to {column.high:g}, in "
                f"{choices.tasks.name(far.any(axis=1))}. A network's answer there is a guess."
            )
            problems.append(Problem("outside_training_range", detail))
    return problems


def distinct_rows(*parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One example of each distinct row, and which example each row equals, in an order set by content alone.

    The rows are the last axes of float arrays, side by side; the other axes broadcast.
    """
    random, hashes = np.random.default_rng(0), np.uint64(0)
    for values in parts:
        words = np.ascontiguousarray(values + 0.0).view(np.uint32).astype(np.uint64)
        hashes = hashes + words @ (random.integers(2**63, size=words.shape[-1], dtype=np.uint64) * 2 + 1)
    _, examples, kinds = np.unique(np.ravel(hashes), return_index=True, return_inverse=True)
    return examples, kinds


def listed_alternatives(choices: Choices) -> dict[str, int]:
    """Name to code, or nothing where there are too many to list (such as a product id in every row)."""
    names = choices.grid.names
    return {name: code for code, name in enumerate(names)} if len(names) <= limits.ALTERNATIVES else {}


def check_reply_size(numbers: int) -> None:
    if numbers > limits.REPLY_NUMBERS:
        raise TooLargeError(
            "too_large", f"The reply would hold over {limits.REPLY_NUMBERS:,} numbers. Ask about fewer rows at once."
        )
