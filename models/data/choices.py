"""Checked choice tasks as arrays: the one form that training and every query work on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .inputs import Input, Inputs
from .tasks import Grid, Tasks, check_cells


@dataclass(frozen=True)
class Choices:
    grid: Grid  # where each value came from
    inputs: Inputs
    attributes: np.ndarray  # [N,J,A], meaningless where no term reads it
    context: np.ndarray  # [N,C]
    codes: np.ndarray  # [N,J], the model's code for each alternative
    weight: np.ndarray  # [N]

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def tasks(self) -> Tasks:
        return self.grid.tasks

    @property
    def available(self) -> np.ndarray:
        return self.grid.available

    def columns(self) -> Iterator[tuple[Input, np.ndarray, np.ndarray]]:
        """Each input with its values ([N,J], or [N,1] for context) and the cells [N,J] in which a term reads it."""
        values = [*self.attributes.transpose(2, 0, 1), *self.context.T[..., None]]
        return zip(self.inputs.attributes + self.inputs.context, values, self.inputs.needs(self.grid), strict=True)

    def people(self) -> np.ndarray:
        """Each task's person, numbered in order of id. With no person column, each task is its own."""
        data = self.tasks.data
        columns = data.person or data.task
        return self.tasks.units(columns, "person") if columns else np.arange(len(self))


def read_choices(grid: Grid, inputs: Inputs) -> Choices:
    """Read what the model needs."""
    tasks, needs = grid.tasks, inputs.needs(grid)
    check_cells(grid.available.size * len(inputs.attributes))
    attributes = np.empty((len(inputs.attributes), *grid.available.shape)).transpose(1, 2, 0)  # each in one piece
    for position, column in enumerate(inputs.attributes):
        attributes[..., position] = grid.read(column.read, next(needs), f"'{column.name}'")
    context = np.empty((len(tasks), len(inputs.context)))
    for position, column in enumerate(inputs.context):
        what = f"The characteristic '{column.name}'"
        context[:, position] = tasks.read(column.read, next(needs).any(axis=1), what)
    return Choices(grid, inputs, attributes, context, inputs.codes_in(grid), _weights(tasks))


def _weights(tasks: Tasks) -> np.ndarray:
    text = tasks.data.weight
    if text is None:
        return np.ones(len(tasks))
    reported = len(tasks.table.problems)
    weight = tasks.numbers(text, "The weight")
    if (weight < 0).any():
        tasks.table.report("bad_weight", f"The weight '{text}' is negative in {tasks.name(weight < 0)}.")
    elif not weight.any() and len(tasks.table.problems) == reported:
        tasks.table.report("bad_weight", f"The weight '{text}' is 0 in every row.")
    return weight
