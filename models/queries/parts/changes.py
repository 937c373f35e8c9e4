"""The changes that a scenario asks for, as the user writes them. `states.py` makes them."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ... import limits
from ...spec.expressions import Formula
from ...spec.section import Section
from ...spec.spec import EVERY
from ...spec.structure import ALLOCATION_TOLERANCE

ByAlternative = Annotated[dict[str, Formula], Field(max_length=limits.CHANGES)]


class Addition(Section):
    like: str
    """The alternative whose utility, attributes and availability it starts with."""
    nests: list[str] | dict[str, Annotated[float, Field(gt=0, le=1)]] | None = Field(
        default=None, max_length=limits.CHANGES
    )
    """Its nests, in equal shares or with allocations; `[]` for none. Left out, those of `like`."""

    @property
    def allocations(self) -> dict[str, float]:
        if isinstance(self.nests, dict):
            return self.nests
        names = list(dict.fromkeys(self.nests or []))
        return {name: 1 / len(names) for name in names}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.allocations and abs(sum(self.allocations.values()) - 1) > ALLOCATION_TOLERANCE:
            raise ValueError("the allocations in 'nests' must sum to 1.")
        return self


class Revenue(Section):
    base: Formula = "0"
    scenario: Formula = "0"


def _for_every(value: Any) -> Any:
    """Read a lone expression as the change for every alternative."""
    return value if isinstance(value, dict) else {EVERY: value}


def _like(value: Any) -> Any:
    """Read a lone name as the alternative that a new one is like."""
    return {"like": value} if isinstance(value, str) else value


def _in_both(value: Any) -> Any:
    """Read a lone expression as the revenue in both the base and the scenario."""
    return value if isinstance(value, dict | Revenue) else {"base": value, "scenario": value}


class Changes(Section):
    changes: dict[
        str, Annotated[ByAlternative, BeforeValidator(_for_every, json_schema_input_type=ByAlternative | str)]
    ] = Field(default={}, max_length=limits.CHANGES)
    """Attribute to alternative to its new value. `*` stands for every other alternative whose utility has it."""
    availability: ByAlternative = {}
    """Alternative to a condition, which replaces its availability."""
    add: dict[str, Annotated[Addition, BeforeValidator(_like, json_schema_input_type=Addition | str)]] = Field(
        default={}, max_length=limits.CHANGES
    )
    """New alternatives. The other fields may name them."""
    revenue: dict[str, Annotated[Revenue, BeforeValidator(_in_both, json_schema_input_type=Revenue | str)]] = Field(
        default={}, max_length=limits.CHANGES
    )
    """Alternative to what one choice of it brings in. In the scenario, attributes have their new values."""

    def expressions(self) -> list[str]:
        changes = [text for by_alternative in self.changes.values() for text in by_alternative.values()]
        revenues = [text for revenue in self.revenue.values() for text in (revenue.base, revenue.scenario)]
        return [*changes, *self.availability.values(), *revenues]
