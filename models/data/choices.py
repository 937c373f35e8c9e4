"""Hold checked choice tasks as arrays, which is the one form that training and every query work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .grid import Grid
from .inputs import Input, Inputs
from .nesting import Memberships
from .observations import Observations
from .tasks import Tasks, check_array_size


class InputValues(NamedTuple):
    column: Input
    values: np.ndarray  # [N,J] for an attribute, [N,1] for context
    needed: np.ndarray  # The cells in which the model reads the column, [N,J].


@dataclass(frozen=True)
class Choices:
    grid: Grid  # Where in the table each value came from.
    inputs: Inputs
    attributes: np.ndarray  # [N,J,A] A value that no term reads is meaningless.
    context: np.ndarray  # [N,C]
    codes: np.ndarray  # The model's code for each alternative, [N,J].
    weight: np.ndarray  # What a task weighs in a summary: the weight of each copy times their number, [N].
    copy_weight: np.ndarray  # The value of `data.weight`, [N].
    memberships: Memberships | None = None  # The nests that a scenario gives its new alternatives.

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def tasks(self) -> Tasks:
        return self.grid.tasks

    @property
    def available(self) -> np.ndarray:
        return self.grid.available

    @property
    def observations(self) -> Observations:
        """Only a table that was read with its choices has them."""
        assert self.grid.observations is not None
        return self.grid.observations

    def columns(self) -> Iterator[InputValues]:
        """Yield each attribute and then each context column, with its values."""
        attributes = self.attributes.transpose(2, 0, 1)  # [A,N,J]
        context = self.context.T[..., None]  # [C,N,1]
        needs = self.inputs.needs(self.grid)
        for column, values, needed in zip(self.inputs.columns, [*attributes, *context], needs, strict=True):
            yield InputValues(column, values, needed)

    def people(self) -> np.ndarray:
        """Return each task's person, [N], numbered in order of id. With no person column, each task is a person."""
        data = self.tasks.data
        if data.person:
            return self.tasks.units(data.person, "person")
        if data.task:
            return self.tasks.units(data.task, "person")
        return np.arange(len(self))


def read_choices(grid: Grid, inputs: Inputs) -> Choices:
    """Read what the model needs, and report bad values. Call it inside `problems.together()` to hear of them all."""
    tasks = grid.tasks
    check_array_size(grid.available.size * len(inputs.attributes))
    needs = inputs.needs(grid)  # The two loops below take its items in turn.

    # The shape is [N,J,A], but each attribute lies in one piece in memory.
    attributes = np.empty((len(inputs.attributes), *grid.available.shape)).transpose(1, 2, 0)
    for position, column in enumerate(inputs.attributes):
        needed_cells = next(needs)
        attributes[..., position] = grid.read(column.read, needed_cells, f"'{column.name}'")

    context = np.empty((len(tasks), len(inputs.context)))
    for position, column in enumerate(inputs.context):
        needed_tasks = next(needs).any(axis=1)
        what = (
            f"'{column.name}', which utility_scale reads," if column.scales else f"The characteristic '{column.name}'"
        )
        context[:, position] = tasks.read(column.read, needed_tasks, what)

    copy_weight = _read_weights(tasks)
    weight = copy_weight if grid.frequency is None else copy_weight * grid.frequency
    if copy_weight.any() and not weight.any() and not tasks.table.problems:
        tasks.table.report("bad_weight", "Every task has a weight, a frequency or a total count of 0.")
    return Choices(grid, inputs, attributes, context, inputs.codes_in(grid), weight, copy_weight)


def _read_weights(tasks: Tasks) -> np.ndarray:
    text = tasks.data.weight
    if text is None:
        return np.ones(len(tasks))
    table = tasks.table
    problems_before = len(table.problems)
    weight = tasks.numbers(text, "The weight")
    was_readable = len(table.problems) == problems_before  # If it was not, its zeros may be stand-ins.
    if (weight < 0).any():
        table.report("bad_weight", f"The weight '{text}' is negative in {tasks.name(weight < 0)}.")
    elif was_readable and not weight.any():
        table.report("bad_weight", f"The weight '{text}' is 0 in every row.")
    return weight
