"""Read what a column's name and values suggest about its role."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..data.columns import from_series
from ..spec.expressions import quote
from ..spec.labels import column_key

# The usual names for each role, the most telling first.
CHOICE = ("choice", "chosen", "chose", "choiceid", "selected", "picked", "decision", "response", "mode", "y")
PERSON = ("person", "respondent", "resp", "respid", "individual", "subject", "pid", "user", "household", "hh", "id")
TASK = ("task", "chid", "case", "situation", "obs", "obsid", "set", "question", "ques", "trip", "scenario", "card")
ALTERNATIVE = ("alternative", "alt", "option", "mode", "concept", "profile", "brand", "product")
AVAILABLE = ("av", "avail", "available", "availability", "has")
ROW_NUMBER = ("id", "row", "index")

MOST_LEVELS = 12  # A column with more distinct values is not taken for a category.

_PLAIN_NAMES = {
    "time": ("time", "tt", "ttime", "traveltime", "travel_time", "duration", "minutes", "ivt", "ivtt"),
    "cost": ("cost", "co", "tc", "price", "fare", "travel_cost"),
    "headway": ("headway", "he", "hw"),
}
_ID_SUFFIXES = ("id", "no", "num", "number")
_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else", "for", "from", "class", "as", "return", "pass", "lambda")
_MOST_FLAG_SPELLINGS = 6

CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LETTERS_OR_DIGITS = re.compile(r"[^\W\d_]+|\d+")
_ALPHANUMERIC = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Guess:
    """A guess at the `data` and `utilities` sections of a spec."""

    data: dict[str, Any]
    utilities: dict[str, dict[str, str]]
    used_columns: set[str]
    notes: dict[str, str]  # What the user must check, by field of `data`.


def words(name: str) -> list[str]:
    """Cut a name such as `carTime_2` into `car`, `time` and `2`."""
    return _LETTERS_OR_DIGITS.findall(CAMEL_CASE_BREAK.sub(" ", name).casefold())


def likeness(name: str, usual: tuple[str, ...]) -> int:
    """Score a name against the usual ones, with 0 if it is like none. An early one counts for more.

    A match of the whole name scores over `len(usual)`, which beats any match of a part.
    """
    parts = words(name)
    joined = "".join(parts)
    ranks = [len(usual) - usual.index(word) for word in [*parts, joined] if word in usual]
    if not ranks:
        return 0
    is_id = len(parts) == 2 and parts[1] in _ID_SUFFIXES  # `person_id` is as good as `person`.
    if joined in usual or is_id:
        return max(ranks) + len(usual)
    return max(ranks)


def plain_name(name: str) -> str | None:
    """Return `time`, `cost` or `headway`, if the name is a usual one for it."""
    for plain, usual in _PLAIN_NAMES.items():
        if column_key(name) in usual:
            return plain
    return None


def identifier(name: Any) -> str:
    """Spell a name in lower case with underscores, or as `x` if nothing is left of it."""
    parts = _ALPHANUMERIC.findall(str(name).casefold())
    return "_".join(parts) if parts else "x"


def expression(column: str) -> str:
    """Write the expression that reads a column, with backticks only where they are needed."""
    if column.isascii() and column.isidentifier() and column not in _KEYWORDS:
        return column
    return quote(column)


def numbers(column: pl.Series) -> pl.Series:
    """Read a column as a fit would, with null for a cell that is no number."""
    return pl.Series(column.name, from_series(column).numbers(), nan_to_null=True)


def is_numeric(column: pl.Series) -> bool:
    """Ask only that most cells be numbers, since those of an unavailable alternative may hold anything."""
    return numbers(column).count() > column.count() / 2


def is_flag(column: pl.Series) -> bool:
    """A flag's numbers are all 0 or 1, however they are spelt."""
    if column.n_unique() > _MOST_FLAG_SPELLINGS or not is_numeric(column):
        return False
    return numbers(column).drop_nulls().is_in([0.0, 1.0]).all()


def is_availability(column: pl.Series) -> bool:
    return likeness(column.name, AVAILABLE) > 0 and is_flag(column)


def is_constant_within(table: pl.DataFrame, column: str, groups: list[str]) -> bool:
    return column in groups or table.n_unique([*groups, column]) == table.n_unique(groups)


def find_person(table: pl.DataFrame, candidates: list[str], tasks: int) -> str | None:
    """Find a column whose whole name is a usual one for a person, and in which somebody has several tasks."""
    named = [name for name in candidates if likeness(name, PERSON) > len(PERSON)]
    repeating = [name for name in named if 1 < table[name].n_unique() < tasks]
    return max(repeating, key=lambda name: likeness(name, PERSON), default=None)
