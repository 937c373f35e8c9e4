"""Marginal utilities, by central differences of the graph's `base` and `loadings`."""

from typing import NamedTuple

import numpy as np

from ..data.choices import Choices
from ..errors import InputError, suggest
from ..spec.labels import column_key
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
    if any(column.characteristic and _same(column.name, name) for column in inputs.context):
        reason = "shapes tastes, so utility has no slope in it alone."
    elif readers:
        with np.errstate(all="ignore"):
            values = design.scope(choices).number(name, True)
        applies = [inputs.applies(target, choices.codes) for target in {target for _, target in readers}]
        enters = choices.available & np.any(applies, axis=0)
        return Attribute(name, np.where(enters, values, 0.0), enters)
    elif any(_same(column.name, name) for column in inputs.attributes) or name in inputs.variables:
        reason = "enters utility only through comparisons or categories, so it has no slope."
    elif any(_same(column.name, name) for column in inputs.context):
        reason = "is a column of the task, not an attribute. To vary it, list it in data.attributes and fit again."
    else:
        reason = f"enters no utility. {suggest(name, engine.can.sensitivities)}"
    raise InputError("unknown_attribute", f"'{asked}' {reason}")


def _same(first: str, second: str) -> bool:
    return column_key(first) == column_key(second)


def slopes(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute, moved: np.ndarray) -> np.ndarray:
    """[N,J,F+1]: how each utility's loadings and base respond when the `moved` alternatives' attribute rises."""
    size = np.abs(attribute.values[tasks])
    step = _STEP * np.maximum(size, _smallest_size(engine, attribute.name, size))
    nudge = np.zeros((*step.shape, len(engine.inputs.attributes) + len(engine.inputs.variables)))
    nudge[..., engine.inputs.nudges[attribute.name]] = step * moved
    sides = []
    for sign in (1, -1):
        base, loadings = engine.run(("base", "loadings"), choices, tasks, nudge=sign * nudge)
        sides.append(np.concatenate([loadings, base[..., None]], axis=-1))
    width = step if moved.all() else step[:, moved]
    with np.errstate(invalid="ignore"):
        return (sides[0] - sides[1]) / (2 * width[..., None])


def _smallest_size(engine: Engine, name: str, size: np.ndarray) -> np.ndarray:
    """Keeps the step of a value at or near 0 clear of rounding error."""
    position, attributes = engine.inputs.nudges[name], engine.inputs.attributes
    scale = attributes[position].high - attributes[position].low if position < len(attributes) else 1.0
    return np.where(size > 0, 1e-4, 1e-1) * (scale or 1.0)


def own_slopes(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute) -> np.ndarray:
    """[N,J,F+1]: each utility's slope in its own alternative's attribute."""
    slots = choices.available.shape[1]

    def work(chunk: np.ndarray) -> list[np.ndarray]:
        if engine.can.separable:
            return [slopes(engine, choices, chunk, attribute, np.ones(slots, dtype=bool))]
        moves = enumerate(np.eye(slots, dtype=bool))
        return [np.stack([slopes(engine, choices, chunk, attribute, moved)[:, slot] for slot, moved in moves], axis=1)]

    found = joined(work, tasks, slots * max(len(engine.design.coefficients), 64))[0]
    return np.where(attribute.enters[tasks, :, None], found, 0.0)


def per_draw(slope: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """[N,J,F+1] and [N,F,R] to [N,J,R]."""
    return slope[..., :-1] @ factors + slope[..., -1:]
