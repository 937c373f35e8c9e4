"""Turn attributes and context into the terms that coefficients multiply and the covariates that shape tastes.

The same code runs on NumPy for training and on torch inside the exported graph. `xp` is the one in use.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import InputError, TooLargeError, suggest
from ..spec.conditions import Array, flag
from ..spec.expressions import Category, Expression, parse, uses_through
from ..spec.labels import label_key
from ..spec.spec import Spec
from .choices import Choices
from .inputs import Inputs
from .scope import ArrayScope
from .tasks import Mask, Tasks, check_array_size

PLUS = ""
_NUMBERS_PER_BLOCK = 2**17  # A block of this size stays in the processor's cache.
_MOST_TERMS_COUNTED = 16  # Blocks shrink no further for more terms than this.


class Part(NamedTuple):
    """A part is one appearance of a coefficient in the utilities."""

    target: str  # The entry of `utilities` that holds it.
    expression: Expression
    level: str | None  # In the expression, `category()` stands for the dummy of this level.


class _Covariate(NamedTuple):
    position: int  # Its column in the context.
    code: int  # The level whose dummy it is, or -1 for a column of numbers.


class Design:
    def __init__(self, spec: Spec, inputs: Inputs, values: dict[str, float] | None = None) -> None:
        """`values` are those of the declared parameters. Left out, each is at its start."""
        self.inputs = inputs
        self.values = spec.first_values if values is None else values
        self.definitions = spec.data.variables
        self.parts = _parts_by_coefficient(spec, inputs)
        if len(self.parts) > limits.COEFFICIENTS:
            raise TooLargeError("too_large", f"A model may have at most {limits.COEFFICIENTS:,} coefficients.")
        self.coefficients = list(self.parts)
        self.plus_parts = [Part(target, parse(text), level=None) for target, text in spec.plus.items()]
        self._scale = parse(spec.utility_scale) if spec.utility_scale else None
        self._reads_parameters = {text for text in spec.utility_expressions if spec.parameters_in([text])}
        self._covariates = _covariates_by_name(inputs)
        self.covariate_names = list(self._covariates)

    def readers(self, name: str) -> list[tuple[str, str]]:
        """Return the (coefficient, entry of `utilities`) pairs whose term has a slope in `name`.

        What `plus` adds has the coefficient PLUS.
        """
        return self._readers.get(name, [])

    @cached_property
    def _readers(self) -> dict[str, list[tuple[str, str]]]:
        readers: dict[str, list[tuple[str, str]]] = {}
        for coefficient, parts in [*self.parts.items(), (PLUS, self.plus_parts)]:
            for part in parts:
                for use in uses_through(part.expression.text, self.definitions):
                    if use.kind == "smooth":
                        readers.setdefault(use.name, []).append((coefficient, part.target))
        return readers

    def terms(self, scope: ArrayScope, codes: Array, available: Array, only: list[str] | None = None) -> Array:
        """Return the terms [N,J,K] of all the coefficients, or of `only` these."""
        parts_by_term = [self.parts[name] for name in only or self.coefficients]
        return scope.xp.stack(self._sums(parts_by_term, scope, codes, available), -1)

    def plus(self, scope: ArrayScope, codes: Array, available: Array) -> Array | None:
        """Return what is added to the utilities with no coefficient, [N,J], if anything is."""
        return self._sums([self.plus_parts], scope, codes, available)[0] if self.plus_parts else None

    def scale(self, scope: ArrayScope) -> Array | None:
        """Return what multiplies each task's utilities, [N,1], if anything does. It is NaN unless it is positive."""
        if self._scale is None:
            return None
        scale = self._scale(scope.of_tasks()) + scope.zero_by_task()
        return scope.xp.where(scale > 0, scale, math.nan)

    def _sums(self, groups: list[list[Part]], scope: ArrayScope, codes: Array, available: Array) -> list[Array]:
        """Add up each group of parts, [N,J]. A part is 0 wherever it does not apply, whatever its expression gives."""
        xp = scope.xp
        zero = xp.asarray(0.0, dtype=xp.float64)
        targets = {part.target for parts in groups for part in parts}
        applies = {target: available & self.inputs.applies(target, codes) for target in sorted(targets)}  # [N,J] each

        def value_of(part: Part) -> Array:
            cells = applies[part.target]
            own_scope = scope.within(cells) if part.expression.text in self._reads_parameters else scope
            return xp.where(cells, part.expression(own_scope, part.level), zero)

        # A start of 0 would add a node to the graph.
        return [sum(map(value_of, others), start=value_of(first)) for first, *others in groups]

    def covariates(self, xp: Any, context: Array) -> Array:
        """Return the covariates, [N,Z]: each number as it is, and a dummy for each level but a category's first."""
        positions = xp.asarray([covariate.position for covariate in self._covariates.values()], dtype=xp.int64)
        codes = xp.asarray([covariate.code for covariate in self._covariates.values()], dtype=xp.float64)
        values = context[:, positions]
        is_number = codes < 0
        dummies = flag(xp, values == codes, values)
        return xp.where(is_number, values, dummies)

    def scope(self, choices: Choices) -> ArrayScope:
        return ArrayScope(np, self, choices.attributes, choices.context)

    def checked_terms(self, choices: Choices) -> np.ndarray:
        """Return the terms of real tasks, [N,J,K]. Raise one error for all the terms that are not finite."""
        task_count, slot_count = choices.available.shape
        term_count = len(self.coefficients)
        check_array_size(task_count * slot_count * term_count)
        terms: np.ndarray = np.empty((task_count, slot_count, term_count))
        tasks_per_block = max(_NUMBERS_PER_BLOCK // slot_count // min(term_count, _MOST_TERMS_COUNTED), 1)
        for start in range(0, task_count, tasks_per_block):
            block = slice(start, start + tasks_per_block)
            scope = ArrayScope(np, self, choices.attributes[block], choices.context[block])
            with np.errstate(all="ignore"):
                terms[block] = self.terms(scope, choices.codes[block], choices.available[block])
        if not np.isfinite(terms).all():
            self._refuse_not_finite(terms, choices.tasks)
        return terms

    @np.errstate(all="ignore")
    def checked_plus(self, choices: Choices) -> np.ndarray:
        """Return what `plus` adds in real tasks, [N,J]."""
        plus = self.plus(self.scope(choices), choices.codes, choices.available)
        if plus is None:
            return np.zeros(choices.available.shape)
        if not np.isfinite(plus).all():
            _report_not_finite("plus", self.plus_parts, choices.tasks, which=~np.isfinite(plus).all(axis=1))
        return plus

    @np.errstate(all="ignore")
    def checked_scale(self, choices: Choices) -> np.ndarray:
        """Return the scale of real tasks, [N,1]."""
        scale = self.scale(self.scope(choices))
        if scale is None or self._scale is None:
            return np.ones((len(choices), 1))
        if not np.isfinite(scale).all():
            where = choices.tasks.name(~np.isfinite(scale[:, 0]))
            detail = f"utility_scale ('{self._scale.text}') must be a number above 0, and is not in {where}."
            choices.tasks.table.report("bad_scale", f"{detail} Check its columns, and its parameters' starts.")
        return scale

    def check(self, choices: Choices) -> None:
        """Name the term, the `plus` or the scale that has no finite value in some real tasks, if one has none."""
        self.checked_terms(choices)
        self.checked_plus(choices)
        self.checked_scale(choices)

    def _refuse_not_finite(self, terms: np.ndarray, tasks: Tasks) -> None:
        not_finite: Mask = ~np.isfinite(terms).all(axis=1)  # [N,K]
        with tasks.table.problems.together():
            for position in np.flatnonzero(not_finite.any(axis=0)):
                name = self.coefficients[position]
                _report_not_finite(f"The term of {name}", self.parts[name], tasks, which=not_finite[:, position])


def _report_not_finite(what: str, parts: list[Part], tasks: Tasks, which: Mask) -> None:
    texts = ", ".join(f"'{text}'" for text in dict.fromkeys(part.expression.text for part in parts))
    tasks.table.report(
        "not_finite",
        f"{what} ({texts}) has no finite value in {tasks.name(which)}. "
        "Look for a logarithm of 0 or a division by 0 on an available alternative.",
    )


def _parts_by_coefficient(spec: Spec, inputs: Inputs) -> dict[str, list[Part]]:
    """Collect each coefficient's parts. A term with `category()` has a coefficient for each level but the base."""
    parts: dict[str, list[Part]] = {}
    for target, terms in spec.utilities.items():
        for coefficient, text in terms.items():
            expression = parse(text)
            if expression.category is None:
                parts.setdefault(coefficient, []).append(Part(target, expression, level=None))
            else:
                for level in _levels_but_base(expression.category, inputs):
                    parts.setdefault(f"{coefficient}[{level}]", []).append(Part(target, expression, level))
    return parts


def _levels_but_base(category: Category, inputs: Inputs) -> list[str]:
    """Leave out the base level, which is the first unless the term names another."""
    name, base = category
    column = next(column for column in inputs.columns if column.name == name and column.levels is not None)
    levels = column.levels or []
    if len(levels) < 2:
        raise InputError("not_identified", f"category({name}) needs two levels, and the data has {levels}.")
    if base is None:
        return levels[1:]
    if label_key(base) not in column.codes:
        raise InputError("unknown_category", f"'{name}' has no level '{base}'. {suggest(base, levels)}")
    base_code = column.codes[label_key(base)]
    return [level for code, level in enumerate(levels) if code != base_code]


def _covariates_by_name(inputs: Inputs) -> dict[str, _Covariate]:
    covariates = {}
    for position, column in enumerate(inputs.context):
        if not column.characteristic:
            continue
        if column.levels is None:
            covariates[column.name] = _Covariate(position, code=-1)
        else:
            for code, level in enumerate(column.levels[1:], start=1):
                covariates[f"{column.name}[{level}]"] = _Covariate(position, code)
    return covariates
