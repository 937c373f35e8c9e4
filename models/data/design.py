"""From attributes and context to the terms that coefficients multiply and the covariates that shape tastes.

The same code runs on NumPy for training and on torch inside the exported graph.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import InputError, TooLargeError, suggest
from ..spec.expressions import Array, Expression, flag, parse, uses_through
from ..spec.labels import label_key
from ..spec.spec import Spec
from .choices import Choices
from .inputs import Input, Inputs
from .tasks import Mask, check_cells

_BLOCK_CELLS = 2**17  # which stay in the processor's cache


class Part(NamedTuple):
    """One appearance of a coefficient in the utilities."""

    target: str
    expression: Expression
    level: str | None


class Design:
    def __init__(self, spec: Spec, inputs: Inputs) -> None:
        self.inputs = inputs
        self.definitions = spec.data.variables
        self.parts: dict[str, list[Part]] = {}  # by coefficient
        for target, terms in spec.utilities.items():
            for coefficient, text in terms.items():
                for level in self._levels(parse(text)):
                    name = coefficient if level is None else f"{coefficient}[{level}]"
                    self.parts.setdefault(name, []).append(Part(target, parse(text), level))
        if len(self.parts) > limits.COEFFICIENTS:
            raise TooLargeError("too_large", f"A model may have at most {limits.COEFFICIENTS:,} coefficients.")
        self.coefficients = list(self.parts)
        self._covariates: dict[str, tuple[int, int | None]] = {}  # name to (context column, level's code)
        for position, column in enumerate(inputs.context):
            if column.characteristic and column.levels is None:
                self._covariates[column.name] = position, None
            elif column.characteristic:
                for code, level in list(enumerate(column.levels or []))[1:]:
                    self._covariates[f"{column.name}[{level}]"] = position, code
        self.covariate_names = list(self._covariates)

    def _levels(self, expression: Expression) -> list[str] | list[None]:
        if expression.category is None:
            return [None]
        name, base = expression.category
        columns = self.inputs.attributes + self.inputs.context
        column = next(column for column in columns if column.name == name and column.levels is not None)
        levels = column.levels or []
        if len(levels) < 2:
            raise InputError("not_identified", f"category({name}) needs two levels, and the data has {levels}.")
        if base is not None and label_key(base) not in column.codes:
            raise InputError("unknown_category", f"'{name}' has no level '{base}'. {suggest(base, levels)}")
        left_out = 0 if base is None else column.codes[label_key(base)]
        return [level for code, level in enumerate(levels) if code != left_out]

    def readers(self, name: str) -> list[tuple[str, str]]:
        """The (coefficient, entry of `utilities`) pairs whose term has a slope in `name`."""
        return self._readers.get(name, [])

    @cached_property
    def _readers(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = {}
        for coefficient, parts in self.parts.items():
            for part in parts:
                for name, kind in uses_through(part.expression.text, self.definitions):
                    if kind == "smooth":
                        found.setdefault(name, []).append((coefficient, part.target))
        return found

    def terms(self, scope: "Arrays", codes: Array, available: Array) -> Array:
        """[N,J,K], 0 wherever a term does not apply, whatever its expression gives there."""
        xp, columns = scope.xp, []
        zero = xp.asarray(0.0, dtype=xp.float64)
        targets = {part.target for parts in self.parts.values() for part in parts}
        applies = {target: available & self.inputs.applies(target, codes) for target in sorted(targets)}
        for parts in self.parts.values():
            values = [xp.where(applies[target], expression(scope, level), zero) for target, expression, level in parts]
            columns.append(sum(values[1:], values[0]))
        return xp.stack(columns, -1)

    def covariates(self, xp: Any, context: Array) -> Array:
        """[N,Z]: each number as it is, and a 0 or 1 for each level of a category but its first."""
        positions = xp.asarray([position for position, _ in self._covariates.values()], dtype=xp.int64)
        codes = xp.asarray([-1 if code is None else code for _, code in self._covariates.values()], dtype=xp.float64)
        values = context[:, positions]
        return xp.where(codes < 0, values, flag(xp, values == codes, values))

    def scope(self, choices: Choices) -> "Arrays":
        return Arrays(np, self, choices.attributes, choices.context)

    def checked_terms(self, choices: Choices) -> np.ndarray:
        """The terms of real tasks. Those that are not finite are refused."""
        check_cells(choices.available.size * len(self.coefficients))
        (tasks, slots), count = choices.available.shape, len(self.coefficients)
        terms: np.ndarray = np.empty((tasks, slots, count))
        size = max(_BLOCK_CELLS // slots // min(count, 16), 1)
        for block in (slice(start, start + size) for start in range(0, len(terms), size)):
            with np.errstate(all="ignore"):
                scope = Arrays(np, self, choices.attributes[block], choices.context[block])
                terms[block] = self.terms(scope, choices.codes[block], choices.available[block])
        if np.isfinite(terms).all():
            return terms
        broken: Mask = ~np.isfinite(terms).all(axis=1)
        with choices.tasks.table.problems.together():
            for position in np.flatnonzero(broken.any(axis=0)):
                name = self.coefficients[position]
                texts = ", ".join(dict.fromkeys(f"'{part.expression.text}'" for part in self.parts[name]))
                choices.tasks.table.report(
                    "not_finite",
                    f"The term of {name} ({texts}) has no finite value in {choices.tasks.name(broken[:, position])}. "
                    "Look for a logarithm of 0 or a division by 0 on an available alternative.",
                )
        return terms


class Arrays:
    """The model's input arrays as a scope. A nudge reaches arithmetic, never comparisons."""

    def __init__(self, xp: Any, design: Design, attributes: Array, context: Array, nudge: Array = None) -> None:
        self.xp, self._design = xp, design
        self._attributes, self._context, self._nudge = attributes, context, nudge
        self._numbers: dict[tuple[str, bool], Array] = {}

    def _find(self, name: str, labels: bool) -> tuple[Input, Array]:
        inputs = self._design.inputs
        for position, column in enumerate(inputs.attributes + inputs.context):
            if column.name == name and (column.levels is not None) == labels:
                in_context = position - len(inputs.attributes)
                if in_context < 0:
                    return column, self._attributes[:, :, position]
                return column, self._context[:, in_context].reshape(-1, 1)
        raise KeyError(name)

    def number(self, name: str, smooth: bool) -> Array:
        if (name, smooth) not in self._numbers:
            design = self._design
            if name in design.definitions:
                value = parse(design.definitions[name], smooth)(self)
            else:
                value = self._find(name, labels=False)[1]
            if smooth and self._nudge is not None and (position := design.inputs.nudges.get(name)) is not None:
                value = value + self._nudge[:, :, position]
            self._numbers[name, smooth] = value
        return self._numbers[name, smooth]

    def is_label(self, name: str, label: str) -> Array:
        column, codes = self._find(name, labels=True)
        return flag(self.xp, codes == column.codes.get(label_key(label), -2), codes)

    def is_empty(self, name: str) -> Array:
        raise AssertionError("The spec keeps empty() out of utilities.")
