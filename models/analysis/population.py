"""The tasks that a question is about, read with the same checks as the training data."""

from typing import Any, Self

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices, read_choices
from ..data.layouts import lay_out
from ..data.table import Table
from ..errors import InputError, Problem, TooLargeError
from ..manifest import Notice, Record
from ..spec.data import Columns
from ..spec.expressions import Formula
from ..spec.section import Section
from .engine import Engine

# Warnings about the fit that every answer repeats.
_DOUBTS = {"not_converged", "too_few_draws", "worse_than_mnl", "starts_disagree", "wrong_sign"}
_FAR = 0.5  # beyond the training range, as a share of its width


class Selection(Section):
    filter: Formula | None = None
    weight: Formula | None = None
    """Left out: the training weight on the training data, and 1 on any other table."""
    person: Columns = Field(default=[], examples=[[]])
    """Left out: the spec's person columns, where the table has them."""
    task: Columns = Field(default=[], examples=[[]])
    uncertainty: bool = False
    """Give 90% intervals."""


class Answer(Record):
    model: str | None = None
    """The exact version, where a registry served it."""
    warnings: list[Notice] = []
    uncertainty: str | None = None
    """How the intervals were made."""

    def with_method(self, engine: Engine, selection: Selection) -> Self:
        self.uncertainty = interval_method(engine, selection)
        return self


def interval_method(engine: Engine, selection: Selection) -> str | None:
    if not (selection.uncertainty and (made := engine.manifest.uncertainty)):
        return None
    return (
        f"Each 90% interval is the estimate plus or minus t times its standard deviation over {made.replicates} "
        f"{made.method} replicates. It is the uncertainty of that estimate, not the spread across people."
    )


def read_population(
    engine: Engine, source: Any, selection: Selection, tastes_only: bool = False, with_choices: bool = False
) -> Choices:
    """`source` is a table, or None for the training data. With `tastes_only`, it needs only characteristics."""
    data, inputs = engine.manifest.spec.data, engine.inputs
    changes: dict[str, Any] = {"filter": None, "weight": selection.weight}
    if source is None:
        if engine.training_table is None:
            raise InputError("no_rows", "Give a table: this model does not have its training data.")
        source, changes = engine.training_table(), {"weight": selection.weight or data.weight}
    table = Table(source, data.variables)
    for field in ("person", "task"):
        optional = field == "person" or data.layout == "wide" or tastes_only
        known = getattr(data, field)
        changes[field] = getattr(selection, field) or (known if not optional or all(map(table.has, known)) else [])
    if tastes_only:
        context = [column.model_copy(update={"utilities": []}) for column in inputs.context]
        inputs = inputs.model_copy(update={"attributes": [], "context": context})
        changes["availability"] = {}
        if data.layout == "long" and not (changes["task"] and table.has(str(data.alternative))):
            changes |= {"layout": "wide", "alternatives": {"any": 0}, "task": []}
    data = data.model_copy(update=changes)
    if selection.filter:
        data.filter = f"({data.filter}) and ({selection.filter})" if data.filter else selection.filter
    grid = lay_out(table, data, None if inputs.any_alternatives else inputs.alternatives, with_choices)
    choices = read_choices(grid, inputs)
    grid.tasks.table.raise_problems()
    return choices


def warnings_for(engine: Engine, choices: Choices) -> list[Notice]:
    found = [notice for notice in engine.manifest.warnings if notice.code in _DOUBTS]
    problems = [] if engine.can.extrapolates else _far_outside(choices)
    if choices.tasks.data.filter or choices.tasks.data.weight:
        own = f"{choices.tasks.data.filter} {choices.tasks.data.weight}"
        problems += [problem for label, problem in choices.tasks.table.unmatched.items() if label in own]
    return found + Notice.of(problems)


def _far_outside(choices: Choices) -> list[Problem]:
    problems = []
    for column, values, needed in choices.columns():
        margin = _FAR * (column.high - column.low)
        far = ((values < column.low - margin) | (values > column.high + margin)) & needed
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
