"""Learn a model's inputs from its spec and its training data: the columns, the alternatives, the levels and ranges."""

from typing import NamedTuple

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..data.grid import Grid
from ..data.inputs import Input, Inputs
from ..data.tasks import Mask, labels_present
from ..errors import InputError, TooLargeError, suggest
from ..spec.data import DataSpec
from ..spec.expressions import Use, quote, uses_through
from ..spec.labels import column_key, distinct_labels, label_key
from ..spec.spec import EVERY, Spec


class _Reading(NamedTuple):
    """Each way of reading a name is an input of its own."""

    name: str
    is_attribute: bool  # An attribute, or else context.
    is_category: bool  # A category, or else a number.


def learn_inputs(spec: Spec, grid: Grid) -> Inputs:
    """Learn all but the ranges, which must wait for the split. Report empty cells that a category needs."""
    data = spec.data
    _check_alternatives_exist(spec, grid)
    columns = _columns(spec)
    names_an_alternative = any(name not in (EVERY, data.outside_option) for name in spec.utilities)
    columns_read = {column_key(reading.name) for reading in columns}
    reads_the_alternative = data.alternative is not None and column_key(data.alternative) in columns_read
    labelled = names_an_alternative or reads_the_alternative
    needs_codes = labelled or any(name != data.outside_option for name in spec.named_alternatives)
    any_alternatives = not needs_codes and not data.alternatives
    if any_alternatives:
        alternatives = [data.outside_option] if data.outside_option else []
    else:
        alternatives = _all_alternatives(spec, grid)
    inputs = Inputs(
        alternatives=alternatives,
        any_alternatives=any_alternatives,
        labelled=labelled,
        outside_option=data.outside_option,
        attributes=[column for reading, column in columns.items() if reading.is_attribute],
        context=[column for reading, column in columns.items() if not reading.is_attribute],
        variables=_variables_of_attributes(spec),
    )
    return _with_levels(inputs, grid)


def inputs_with_ranges(choices: Choices, train: np.ndarray) -> Inputs:
    """Return the inputs with the lowest and highest value that the model reads of each in the `train` tasks."""
    in_training = np.bincount(train, minlength=len(choices))[:, None] > 0  # [N,1]
    columns = []
    for column, values, needed in choices.columns():
        seen = np.broadcast_to(values, needed.shape)[needed & in_training]
        if len(seen) == 0:
            columns.append(column)
        else:
            columns.append(column.model_copy(update={"low": float(seen.min()), "high": float(seen.max())}))
    return _with_columns(choices.inputs, columns)


def _columns(spec: Spec) -> dict[_Reading, Input]:
    """List what the utilities read, in order of first use, and then what else shapes tastes or sets the scale."""
    targets_by_reading: dict[_Reading, list[str]] = {}
    for target, uses in _uses_by_target(spec).items():
        for use in uses:
            if _is_computed(spec.data, use):
                continue
            reading = _Reading(use.name, _is_attribute(spec.data, use.name), is_category=use.kind == "label")
            targets = targets_by_reading.setdefault(reading, [])
            if target not in targets:
                targets.append(target)

    characteristics = [
        _Reading(name, is_attribute=False, is_category=spec.characteristics[name] == "category")
        for name in spec.model.characteristics_used(list(spec.characteristics))
    ]
    of_scale = [
        _Reading(use.name, is_attribute=False, is_category=use.kind == "label")
        for use in spec.scale_uses
        if not _is_computed(spec.data, use)
    ]
    for reading in characteristics + of_scale:
        targets_by_reading.setdefault(reading, [])

    return {
        reading: Input(
            name=reading.name,
            levels=[] if reading.is_category else None,
            utilities=targets,
            characteristic=reading in characteristics,
            scales=reading in of_scale,
        )
        for reading, targets in targets_by_reading.items()
    }


def _uses_by_target(spec: Spec) -> dict[str, list[Use]]:
    """A column that makes nests is read for every alternative, as a label."""
    uses = {target: spec.uses(target) for target in spec.targets}
    for nest in spec.nests.values():
        if nest.by:
            uses.setdefault(EVERY, []).append(Use(nest.by, "label"))
    return uses


