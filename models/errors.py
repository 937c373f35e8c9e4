"""Errors that a user can act on. Each has a stable code and a message that names the cause."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

# These warnings say that a fit is not to be trusted. Every answer repeats them.
DOUBTS = {"not_converged", "too_few_draws", "worse_than_mnl", "starts_disagree", "wrong_sign", "inconsistent_nests"}

_MOST_ITEM_CHARACTERS = 60
_MOST_NAMES_OFFERED = 12


class Problem(NamedTuple):
    code: str
    detail: str


class TastemixError(Exception):
    """An error holds one problem or several, each with its own code."""

    def __init__(self, code: str, detail: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.problems = list(problems) if problems else [Problem(code, detail)]

    def __reduce__(self) -> tuple[Any, ...]:
        """Cross from one process to another whole, whatever a subclass's constructor takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class InputError(TastemixError):
    """The spec, the table or the question is wrong."""

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> InputError:
        """Gather problems into one error, with a line for each distinct one."""
        distinct = list(dict.fromkeys(problems))
        detail = "\n".join(problem.detail for problem in distinct)
        return cls(distinct[0].code, detail, distinct)

    @classmethod
    def of_validation(cls, errors: Iterable[Mapping[str, Any]]) -> InputError:
        """Restate pydantic's errors as one sentence per field."""
        return cls.of(_restate(error) for error in errors)


class TooLargeError(InputError):
    """The input is past a stated limit."""


class FitError(TastemixError):
    """Estimation gave no usable model."""


class TastemixWarning(UserWarning):
    """A data frame has no place for an answer's `warnings`, so each is issued as one of these."""


def warn_of(notices: Iterable[Any]) -> None:
    """Issue each notice as a Python warning that points to the user's own call."""
    for notice in notices:
        warnings.warn(dict(notice)["detail"], TastemixWarning, stacklevel=3)


def _restate(error: Mapping[str, Any]) -> Problem:
    # A location also holds parts that the user never wrote: FastAPI's "body", and types such as "list[str]".
    path = [str(part) for part in error["loc"] if part != "body" and "[" not in str(part)]
    field = ".".join(path)
    if error["type"] == "extra_forbidden":
        return Problem("unknown_field", f"{field}: there is no such field.")
    message = error["msg"].removeprefix("Value error, ")
    return Problem("invalid_field", f"{field}: {message}" if field else message)


def some(items: Sequence[Any] | Any, most: int = 5) -> str:
    """Write the first few items as text, with a count of the rest."""
    shown = ", ".join(str(item)[:_MOST_ITEM_CHARACTERS] for item in items[:most])
    if len(items) <= most:
        return shown
    return f"{shown} and {len(items) - most:,} more"


def suggest(name: str, known: Iterable[str]) -> str:
    """Write a sentence that offers the nearest known name, or else lists them."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    if not spellings:
        return "There are none."
    if nearest := get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean '{spellings[nearest[0]]}'?"
    return f"Choose from: {some(list(spellings.values()), most=_MOST_NAMES_OFFERED)}."
