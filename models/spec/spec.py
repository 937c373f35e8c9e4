"""The whole spec, and the checks that need no data."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .data import DataSpec
from .estimation import HELD_OUT_SHARE, Estimation
from .expressions import Term, Use, parse, uses_through
from .labels import column_key
from .options import AnyOptions, MnlOptions
from .section import Section

EVERY = "*"  # As a target in `utilities`, it stands for every alternative but the outside option.


class Spec(Section):
    data: DataSpec
    utilities: dict[str, dict[str, Term]]
    """Alternative to coefficient to expression. `*` applies to all but the outside option."""
    characteristics: dict[str, Literal["category", "number"]] = {}
    """What we know about a person: column or variable to its kind."""
    model: AnyOptions = Field(default=MnlOptions(family="mnl"))
    fixed: dict[str, float] = {}
    start: dict[str, float] = {}
    estimation: Estimation = Estimation()

    def uses(self, target: str) -> list[Use]:
        """List every name that one entry of `utilities` reads, directly or through variables."""
        terms = self.utilities[target].values()
        return [use for text in terms for use in uses_through(text, self.data.variables)]

    @property
    def named_alternatives(self) -> list[str]:
        return [target for target in self.utilities if target != EVERY]

    def varied(self, model: dict[str, Any], held_out: list[str], with_replicates: bool) -> Spec:
        """Return this spec with another `model`. The `held_out` parts get the usual share unless the spec sets them."""
        estimation = self.estimation.model_dump()
        for part in held_out:
            if estimation["split"][part] is None:
                estimation["split"][part] = HELD_OUT_SHARE
        if not with_replicates:
            estimation["replicates"] = 0
        changes = {"model": model, "estimation": estimation, "fixed": self._fixed_under(model)}
        if model["family"] != self.model.family:  # Another family takes its own draws and starts.
            changes["estimation"] = estimation | {"draws": None, "starts": None}
            changes["start"] = {}
        return Spec.read(self.model_dump() | changes)

    def _fixed_under(self, model: dict[str, Any]) -> dict[str, float]:
        """Return the entries of `fixed` that keep their meaning under another model."""
        fixed = self.fixed
        if model["family"] != self.model.family:
            # Whole coefficients carry over, but not a family's own parameters, such as `b_time.sigma`.
            fixed = {name: value for name, value in fixed.items() if "." not in name}
        old_cost = getattr(self.model, "wtp_space", None)
        new_cost = model.get("wtp_space")
        if new_cost != old_cost:
            # A willingness to pay is no coefficient, unless it is 0.
            fixed = {name: value for name, value in fixed.items() if name in (old_cost, new_cost) or value == 0}
        return fixed

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(self.utilities.values()):
            raise ValueError("utilities: give at least one term.")
        self.data.check_alternatives("utilities", self.named_alternatives)
        for target in self.utilities:
            self._check_terms(target)
        self._check_spellings()
        if self.model.neural and self.estimation.starts not in (None, 1):
            raise ValueError("estimation.starts: a neural family trains once. To see how fits vary, change the seed.")
        for name in self.characteristics:
            if name in self.data.attributes:
                raise ValueError(f"characteristics: '{name}' is an attribute, which differs by alternative.")
        return self

    def _check_terms(self, target: str) -> None:
        for coefficient, text in self.utilities[target].items():
            if parse(text).literal is not None:
                raise ValueError(f"utilities.{target}.{coefficient}: {text} is text. Drop the inner quotes.")
        for use in self.uses(target):
            if use.kind == "empty":
                raise ValueError(f"utilities.{target}: empty() belongs in a filter or an availability condition.")
            if use.name in self.data.attributes:
                self._check_attribute(target, use.name)
            else:
                self._check_column(target, use.name)

    def _check_attribute(self, target: str, attribute: str) -> None:
        """Refuse a term whose attribute is missing from an alternative that the term applies to."""
        if target == EVERY:
            alternatives = [name for name in self.data.alternatives if name != self.data.outside_option]
        else:
            alternatives = [target]
        for alternative in alternatives:
            if alternative not in self.data.attributes[attribute]:
                raise ValueError(
                    f"utilities.{target} uses the attribute '{attribute}', which '{alternative}' lacks. Give it one in "
                    f"data.attributes (0 will do), or move the term to the alternatives that have it."
                )

    def _check_column(self, target: str, column: str) -> None:
        """Refuse a term that reads the choice, or that goes round an attribute to read its column."""
        if column_key(column) == column_key(self.data.choice):
            raise ValueError(f"utilities.{target}: a utility cannot read the choice column '{self.data.choice}'.")
        if column in self.characteristics:
            return
        if attribute := self._attribute_made_of(column):
            raise ValueError(
                f"utilities.{target} names the column '{column}', which the attribute '{attribute}' is made of, so a "
                f"query that varies '{attribute}' would miss this term. Write '{attribute}' in its place or, "
                f"if '{column}' describes the person or the trip, list it under characteristics."
            )

    def _attribute_made_of(self, column: str) -> str | None:
        """Return the first attribute that reads the column in arithmetic, if any does."""
        for attribute, expressions in self.data.attributes.items():
            for text in expressions.values():
                for use in uses_through(text, self.data.variables):
                    if use.kind == "smooth" and column_key(use.name) == column_key(column):
                        return attribute
        return None

    def _check_spellings(self) -> None:
        """Refuse two names that would find the same column."""
        names = [use.name for target in self.utilities for use in self.uses(target)]
        spellings: dict[str, str] = {}
        for name in names:
            if name in self.data.variables:
                continue
            first_spelling = spellings.setdefault(column_key(name), name)
            if name != first_spelling:
                raise ValueError(f"utilities: '{name}' and '{first_spelling}' differ only in case or spacing.")
