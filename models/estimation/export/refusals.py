"""Refuse a torch call that its translation does not cover."""

import inspect
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, get_args, get_origin

_NUMBERS = {int: Integral, float: Real}  # NumPy's numbers count as Python's.
_signature = cache(inspect.signature)


class UntranslatableError(NotImplementedError):
    """The graph would not compute what torch does."""


def require(condition: bool, remedy: str) -> None:
    if not condition:
        raise UntranslatableError(remedy)


def check_arguments(method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Refuse arguments that do not fit the signature of a bound method, or its annotations."""
    signature = _signature(method.__func__)
    try:
        arguments = signature.bind(method.__self__, *args, **kwargs).arguments
    except TypeError as error:
        raise UntranslatableError(f"Its arguments do not fit: {error}.") from None
    del arguments["self"]
    for name, argument in arguments.items():
        parameter = signature.parameters[name]
        items = argument if parameter.kind is parameter.VAR_POSITIONAL else [argument]
        for item in items:
            if not is_a(item, parameter.annotation):
                raise UntranslatableError(f"Its argument '{name}' may not be this {type(item).__name__}.")


def is_a(value: Any, annotation: Any) -> bool:
    """Check a value against a class, a `Sequence` of one, a union of these, or `Any`."""
    if annotation is Any:
        return True
    if isinstance(annotation, UnionType):
        return any(is_a(value, option) for option in get_args(annotation))
    if get_origin(annotation) is Sequence:
        (item_annotation,) = get_args(annotation)
        return isinstance(value, list | tuple) and all(is_a(item, item_annotation) for item in value)
    return isinstance(value, _NUMBERS.get(annotation, annotation))