def _variables_of_attributes(spec: Spec) -> list[str]:
    """List the variables that the model computes from attributes, in order of first use."""
    names = []
    for target in spec.targets:
        for use in spec.uses(target):
            if _is_computed(spec.data, use) and _is_attribute(spec.data, use.name):
                names.append(use.name)
    return list(dict.fromkeys(names))


def _is_computed(data: DataSpec, use: Use) -> bool:
    """The model computes a variable that it reads as a number. A variable that it reads as a label is an input."""
    return use.name in data.variables and use.kind != "label"


def _is_attribute(data: DataSpec, name: str) -> bool:
    """Return whether a name can differ between a task's alternatives. In a long table, every name can."""
    if data.layout == "long":
        return True
    text = data.variables.get(name, quote(name))
    return any(use.name in data.attributes for use in uses_through(text, data.variables))


def _check_alternatives_exist(spec: Spec, grid: Grid) -> None:
    availability = spec.data.availability
    with_conditions = list(availability) if isinstance(availability, dict) else []
    present = {label_key(name) for name in grid.names}
    for name in spec.named_alternatives + with_conditions:
        if label_key(name) not in present:
            detail = f"The table has no alternative '{name}'. {suggest(name, grid.names)}"
            raise InputError("unknown_alternative", detail)
    for name in spec.nests:
        if label_key(name) in present:
            raise InputError("invalid_field", f"nests.{name}: an alternative has that name. Rename the nest.")


def _all_alternatives(spec: Spec, grid: Grid) -> list[str]:
    """List the grid's alternatives in its order. Where the spec names one, the spec's spelling wins."""
    if len(grid.names) > limits.ALTERNATIVES:
        raise TooLargeError("too_large", f"A model may name at most {limits.ALTERNATIVES:,} alternatives.")
    if spec.data.alternatives:
        return grid.names
    return distinct_labels(grid.names, preferred=spec.named_alternatives)


def _with_levels(inputs: Inputs, grid: Grid) -> Inputs:
    """Give each category the labels of the cells in which the model reads it."""
    columns = []
    for position, (column, needed) in enumerate(zip(inputs.columns, inputs.needs(grid), strict=True)):
        if column.levels is None:
            columns.append(column)
            continue
        if position < len(inputs.attributes):
            labels = _labels_of_cells(grid, column.name, needed)
        else:
            labels = _labels_of_tasks(grid, column.name, needed)
        levels = distinct_labels(labels)
        if len(levels) > limits.LEVELS:
            raise TooLargeError(
                "too_large",
                f"'{column.name}' has {len(levels):,} levels; the limit for a category is "
                f"{limits.LEVELS:,}. Group them, or use it as a number.",
            )
        columns.append(column.model_copy(update={"levels": levels}))
    return _with_columns(inputs, columns)


def _labels_of_cells(grid: Grid, name: str, needed: np.ndarray) -> list[object]:
    """List the labels in the `needed` cells [N,J]. An outside option with no row of its own takes its task's label."""
    labels = []
    for view in grid.views:
        labels += labels_present(view.table, name, needed[view.tasks, view.slots])
    return labels + _labels_of_tasks(grid, name, needed & grid.added)


def _labels_of_tasks(grid: Grid, name: str, needed: np.ndarray) -> list[object]:
    """List the labels in all the rows of the tasks that have a `needed` cell [N,J]."""
    needed_tasks: Mask = needed.any(axis=1)
    return labels_present(grid.tasks.table, name, needed_tasks[grid.tasks.of_row])


def _with_columns(inputs: Inputs, columns: list[Input]) -> Inputs:
    """Return a copy of the inputs with other `columns`: the attributes, and then the context."""
    attribute_count = len(inputs.attributes)
    return inputs.model_copy(update={"attributes": columns[:attribute_count], "context": columns[attribute_count:]})
