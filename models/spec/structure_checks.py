"""Refuse mistakes in declared parameters, the scale and nests that can be seen without data."""

from collections.abc import Iterable

from ..errors import suggest
from .data import DataSpec
from .expressions import parse, uses_through
from .labels import column_key
from .structure import Declared, Nest, check_tree, nested_alternatives


def check_declared(parameters: dict[str, Declared], expressions: list[str], data: DataSpec) -> None:
    """Each parameter must be read in arithmetic by some of the expressions, and by nothing that the table computes."""
    uses = [use for text in expressions for use in uses_through(text, data.variables)]
    for name in parameters:
        kinds = {use.kind for use in uses if use.name == name}
        if not kinds:
            raise ValueError(f"parameters.{name}: no utility, plus, utility_scale or nest reads it.")
        if kinds != {"smooth"}:
            raise ValueError(f"parameters.{name}: it stands in a condition, where it has no slope to estimate it by.")
        if name in data.variables or name in data.attributes:
            raise ValueError(f"parameters.{name}: an attribute or a variable has that name. Rename one.")


def check_given_values(field: str, values: dict[str, float], parameters: dict[str, Declared]) -> None:
    for name in values.keys() & parameters.keys():
        if not parameters[name].low <= values[name] <= parameters[name].high:
            raise ValueError(f"{field}: {values[name]:g} is outside the bounds of '{name}'.")


def check_scale(scale: str, data: DataSpec) -> None:
    for use in uses_through(scale, data.variables):
        if use.kind == "empty":
            raise ValueError("utility_scale: empty() belongs in a filter or an availability condition.")
        if use.name in data.attributes:
            raise ValueError(f"utility_scale: it is the same for a whole task, but '{use.name}' is an attribute.")
        if column_key(use.name) == column_key(data.choice):
            raise ValueError(f"utility_scale: it cannot read the choice column '{data.choice}'.")


def check_nests(nests: dict[str, Nest], parameters: Iterable[str], data: DataSpec) -> None:
    check_tree(nests)
    data.check_alternatives("nests", nested_alternatives(nests))
    if data.response == "rank":
        raise ValueError("nests: only a logit's ranking is a sequence of choices, so nests cannot have ranks.")
    if data.sampling_correction:
        raise ValueError("nests: a nest's sum needs all its members, so nests cannot have data.sampling_correction.")

    for name, nest in nests.items():
        if name in data.alternatives:
            raise ValueError(f"nests.{name}: an alternative has that name. Rename the nest.")
        if nest.by and data.layout == "wide":
            raise ValueError(f"nests.{name}: 'by' needs a long table. In a wide one, list the members.")
        if nest.by and column_key(nest.by) == column_key(data.choice):
            raise ValueError(f"nests.{name}: 'by' cannot be the choice column.")
        for text in nest.expressions():
            for use in parse(text).uses:
                if use.name not in parameters:
                    remedy = f"Declare it in 'parameters'. {suggest(use.name, parameters) if parameters else ''}"
                    raise ValueError(f"nests.{name}: '{use.name}' is not a parameter. {remedy}".strip())
