"""What a model reads from a table. Learned from the training data and stored in the manifest."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from .. import limits
from ..errors import InputError, TooLargeError, some, suggest
from ..spec.expressions import quote, uses_through
from ..spec.labels import column_key, distinct_labels, label_key
from ..spec.spec import EVERY, Spec
from .table import Table
from .tasks import Grid, Mask, labels_present

_FAR = 0.5  # beyond the training range, as a share of its width


class Input(BaseModel):
    """One column of `attributes` or `context`: a number or, with `levels`, a position among them."""

    name: str
    levels: list[str] | None = None
    utilities: list[str] = []  # the entries of the spec's `utilities` that read it
    characteristic: bool = False  # it shapes tastes
    low: float = 0.0  # the range seen in training
    high: float = 0.0

    @cached_property
    def codes(self) -> dict[str, int]:
        return {label_key(level): code for code, level in enumerate(self.levels or [])}

    @property
    def usual_range(self) -> tuple[float, float]:
        """Beyond it, a network's answer is a guess."""
        margin = _FAR * (self.high - self.low)
        return self.low - margin, self.high + margin

    def read(self, table: Table, needed: np.ndarray) -> np.ndarray:
        if self.levels is None:
            return table.numbers(quote(self.name), needed)
        advice = f"which training never saw. Its levels are {some(self.levels, 12)}."
        return table.positions(self.name, self.codes, needed, "unknown_category", advice)


class Inputs(BaseModel):
    alternatives: list[str]
    """Their order gives their codes. An alternative that is not listed has the code -1."""
    any_alternatives: bool
    """Whether prediction takes alternatives that are not listed."""
    labelled: bool
    """Whether some term names an alternative."""
    outside_option: str | None
    attributes: list[Input]
    context: list[Input]
    variables: list[str]
    """Variables computed from attributes. In `nudge` they follow the attributes."""

    @cached_property
    def codes(self) -> dict[str, int]:
        return {label_key(name): code for code, name in enumerate(self.alternatives)}

    @cached_property
    def nudges(self) -> dict[str, int]:
        """Each numeric attribute's and variable's position in `nudge`."""
        numeric = {column.name: position for position, column in enumerate(self.attributes) if column.levels is None}
        return numeric | {name: position for position, name in enumerate(self.variables, len(self.attributes))}

    def applies(self, target: str, codes: np.ndarray) -> np.ndarray:
        """Where an entry of `utilities` applies, given alternatives' codes (NumPy or torch)."""
        if target != EVERY:
            return codes == self.codes[label_key(target)]
        return codes != (self.codes[label_key(self.outside_option)] if self.outside_option else -2)

    def is_read_by(self, column: Input, code: int | None) -> bool:
        """Whether the utility of the alternative with this code reads the column."""
        return code is not None and any(self.applies(target, np.array(code)) for target in column.utilities)

    def codes_in(self, grid: Grid) -> np.ndarray:
        known = (self.codes.get(label_key(grid.like.get(name, name)), -1) for name in grid.names)
        return np.array([*known, -1])[grid.alternative]

    def needs(self, grid: Grid) -> Iterator[np.ndarray]:
        """For each attribute and then each context column, the cells [N,J] that some term reads."""
        codes, known = self.codes_in(grid), {}
        for column in self.attributes + self.context:
            targets = tuple(column.utilities)
            if targets not in known:
                applying = [self.applies(target, codes) for target in targets]
                known[targets] = grid.available & np.any(applying, axis=0)
            yield np.ones_like(grid.available) if column.characteristic else known[targets]


def learn_inputs(spec: Spec, grid: Grid) -> Inputs:
    data = spec.data
    columns: dict[tuple[bool, str, bool], Input] = {}
    variables: dict[str, None] = {}

    def column(per_alternative: bool, name: str, labels: bool) -> Input:
        return columns.setdefault((per_alternative, name, labels), Input(name=name, levels=[] if labels else None))

    for target in spec.utilities:
        for name, kind in spec.uses(target):
            read = uses_through(data.variables.get(name, quote(name)), data.variables)
            per_alternative = data.layout == "long" or any(use.name in data.attributes for use in read)
            if name in data.variables and kind != "label":
                variables |= {name: None} if per_alternative else {}
            elif target not in (readers := column(per_alternative, name, kind == "label").utilities):
                readers.append(target)
    for name in spec.model.characteristics_used(list(spec.characteristics)):
        column(False, name, spec.characteristics[name] == "category").characteristic = True

    labelled = any(name != data.outside_option for name in spec.named_alternatives) or any(
        column_key(name) == column_key(str(data.alternative)) for _, name, _ in columns
    )
    closed = labelled or bool(data.alternatives)
    inputs = Inputs(
        alternatives=_alternatives(spec, grid, closed),
        any_alternatives=not closed,
        labelled=labelled,
        outside_option=data.outside_option,
        attributes=[found for (per_alternative, _, _), found in columns.items() if per_alternative],
        context=[found for (per_alternative, _, _), found in columns.items() if not per_alternative],
        variables=list(variables),
    )
    _learn_levels(inputs, grid)
    return inputs


def _alternatives(spec: Spec, grid: Grid, closed: bool) -> list[str]:
    data, present = spec.data, {label_key(name) for name in grid.names}
    conditions = data.availability if isinstance(data.availability, dict) else {}
    for name in [*spec.named_alternatives, *conditions]:
        if label_key(name) not in present:
            raise InputError(
                "unknown_alternative", f"The table has no alternative '{name}'. {suggest(name, grid.names)}"
            )
    if not closed:
        return [data.outside_option] if data.outside_option else []
    if len(grid.names) > limits.ALTERNATIVES:
        raise TooLargeError("too_large", f"A model may name at most {limits.ALTERNATIVES:,} alternatives.")
    if not data.alternatives:
        grid.names = distinct_labels(grid.names, preferred=spec.named_alternatives)
    return grid.names


def _learn_levels(inputs: Inputs, grid: Grid) -> None:
    tasks = grid.tasks
    for position, (column, needed) in enumerate(
        zip(inputs.attributes + inputs.context, inputs.needs(grid), strict=True)
    ):
        if column.levels is None:
            continue
        if position < len(inputs.attributes):
            parts: list[tuple[Table, Mask]] = [(view.table, needed[view.tasks, view.slots]) for view in grid.views]
            parts.append((tasks.table, (needed & grid.added)[tasks.of_row].any(axis=1)))
        else:
            parts = [(tasks.table, needed[tasks.of_row].any(axis=1))]
        seen = [label for table, rows in parts for label in labels_present(table, column.name, rows)]
        column.levels = distinct_labels(seen)
        if len(column.levels) > limits.LEVELS:
            raise TooLargeError(
                "too_large",
                f"'{column.name}' has {len(column.levels):,} levels; the limit for a category is "
                f"{limits.LEVELS:,}. Group them, or use it as a number.",
            )
