"""The whole spec, and the checks that need no data."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .. import limits
from .data import DataSpec
from .estimation import HELD_OUT_SHARE, Estimation
from .expressions import Formula, Term, Use, parse, uses_through
from .labels import column_key
from .options import AnyOptions, MnlOptions
from .section import Section
from .structure import LAMBDA, Declared, Nest, nested_alternatives
from .structure_checks import check_declared, check_given_values, check_nests, check_scale

EVERY = "*"  # As a target in `utilities`, it stands for every alternative but the outside option.


class Spec(Section):
    data: DataSpec
    utilities: dict[str, dict[str, Term]]
    """Alternative to coefficient to expression. `*` applies to all but the outside option."""
    plus: dict[str, Formula] = {}
    """Alternative to an expression that is added to its utility, with no coefficient."""
    utility_scale: Formula | None = None
    """It multiplies all the utilities of a task."""
    nests: dict[str, Nest] = Field(default={}, max_length=limits.DECLARED)
    parameters: dict[str, Declared] = Field(default={}, max_length=limits.DECLARED)
    """Parameters that the expressions of utilities, `plus`, `utility_scale` and `nests` may read."""
    characteristics: dict[str, Literal["category", "number"]] = {}
    """What we know about a person: column or variable to its kind."""
    model: AnyOptions = Field(default=MnlOptions(family="mnl"))
    fixed: dict[str, float] = {}
    start: dict[str, float] = {}
    estimation: Estimation = Estimation()

    @property
    def targets(self) -> list[str]:
        """List the keys of `utilities` and of `plus`."""
        return list(self.utilities | self.plus)

    def expressions(self, target: str) -> list[str]:
        """List the terms of one target, and what `plus` adds to it."""
        terms = list(self.utilities.get(target, {}).values())
        return [*terms, self.plus[target]] if target in self.plus else terms

    def uses(self, target: str) -> list[Use]:
        """List every column and variable that one target's utility reads, directly or through variables."""
        return self._uses_of_data(self.expressions(target))

    @property
    def scale_uses(self) -> list[Use]:
        return self._uses_of_data([self.utility_scale] if self.utility_scale else [])

    def _uses_of_data(self, texts: list[str]) -> list[Use]:
        uses = [use for text in texts for use in uses_through(text, self.data.variables)]
        return [use for use in uses if use.name not in self.parameters]

    def parameters_in(self, texts: Iterable[str]) -> set[str]:
        """Return the declared parameters that these expressions read."""
        return {use.name for text in texts for use in uses_through(text, self.data.variables)} & set(self.parameters)

    @property
    def utility_expressions(self) -> list[str]:
        """List every term, all that `plus` adds, and the scale."""
        texts = [text for target in self.targets for text in self.expressions(target)]
        return [*texts, self.utility_scale] if self.utility_scale else texts

    @property
    def nest_expressions(self) -> list[str]:
        return [text for nest in self.nests.values() for text in nest.expressions()]

    @property
    def first_values(self) -> dict[str, float]:
        """Return the value at which each declared parameter starts, or is fixed."""
        given = self.start | self.fixed
        return {name: given.get(name, declared.first_value) for name, declared in self.parameters.items()}

    @property
    def has_structure(self) -> bool:
        """Say whether there is more to the model than a family and the logit."""
        return bool(self.parameters or self.plus or self.utility_scale or self.nests)

    def is_structural(self, parameter: str) -> bool:
        """Say whether a parameter belongs to no family."""
        return parameter in self.parameters or (bool(self.nests) and parameter.endswith(LAMBDA))

    @property
    def named_alternatives(self) -> list[str]:
        return [target for target in self.targets if target != EVERY] + nested_alternatives(self.nests)

    def varied(self, model: dict[str, Any], held_out: list[str], with_replicates: bool) -> Spec:
        """Return this spec with another `model`. The `held_out` parts get the usual share unless the spec sets them."""
        estimation = self.estimation.model_dump()
        for part in held_out:
            if estimation["split"][part] is None:
                estimation["split"][part] = HELD_OUT_SHARE
        if not with_replicates:
            estimation["replicates"] = 0
        fixed = self._fixed_under(model) | self._structural(self.fixed)
        changes = {"model": model, "estimation": estimation, "fixed": fixed}
        if model["family"] != self.model.family:  # Another family takes its own draws and starts.
            changes["estimation"] = estimation | {"draws": None, "starts": None}
            changes["start"] = self._structural(self.start)
        return Spec.read(self.model_dump() | changes)

    def _structural(self, values: dict[str, float]) -> dict[str, float]:
        return {name: value for name, value in values.items() if self.is_structural(name)}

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
        for field, targets in (("utilities", self.utilities), ("plus", self.plus)):
            self.data.check_alternatives(field, [target for target in targets if target != EVERY])
        for target in self.targets:
            self._check_terms(target)
        self._check_structure()
        self._check_spellings()
        if self.model.neural and self.estimation.starts not in (None, 1):
            raise ValueError("estimation.starts: a neural family trains once. To see how fits vary, change the seed.")
        for name in self.characteristics:
            if name in self.data.attributes:
                raise ValueError(f"characteristics: '{name}' is an attribute, which differs by alternative.")
        return self

    def _check_structure(self) -> None:
        if self.nests:
            check_nests(self.nests, self.parameters, self.data)
        if self.utility_scale:
            check_scale(self.utility_scale, self.data)
        check_declared(self.parameters, self.utility_expressions + self.nest_expressions, self.data)
        for field, values in (("fixed", self.fixed), ("start", self.start)):
            check_given_values(field, values, self.parameters)
            for name, value in values.items():
                if self.nests and name.endswith(LAMBDA) and value <= 0:
                    raise ValueError(f"{field}: '{name}' must be above 0.")

    def _check_terms(self, target: str) -> None:
        for coefficient, text in self.utilities.get(target, {}).items():
            if parse(text).literal is not None:
                raise ValueError(f"utilities.{target}.{coefficient}: {text} is text. Drop the inner quotes.")
        for use in self.uses(target):
            if use.kind == "empty":
                raise ValueError(f"utilities.{target}: empty() belongs in a filter or an availability condition.")
            if self.data.response != "choice" and use.name == self.data.choice:
                raise ValueError(f"utilities.{target}: a utility cannot read the {self.data.response} '{use.name}'.")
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
        names = [use.name for target in self.targets for use in self.uses(target)]
        names += [use.name for use in self.scale_uses]
        spellings: dict[str, str] = {}
        for name in names:
            if name in self.data.variables:
                continue
            first_spelling = spellings.setdefault(column_key(name), name)
            if name != first_spelling:
                raise ValueError(f"utilities: '{name}' and '{first_spelling}' differ only in case or spacing.")
