"""Marginal utilities, by central differences of the graph's `base` and `loadings`.

Utility is linear in the factors, and so is its slope. A slope [N,J,F+1] therefore holds the change in each loading,
and then the change in the base. `per_draw` turns it into a number for each draw.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..data.choices import Choices
from ..data.inputs import Input, Inputs
from ..errors import InputError, some, suggest
from ..spec.labels import column_key, label_key, to_number
from .engine import Engine, joined

_RELATIVE_STEP = 1e-5

# A step is relative to the attribute's size, which counts as at least these shares of its range in training.
_LEAST_SIZE = 1e-4
_SIZE_OF_ZERO = 1e-1

_FEWEST_ELEMENTS_PER_CELL = 16

# From some tasks [N] and the slots [J] that move, to the changes in their utilities [N,J,F+1].
_Change = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Attribute(NamedTuple):
    """Something that utility has a slope in."""

    name: str
    values: np.ndarray  # [N,J]
    enters: np.ndarray  # [N,J], whether the cell's utility reads it


def find_attribute(engine: Engine, choices: Choices, asked: str) -> Attribute:
    """Find an attribute by name. Refuse one whose slope is zero by construction, since zero would be no answer."""
    inputs = engine.inputs
    name = _model_spelling(inputs, asked)
    readers = engine.design.readers(name) if name in inputs.nudges else []
    if shapes_tastes(inputs, name) or not readers:
        raise InputError("unknown_attribute", f"'{asked}' {_why_no_slope(engine, name)}")

    with np.errstate(all="ignore"):
        values = engine.design.scope(choices).number(name, smooth=True)
    targets = {target for _, target in readers}
    applies = [inputs.applies(target, choices.codes) for target in targets]
    enters = choices.available & np.any(applies, axis=0)
    return Attribute(name, np.where(enters, values, 0.0), enters)


def _model_spelling(inputs: Inputs, asked: str) -> str:
    if asked in inputs.nudges:
        return asked
    return next((name for name in inputs.nudges if _is_same_column(name, asked)), asked)


def _why_no_slope(engine: Engine, name: str) -> str:
    inputs = engine.inputs
    if shapes_tastes(inputs, name):
        return "shapes tastes, so utility has no slope in it alone."
    if name in inputs.variables or any(_is_same_column(column.name, name) for column in inputs.attributes):
        return "enters utility only through comparisons or categories, so it has no slope."
    return why_no_attribute(inputs, name, engine.capabilities.sensitivities)


def shapes_tastes(inputs: Inputs, name: str) -> bool:
    return any(column.characteristic and _is_same_column(column.name, name) for column in inputs.context)


def why_no_attribute(inputs: Inputs, name: str, attributes: Iterable[str]) -> str:
    """Finish a sentence that starts with a name which is not among the attributes."""
    if any(_is_same_column(column.name, name) for column in inputs.context):
        return "is a column of the task, not an attribute. To vary it, list it in data.attributes and fit again."
    return f"enters no utility. {suggest(name, attributes)}"


def _is_same_column(first: str, second: str) -> bool:
    return column_key(first) == column_key(second)


def proportional_changes(
    engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute, moved: np.ndarray
) -> np.ndarray:
    """Return dV/dlog(x) [N,J,F+1] as the attribute x rises by the same proportion in all the `moved` cells [N,J].

    A value of 0 does not move, so it adds nothing, even where its slope is infinite.
    """
    steps = _RELATIVE_STEP * attribute.values[tasks] * moved
    changes = _central_difference(engine, choices, tasks, attribute, steps) / (2 * _RELATIVE_STEP)
    return np.where(choices.available[tasks, :, None], changes, 0.0)


def _central_difference(
    engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute, steps: np.ndarray
) -> np.ndarray:
    """Return utility [N,J,F+1] with the attribute raised by the steps [N,J], less utility with it lowered by them."""
    inputs = engine.inputs
    nudge = np.zeros((*steps.shape, len(inputs.attributes) + len(inputs.variables)))
    nudge[..., inputs.nudges[attribute.name]] = steps
    above = _utility(engine, choices, tasks, nudge=nudge)
    below = _utility(engine, choices, tasks, nudge=-nudge)
    with np.errstate(invalid="ignore"):
        return above - below


def _step(inputs: Inputs, name: str, values: np.ndarray) -> np.ndarray:
    """Return a step for each value that is small beside it, yet clear of rounding error at or near 0."""
    size = np.abs(values)
    least_size = np.where(size > 0, _LEAST_SIZE, _SIZE_OF_ZERO) * _training_width(inputs, name)
    return _RELATIVE_STEP * np.maximum(size, least_size)


def _training_width(inputs: Inputs, name: str) -> float:
    """Return the width of an attribute's range in training, or 1 if it was constant or is a variable."""
    position = inputs.nudges[name]
    if position >= len(inputs.attributes):
        return 1.0
    column = inputs.attributes[position]
    return column.high - column.low if column.high != column.low else 1.0


