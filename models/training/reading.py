"""Read all that a fit needs from a table's cells, and raise the mistakes in them together."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.choices import Choices, read_choices
from ..data.grid import Grid
from ..data.layouts import lay_out
from ..data.table import Table
from ..spec.spec import Spec
from .consistency import check_people
from .learning import learn_inputs
from .units import Units, find_clusters, find_people


class TrainingTable(NamedTuple):
    choices: Choices
    person: np.ndarray  # [N]
    people: Units
    clusters: Units
    correction: np.ndarray | None  # [N,J]


def read_training_table(table: Any, spec: Spec) -> TrainingTable:
    whole = Table(table, spec.data.variables)
    with whole.problems.together():
        choices = _read_training_choices(whole, spec)
        person = choices.people()
        cluster = choices.tasks.units(spec.data.cluster, "cluster") if spec.data.cluster else person
        for name in spec.characteristics:
            choices.tasks.table.column(name)  # A misspelt one is a mistake even where the model would not read it.
        _check_parameters_are_no_columns(spec, whole)
        correction = _read_correction(spec, choices.grid)
        if not whole.problems:  # The stand-ins for bad cells would seem to vary within people.
            check_people(spec, choices, person, cluster)
    people = find_people(choices, person)
    return TrainingTable(choices, person, people, find_clusters(choices, cluster, people), correction)


def _read_training_choices(whole: Table, spec: Spec) -> Choices:
    """Arrange the table as tasks by alternatives, learn which columns the model reads, and read them."""
    grid = lay_out(whole, spec.data, known=None, with_choices=True)
    inputs = learn_inputs(spec, grid)
    if not inputs.any_alternatives:
        grid = replace(grid, names=inputs.alternatives)  # Take the spec's spelling of each alternative.
    return read_choices(grid, inputs)


def _check_parameters_are_no_columns(spec: Spec, table: Table) -> None:
    """A parameter would hide a column of the same name from every expression."""
    for name in spec.parameters:
        if name in table.source.names:
            table.report("invalid_field", f"parameters.{name}: the table has a column of that name. Rename one.")


def _read_correction(spec: Spec, grid: Grid) -> np.ndarray | None:
    text = spec.data.sampling_correction
    if text is None:
        return None
    has_row = grid.available & ~grid.added  # An outside option that has no row was not sampled.
    return grid.read(lambda table, needed: table.numbers(text, needed), has_row, "data.sampling_correction")
