"""The alternatives, or the groups of them, that an answer is about."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ... import limits
from ...data.choices import Choices
from ...data.counting import ranked
from ...errors import InputError, TooLargeError
from ...serving.segments import merge_spellings

Name = Annotated[str, Field(coerce_numbers_to_str=True)]  # Zones and products are often known by a number.
Names = Annotated[list[Name], Field(max_length=limits.ALTERNATIVES)]


class Groups(NamedTuple):
    """Groups of cells that do not overlap. A single alternative is a group too."""

    names: list[str]
    of_cell: np.ndarray  # [N,J], a position in `names`, or `rest`

    @property
    def rest(self) -> int:
        """Return the number that stands for every cell that is in no group."""
        return len(self.names)

    @classmethod
    def of_alternatives(cls, choices: Choices, names: Sequence[str] | None) -> Groups:
        """Make a group of each of these alternatives, or of each one that there is."""
        grid = choices.grid
        codes = range(len(grid.names)) if names is None else [grid.code_of(name, "alternatives") for name in names]
        return cls._of_codes(choices, {grid.names[code]: [code] for code in codes})

    @classmethod
    def of_members(cls, choices: Choices, members: Mapping[str, Sequence[str]]) -> Groups:
        """Make the groups that a user lists, each with the names of its alternatives."""
        grid = choices.grid
        codes = {group: [grid.code_of(name, f"groups.{group}") for name in names] for group, names in members.items()}
        return cls._of_codes(choices, codes)

    @classmethod
    def _of_codes(cls, choices: Choices, members: dict[str, list[int]]) -> Groups:
        grid = choices.grid
        names = list(members)
        rest = len(names)
        group_of_code = np.full(len(grid.names) + 1, rest)  # The last is for the empty slots, whose code is -1.
        for group, codes in enumerate(members.values()):
            for code in codes:
                if group_of_code[code] not in (rest, group):
                    both = f"both '{names[group_of_code[code]]}' and '{names[group]}'"
                    detail = f"groups: '{grid.names[code]}' is in {both}. An alternative can be in only one group."
                    raise InputError("invalid_field", detail)
                group_of_code[code] = group
        return cls(names, group_of_code[grid.alternative])

    @classmethod
    def of_column(cls, choices: Choices, column: str) -> Groups:
        """Make a group of each label in a long table's column. A row whose cell is empty is in none."""
        if choices.tasks.data.layout != "long":
            detail = "groups: only a long table can have a column of groups. Map each group to its alternatives."
            raise InputError("invalid_field", detail)
        (view,) = choices.grid.views
        with view.table.problems.together():
            labels = merge_spellings(view.table.column(column).labels())
        has_label = labels.codes >= 0
        if not has_label.any():
            raise InputError("invalid_field", f"groups: the column '{column}' is empty in every row.")
        present, group_of_row = ranked(labels.codes[has_label])
        if len(present) > limits.ALTERNATIVES:
            detail = f"groups: '{column}' makes {len(present):,} groups; the limit is {limits.ALTERNATIVES:,}."
            raise TooLargeError("too_large", detail)

        of_cell = np.full(choices.available.shape, len(present))
        of_cell[view.tasks[has_label], np.asarray(view.slots)[has_label]] = group_of_row
        return cls([str(labels.names[code]) for code in present], of_cell)

    def cells_by_group(self, tasks: np.ndarray) -> dict[str, np.ndarray]:
        """Return each group's flat positions among the cells [N,J] of these tasks."""
        group_of_cell = self.of_cell[tasks].ravel()
        cells = np.flatnonzero(group_of_cell != self.rest)
        in_order = cells[np.argsort(group_of_cell[cells], kind="stable")]
        ends = np.bincount(group_of_cell[cells], minlength=len(self.names)).cumsum()
        return dict(zip(self.names, np.split(in_order, ends)[:-1], strict=True))


def alternatives_with(choices: Choices, cells: np.ndarray) -> list[str]:
    """Name the alternatives that are above 0, or true, in any of their cells [N,J]."""
    grid = choices.grid
    return [grid.names[code] for code in np.flatnonzero(grid.by_alternative(cells))]