def _utility(engine: Engine, choices: Choices, tasks: np.ndarray, **given: np.ndarray) -> np.ndarray:
    """Return the loadings and then the base, as [N,J,F+1]."""
    base, loadings = engine.run(("base", "loadings"), choices, tasks, **given)
    return np.concatenate([loadings, base[..., None]], axis=-1)


def linear_utilities(engine: Engine, choices: Choices) -> np.ndarray:
    """Return every utility as its loadings and then its base, [N,J,F+1]."""
    elements_each = choices.available.shape[1] * max(len(engine.design.coefficients), _FEWEST_ELEMENTS_PER_CELL)
    return joined(lambda tasks: [_utility(engine, choices, tasks)], np.arange(len(choices)), elements_each)[0]


def own_slopes(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute) -> np.ndarray:
    """Return each utility's slope [N,J,F+1] in its own alternative's attribute."""

    def change(chunk: np.ndarray, moved: np.ndarray) -> np.ndarray:
        steps = _step(engine.inputs, attribute.name, attribute.values[chunk])  # [N,J]
        return _central_difference(engine, choices, chunk, attribute, steps * moved) / (2 * steps[..., None])

    return _own_changes(engine, tasks, attribute.enters, change)


def _own_changes(engine: Engine, tasks: np.ndarray, enters: np.ndarray, change: _Change) -> np.ndarray:
    """Return each utility's change [N,J,F+1] when only its own alternative moves, or 0 where nothing `enters`."""
    slots = enters.shape[1]

    def work(chunk: np.ndarray) -> list[np.ndarray]:
        if engine.capabilities.separable:  # No utility reads another alternative, so all can move at once.
            return [change(chunk, np.ones(slots, dtype=bool))]
        by_slot = [change(chunk, np.arange(slots) == slot)[:, slot] for slot in range(slots)]
        return [np.stack(by_slot, axis=1)]

    elements_per_cell = max(len(engine.design.coefficients), _FEWEST_ELEMENTS_PER_CELL)
    (changes,) = joined(work, tasks, slots * elements_per_cell)
    return np.where(enters[tasks, :, None], changes, 0.0)


def per_draw(slope: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Evaluate a slope [N,J,F+1] at the factors [N,F,R], giving [N,J,R]."""
    return slope[..., :-1] @ factors + slope[..., -1:]


class _Match(NamedTuple):
    """An input that holds a column. There are two where utilities read it both as a number and as a label."""

    position: int  # Among the attributes and then the context.
    column: Input
    needed: np.ndarray  # [N,J]


class Jump:
    """A whole step of an attribute, which acts through comparisons and categories too."""

    def __init__(self, engine: Engine, choices: Choices, name: str, start: float | str, end: float | str) -> None:
        matches = [
            _Match(position, column, needed)
            for position, (column, _, needed) in enumerate(choices.columns())
            if _is_same_column(column.name, name)
        ]
        if not matches or any(match.column.characteristic for match in matches):
            columns = choices.inputs.attributes + choices.inputs.context
            known = [column.name for column in columns if not column.characteristic]
            raise InputError(
                "unknown_attribute", f"'{name}' is no attribute that a utility reads. {suggest(name, known)}"
            )
        self.name = matches[0].column.name
        self.enters = np.logical_or.reduce([match.needed for match in matches])  # [N,J]
        self.in_words = f"V with {name} = {end} less V with {name} = {start}"
        self._choices = choices
        self._end = {match.position: _as_input(match.column, end) for match in matches}
        self._start = {match.position: _as_input(match.column, start) for match in matches}

    def differences(self, engine: Engine, tasks: np.ndarray) -> np.ndarray:
        """Return each utility's change [N,J,F+1] when its own alternative's attribute goes from start to end."""

        def change(chunk: np.ndarray, moved: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                at_end = self._utility_at(engine, self._end, chunk, moved)
                at_start = self._utility_at(engine, self._start, chunk, moved)
                return at_end - at_start

        return _own_changes(engine, tasks, self.enters, change)

    def _utility_at(self, engine: Engine, values: dict[int, float], tasks: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """Return the utility [N,J,F+1] with the inputs at some positions set to these values."""
        attributes = self._choices.attributes[tasks]
        context = self._choices.context[tasks]
        first_context = len(engine.inputs.attributes)
        for position, value in values.items():
            if position < first_context:
                attributes[:, moved, position] = value
            else:
                context[:, position - first_context] = value
        return _utility(engine, self._choices, tasks, attributes=attributes, context=context)


def _as_input(column: Input, value: float | str) -> float:
    """Return a value as the graph takes it: a number, or the position of a level."""
    if column.levels is None:
        number = to_number(str(value))
        wanted = "a number"
    else:
        number = column.codes.get(label_key(value), np.nan)
        wanted = f"one of {some(column.levels, 12)}"
    if np.isnan(number):
        raise InputError("unknown_category", f"'{value}' is not a value of '{column.name}'. Give {wanted}.")
    return number
