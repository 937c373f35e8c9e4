"""Marginal utilities, by central differences of the graph's `base` and `loadings`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..data.choices import Choices
from ..data.inputs import Input, Inputs
from ..errors import InputError, some, suggest
from ..spec.labels import column_key, label_key, to_number
from .engine import Engine, joined

_STEP = 1e-5  # relative to the attribute's value


class Attribute(NamedTuple):
    """Something that utility has a slope in."""

    name: str
    values: np.ndarray  # [N,J]
    enters: np.ndarray  # [N,J]


def find_attribute(engine: Engine, choices: Choices, asked: str) -> Attribute:
    """Refuse an attribute whose slope is zero by construction: zero would be no answer."""
    inputs, design = engine.inputs, engine.design
    name = next((known for known in [asked, *inputs.nudges] if known in inputs.nudges and _same(known, asked)), asked)
    readers = design.readers(name) if name in inputs.nudges else []
    if shapes_tastes(inputs, name):
        reason = "shapes tastes, so utility has no slope in it alone."
    elif readers:
        with np.errstate(all="ignore"):
            values = design.scope(choices).number(name, True)
        applies = [inputs.applies(target, choices.codes) for target in {target for _, target in readers}]
        enters = choices.available & np.any(applies, axis=0)
        return Attribute(name, np.where(enters, values, 0.0), enters)
    elif any(_same(column.name, name) for column in inputs.attributes) or name in inputs.variables:
        reason = "enters utility only through comparisons or categories, so it has no slope."
    else:
        reason = why_no_attribute(inputs, name, engine.capabilities.sensitivities)
    raise InputError("unknown_attribute", f"'{asked}' {reason}")


def shapes_tastes(inputs: Inputs, name: str) -> bool:
    return any(column.characteristic and _same(column.name, name) for column in inputs.context)


def why_no_attribute(inputs: Inputs, name: str, attributes: Iterable[str]) -> str:
    if any(_same(column.name, name) for column in inputs.context):
        return "is a column of the task, not an attribute. To vary it, list it in data.attributes and fit again."
    return f"enters no utility. {suggest(name, attributes)}"


def _same(first: str, second: str) -> bool:
    return column_key(first) == column_key(second)


def slopes(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute, moved: np.ndarray) -> np.ndarray:
    """[N,J,F+1]: how each utility's loadings and base respond when the `moved` alternatives' attribute rises."""
    size = np.abs(attribute.values[tasks])
    step = _STEP * np.maximum(size, _smallest_size(engine, attribute.name, size))
    nudge = np.zeros((*step.shape, len(engine.inputs.attributes) + len(engine.inputs.variables)))
    nudge[..., engine.inputs.nudges[attribute.name]] = step * moved
    sides = [_utility(engine, choices, tasks, nudge=sign * nudge) for sign in (1, -1)]
    width = step if moved.all() else step[:, moved]
    with np.errstate(invalid="ignore"):
        return (sides[0] - sides[1]) / (2 * width[..., None])


def _smallest_size(engine: Engine, name: str, size: np.ndarray) -> np.ndarray:
    """Keeps the step of a value at or near 0 clear of rounding error."""
    position, attributes = engine.inputs.nudges[name], engine.inputs.attributes
    scale = attributes[position].high - attributes[position].low if position < len(attributes) else 1.0
    return np.where(size > 0, 1e-4, 1e-1) * (scale or 1.0)


def _utility(engine: Engine, choices: Choices, tasks: np.ndarray, **given: np.ndarray) -> np.ndarray:
    base, loadings = engine.run(("base", "loadings"), choices, tasks, **given)
    return np.concatenate([loadings, base[..., None]], axis=-1)


def _own(engine: Engine, tasks: np.ndarray, enters: np.ndarray, change: Callable[..., np.ndarray]) -> np.ndarray:
    """Each utility's `change(tasks, moved)` when only its own alternative moves."""
    slots = enters.shape[1]

    def work(chunk: np.ndarray) -> list[np.ndarray]:
        if engine.capabilities.separable:
            return [change(chunk, np.ones(slots, dtype=bool))]
        return [np.stack([change(chunk, moved)[:, j] for j, moved in enumerate(np.eye(slots, dtype=bool))], axis=1)]

    found = joined(work, tasks, slots * max(len(engine.design.coefficients), 16))[0]
    return np.where(enters[tasks, :, None], found, 0.0)


def own_slopes(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute) -> np.ndarray:
    """[N,J,F+1]: each utility's slope in its own alternative's attribute."""
    return _own(engine, tasks, attribute.enters, lambda chunk, moved: slopes(engine, choices, chunk, attribute, moved))


class Jump:
    """A whole step of an attribute, through comparisons and categories too."""

    def __init__(self, engine: Engine, choices: Choices, name: str, start: float | str, end: float | str) -> None:
        columns = list(enumerate(choices.columns()))
        own = [(position, column, needed) for position, (column, _, needed) in columns if _same(column.name, name)]
        if not own or any(column.characteristic for _, column, _ in own):
            known = [column.name for _, (column, _, _) in columns if not column.characteristic]
            raise InputError(
                "unknown_attribute", f"'{name}' is no attribute that a utility reads. {suggest(name, known)}"
            )
        self.name, self._choices = own[0][1].name, choices
        self.enters = np.logical_or.reduce([needed for _, _, needed in own])
        self.in_words = f"V with {name} = {end} less V with {name} = {start}"
        self._ends = [{position: _coded(column, value) for position, column, _ in own} for value in (end, start)]

    def differences(self, engine: Engine) -> np.ndarray:
        """[N,J,F+1]."""
        choices, attributes = self._choices, len(engine.inputs.attributes)

        def at(values: dict[int, float], tasks: np.ndarray, moved: np.ndarray) -> np.ndarray:
            given = {"attributes": choices.attributes[tasks], "context": choices.context[tasks]}
            for position, value in values.items():
                if position < attributes:
                    given["attributes"][:, moved, position] = value
                else:
                    given["context"][:, position - attributes] = value
            return _utility(engine, choices, tasks, **given)

        def change(tasks: np.ndarray, moved: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                return at(self._ends[0], tasks, moved) - at(self._ends[1], tasks, moved)

        return _own(engine, np.arange(len(choices)), self.enters, change)


def _coded(column: Input, value: float | str) -> float:
    code = to_number(str(value)) if column.levels is None else column.codes.get(label_key(value), np.nan)
    if np.isnan(code):
        wanted = "a number" if column.levels is None else f"one of {some(column.levels, 12)}"
        raise InputError("unknown_category", f"'{value}' is not a value of '{column.name}'. Give {wanted}.")
    return code


def per_draw(slope: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """[N,J,F+1] and [N,F,R] to [N,J,R]."""
    return slope[..., :-1] @ factors + slope[..., -1:]
