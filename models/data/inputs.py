"""Describe what a model reads from a table. Training learns these records, and the manifest stores their fields."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from ..errors import some
from ..spec.expressions import quote
from ..spec.labels import label_key
from ..spec.spec import EVERY
from .grid import Grid
from .table import Table

IMPOSSIBLE_CODE = -2  # No cell holds it, whereas -1 is the code of a label that is not listed.
_USUAL_MARGIN = 0.5  # The usual range passes the training range by this share of its width, on each side.


class Input(BaseModel):
    """One column of `attributes` or `context`: a number or, with `levels`, a position among them."""

    name: str
    levels: list[str] | None = None
    utilities: list[str] = []  # The entries of the spec's `utilities` that read it.
    characteristic: bool = False  # Whether it shapes tastes.
    scales: bool = False  # Whether `utility_scale` reads it.
    low: float = 0.0  # Training saw values from `low` to `high`.
    high: float = 0.0

    @cached_property
    def codes(self) -> dict[str, int]:
        """Map each level's label key to its code."""
        return {label_key(level): code for code, level in enumerate(self.levels or [])}

    @property
    def is_always_needed(self) -> bool:
        return self.characteristic or self.scales

    @property
    def usual_range(self) -> tuple[float, float]:
        """Return the range beyond which a network's answer is a guess."""
        margin = _USUAL_MARGIN * (self.high - self.low)
        return self.low - margin, self.high + margin

    def read(self, table: Table, needed: np.ndarray) -> np.ndarray:
        """Return each needed row's number, or the code of its level. Report needed rows that have none."""
        if self.levels is None:
            return table.numbers(quote(self.name), needed)
        advice = f"which training never saw. Its levels are {some(self.levels, most=12)}."
        return table.positions(self.name, self.codes, needed, error_code="unknown_category", advice=advice)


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

    @property
    def columns(self) -> list[Input]:
        return self.attributes + self.context

    @cached_property
    def codes(self) -> dict[str, int]:
        """Map each listed alternative's label key to its code."""
        return {label_key(name): code for code, name in enumerate(self.alternatives)}

    @cached_property
    def nudges(self) -> dict[str, int]:
        """Map the name of each numeric attribute and variable to its position in `nudge`."""
        numeric = {column.name: position for position, column in enumerate(self.attributes) if column.levels is None}
        variables = {name: position for position, name in enumerate(self.variables, start=len(self.attributes))}
        return numeric | variables

    def applies(self, target: str, codes: np.ndarray) -> np.ndarray:
        """Return where the entry `target` of `utilities` applies, given alternatives' codes in NumPy or torch.

        The entry `*` applies to every alternative but the outside option.
        """
        if target != EVERY:
            return codes == self.codes[label_key(target)]
        skipped = self.codes[label_key(self.outside_option)] if self.outside_option else IMPOSSIBLE_CODE
        return codes != skipped

    def is_read_by(self, column: Input, code: int | None) -> bool:
        """Return whether the utility of the alternative with this code reads the column."""
        if code is None:
            return False
        return any(self.applies(target, np.array(code)) for target in column.utilities)

    def codes_in(self, grid: Grid) -> np.ndarray:
        """Return the model's code for each cell, [N,J]. A new alternative has the code of the one that it is like."""
        modelled_names = [grid.like.get(name, name) for name in grid.names]
        codes = [self.codes.get(label_key(name), -1) for name in modelled_names]
        codes.append(-1)  # A slot that is not filled holds -1, which picks the last.
        return np.array(codes)[grid.alternative]

    def needs(self, grid: Grid) -> Iterator[np.ndarray]:
        """Yield the cells [N,J] in which the model reads each attribute, and then each context column.

        A characteristic or a column of the scale is needed everywhere, and any other where an available alternative
        reads it.
        """
        codes = self.codes_in(grid)
        needed_by_targets: dict[tuple[str, ...], np.ndarray] = {}
        for column in self.columns:
            if column.is_always_needed:
                yield np.ones_like(grid.available)
                continue
            targets = tuple(column.utilities)
            if targets not in needed_by_targets:
                applying = [self.applies(target, codes) for target in targets]
                needed_by_targets[targets] = grid.available & np.any(applying, axis=0)
            yield needed_by_targets[targets]
