"""The sections that belong to no family: declared parameters and nests."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from .. import limits
from .expressions import Formula
from .labels import label_key
from .section import Section

LAMBDA = ".lambda"  # A nest's logsum coefficient has the nest's name and this ending.
ALLOCATION_TOLERANCE = 0.011  # Three allocations of 0.33 make a whole.


class Declared(Section):
    """A parameter that expressions may read."""

    start: float | None = None
    """Left out: 0, or a value between the bounds where 0 is not."""
    bounds: tuple[float | None, float | None] = (None, None)
    """The lowest and the highest value. Null leaves a side open."""

    @property
    def low(self) -> float:
        return -math.inf if self.bounds[0] is None else self.bounds[0]

    @property
    def high(self) -> float:
        return math.inf if self.bounds[1] is None else self.bounds[1]

    @property
    def first_value(self) -> float:
        if self.start is not None:
            return self.start
        if self.low < 0 < self.high:
            return 0.0
        if math.isinf(self.high):
            return self.low + 1
        if math.isinf(self.low):
            return self.high - 1
        return (self.low + self.high) / 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("give bounds as [low, high], with low below high. To hold a value, use 'fixed'.")
        if not self.low <= self.first_value <= self.high:
            raise ValueError(f"the start, {self.start:g}, is outside the bounds.")
        return self


def _names_as_text(value: Any) -> Any:
    """Let a number stand for the alternative of that name."""
    if isinstance(value, dict):
        return {str(name): allocation for name, allocation in value.items()}
    if isinstance(value, list):
        return [str(name) if isinstance(name, int | float) else name for name in value]
    return value


class Nest(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    members: Annotated[list[str] | dict[str, Formula], BeforeValidator(_names_as_text)] = Field(
        default=[], max_length=limits.ALTERNATIVES
    )
    """Alternatives and nests, or each member with its allocation."""
    by: str | None = None
    """Long only: a nest for each value of this column, of the alternatives that no other nest names."""
    lambda_: Formula | None = Field(default=None, alias="lambda")
    """An expression in declared parameters. Left out, the nest has its own, no greater than its parent's."""

    @property
    def allocations(self) -> dict[str, str]:
        return self.members if isinstance(self.members, dict) else dict.fromkeys(self.members, "1")

    def expressions(self) -> list[str]:
        return [*self.allocations.values(), *filter(None, [self.lambda_])]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.members) == bool(self.by):
            raise ValueError("give either 'members', or a column in 'by'.")
        if len(set(map(label_key, self.members))) < len(self.members):
            raise ValueError("a member is named twice.")
        return self


def parents_of(nests: dict[str, Nest]) -> dict[str, str]:
    """Map each nest that is a member of another to that one."""
    return {member: name for name, nest in nests.items() for member in nest.members if member in nests}


def nested_alternatives(nests: dict[str, Nest]) -> list[str]:
    return [member for nest in nests.values() for member in nest.members if member not in nests]


def check_tree(nests: dict[str, Nest]) -> None:
    """Refuse nests that make no tree, and an alternative that is in several with no allocations."""
    by_column = [name for name, nest in nests.items() if nest.by]
    if len(by_column) > 1:
        raise ValueError(f"nests: only one may have 'by', but '{by_column[0]}' and '{by_column[1]}' both do.")

    first_holder: dict[str, str] = {}
    for name, nest in nests.items():
        for member, allocation in nest.allocations.items():
            if member in nests and allocation != "1":
                raise ValueError(f"nests.{name}: only an alternative has an allocation, and '{member}' is a nest.")
            other = first_holder.setdefault(member if member in nests else label_key(member), name)
            if other == name:
                continue
            if member in nests:
                raise ValueError(f"nests: the nest '{member}' is in both '{other}' and '{name}'. Choose one.")
            if isinstance(nest.members, list) or isinstance(nests[other].members, list):
                raise ValueError(
                    f"nests: '{member}' is in both '{other}' and '{name}'. For a cross-nested model, give the "
                    f"members of both with their allocations, as in {{{member}: alpha}} and {{{member}: 1 - alpha}}."
                )

    try:
        TopologicalSorter({child: [parent] for child, parent in parents_of(nests).items()}).prepare()
    except CycleError as error:
        raise ValueError(
            f"nests: '{error.args[1][0]}' is a member of itself. A nest and an alternative need different names."
        ) from None
