"""The whole spec, and the checks that need no data."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .data import DataSpec
from .estimation import HELD_OUT_SHARE, Estimation
from .expressions import Term, Use, parse, uses_through
from .labels import column_key
from .options import AnyOptions, MnlOptions
from .section import Section

EVERY = "*"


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
        """Every name that one entry of `utilities` reads, directly or through variables."""
        terms = self.utilities[target].values()
        return [use for text in terms for use in uses_through(text, self.data.variables)]

    @property
    def named_alternatives(self) -> list[str]:
        return [target for target in self.utilities if target != EVERY]

    def varied(self, model: dict[str, Any], held_out: list[str], with_replicates: bool) -> "Spec":
        """With another `model`. The `held_out` parts get the usual share unless the spec sets them.

        Another family takes its own draws and starts, and of `fixed` only the whole coefficients.
        """
        written = self.model_dump() | {"model": model}
        estimation = written["estimation"]
        estimation["split"] |= {part: HELD_OUT_SHARE for part in held_out if estimation["split"][part] is None}
        estimation["replicates"] = estimation["replicates"] if with_replicates else 0
        if model["family"] != self.model.family:
            estimation |= {"draws": None, "starts": None}
            written |= {"fixed": {name: value for name, value in self.fixed.items() if "." not in name}, "start": {}}
        costs = {model.get("wtp_space"), getattr(self.model, "wtp_space", None)}
        if len(costs) > 1:  # a willingness to pay is no coefficient, unless it is 0
            written["fixed"] = {name: value for name, value in written["fixed"].items() if name in costs or not value}
        return Spec.read(written)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(self.utilities.values()):
            raise ValueError("utilities: give at least one term.")
        self.data.check_alternatives("utilities", self.named_alternatives)
        for target, terms in self.utilities.items():
            for coefficient, text in terms.items():
                if parse(text).literal is not None:
                    raise ValueError(f"utilities.{target}.{coefficient}: {text} is text. Drop the inner quotes.")
            for use in self.uses(target):
                self._check_use(target, use)
        spellings: dict[str, str] = {}
        for name, _ in (use for target in self.utilities for use in self.uses(target)):
            if name not in self.data.variables and spellings.setdefault(column_key(name), name) != name:
                raise ValueError(
                    f"utilities: '{name}' and '{spellings[name.casefold()]}' differ only in case or spacing."
                )
        if self.model.neural and (self.estimation.starts or 1) > 1:
            raise ValueError("estimation.starts: a neural family trains once. To see how fits vary, change the seed.")
        for name in self.characteristics:
            if name in self.data.attributes:
                raise ValueError(f"characteristics: '{name}' is an attribute, which differs by alternative.")
        return self

    def _check_use(self, target: str, use: Use) -> None:
        data, field = self.data, f"utilities.{target}"
        if use.kind == "empty":
            raise ValueError(f"{field}: empty() belongs in a filter or an availability condition.")
        if column_key(use.name) == column_key(data.choice) and use.name not in data.attributes:
            raise ValueError(f"{field}: a utility cannot read the choice column '{data.choice}'.")
        if use.name in data.attributes:
            users = [name for name in data.alternatives if name != data.outside_option]
            for alternative in users if target == EVERY else [target]:
                if alternative not in data.attributes[use.name]:
                    raise ValueError(
                        f"{field} uses the attribute '{use.name}', which '{alternative}' lacks. Give it one in "
                        f"data.attributes (0 will do), or move the term to the alternatives that have it."
                    )
        elif use.name not in self.characteristics and (attribute := self._attribute_fed_by(use.name)):
            raise ValueError(
                f"{field} names the column '{use.name}', which the attribute '{attribute}' is made of, so a "
                f"query that varies '{attribute}' would miss this term. Write '{attribute}' in its place or, "
                f"if '{use.name}' describes the person or the trip, list it under characteristics."
            )

    def _attribute_fed_by(self, column: str) -> str | None:
        for attribute, expressions in self.data.attributes.items():
            for text in expressions.values():
                for use in uses_through(text, self.data.variables):
                    if use.kind == "smooth" and column_key(use.name) == column_key(column):
                        return attribute
        return None
