"""The `data` section: how the table is laid out."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .. import limits
from ..errors import suggest
from .expressions import Formula, parse
from .labels import label_key
from .section import Section


def _as_list(value: Any) -> Any:
    """Let one name stand for a list of one, and nothing for an empty list."""
    if isinstance(value, str):
        return [value]
    if not value:
        return []
    return value


def _as_codes(value: Any) -> Any:
    """Let a list of names stand for alternatives that are their own codes."""
    if isinstance(value, list):
        return {str(name): name for name in value}
    return value


Columns = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str] | None)]
Codes = dict[str, int | float | str]
_NamesOrCodes = Annotated[Codes, BeforeValidator(_as_codes, json_schema_input_type=Codes | list[str])]


class DataSpec(Section):
    layout: Literal["wide", "long"] = "wide"
    """One row per task, or one row per alternative in a task."""
    choice: str
    """Wide: the column with the chosen alternative's code. Long: the column that marks the chosen row.

    For ranks or counts, it is the column that holds them or, in a wide table, the attribute.
    """
    response: Literal["choice", "rank", "count"] = "choice"
    """What `choice` holds. The best rank is 1, and an unranked alternative is empty or 0."""
    alternatives: _NamesOrCodes = Field(default={}, max_length=limits.ALTERNATIVES)
    """Name to code, or a list of names that are their own codes. Optional in a long table."""
    availability: Formula | dict[str, Formula] = {}
    """Alternative to a condition, or one condition for every row of a long table."""
    attributes: dict[str, dict[str, Formula]] = {}
    """Wide only: attribute to alternative to expression."""
    alternative: str | None = None
    """Long only: the column that names each row's alternative."""
    task: Columns = []
    person: Columns = []
    cluster: Columns = []
    """A unit larger than the person, such as the household."""
    weight: Formula | None = None
    frequency: Formula | None = None
    """Each task stands for this many. Unlike `weight`, it narrows the errors."""
    sampling_correction: Formula | None = None
    """Where alternatives were sampled: added to each utility in fitting only, and not scaled."""
    filter: Formula | None = None
    variables: dict[str, Formula] = Field(default={}, max_length=limits.COEFFICIENTS)
    outside_option: str | None = None
    """A "none" alternative: `*` skips it, and it is added where a long table has no row for it."""

    @property
    def has_repeats(self) -> bool:
        """Say whether a task may stand for several."""
        return self.frequency is not None or self.response == "count"

    @property
    def weighted_by(self) -> str | None:
        """Write out the product that a task weighs in a summary."""
        total_count = f"total({self.choice})" if self.response == "count" else None
        factors = [text for text in (self.weight, self.frequency, total_count) if text]
        if len(factors) < 2:
            return next(iter(factors), None)
        return " * ".join(text if text.isidentifier() or text == total_count else f"({text})" for text in factors)

    def attributes_of(self, alternative: str) -> dict[str, str]:
        """Map each attribute that an alternative has to its expression."""
        return {name: texts[alternative] for name, texts in self.attributes.items() if alternative in texts}

    def check_alternatives(self, field: str, names: Iterable[str]) -> None:
        """Refuse names that are not alternatives. Where none are listed, the table decides later."""
        if not self.alternatives:
            return
        for name in names:
            if name not in self.alternatives:
                raise ValueError(f"{field}: '{name}' is not an alternative. {suggest(name, self.alternatives)}")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outside_option and self.alternatives:
            self.alternatives.setdefault(self.outside_option, self.outside_option)
        distinct_codes = {label_key(code) for code in self.alternatives.values()}
        if len(distinct_codes) < len(self.alternatives):
            raise ValueError("two alternatives have the same code.")
        if self.layout == "wide":
            self._check_wide()
        else:
            self._check_long()
        if isinstance(self.availability, dict):
            self.check_alternatives("availability", self.availability)
        self._check_variables()
        return self

    def _check_wide(self) -> None:
        if self.alternative:
            raise ValueError('\'alternative\' belongs to a long table. Set "layout": "long".')
        if len(self.alternatives) < 2:
            raise ValueError("a wide table needs 'alternatives': at least two names, each with its code.")
        if isinstance(self.availability, str):
            raise ValueError("in a wide table, 'availability' maps each alternative to a condition.")
        for name, expressions in self.attributes.items():
            self.check_alternatives(f"attributes.{name}", expressions)
            if name in self.variables:
                raise ValueError(f"'{name}' is both an attribute and a variable. Rename one.")
        if self.response != "choice" and self.attributes.get(self.choice, {}).keys() != self.alternatives.keys():
            raise ValueError(
                f"a {self.response} belongs to each alternative, so it needs a long table. Or else let 'choice' name "
                f"an entry of 'attributes' that gives every alternative's {self.response}."
            )

    def _check_long(self) -> None:
        if not (self.task and self.alternative):
            raise ValueError("a long table needs 'task' and 'alternative' columns.")
        if self.attributes:
            raise ValueError("a long table's columns are already attributes. Derive others in 'variables'.")

    def _check_variables(self) -> None:
        """Refuse variables that are defined in a circle, or through too long a chain of others."""
        reads = {name: [use.name for use in parse(text).uses] for name, text in self.variables.items()}
        try:
            order = list(TopologicalSorter(reads).static_order())
        except CycleError as error:
            cycle = error.args[1]
            raise ValueError(
                f"the variable '{cycle[0]}' is defined through itself. Give it a name of its own."
            ) from None
        depths: dict[str, int] = {}  # A column reads nothing, so its depth is 0.
        for name in order:
            depths[name] = max((depths[read] + 1 for read in reads.get(name, [])), default=0)
            if depths[name] > limits.VARIABLE_DEPTH:
                raise ValueError(f"variables may build on each other at most {limits.VARIABLE_DEPTH} deep.")
