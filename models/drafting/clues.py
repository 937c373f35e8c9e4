"""What column names and values suggest."""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ..data.columns import from_series
from ..spec.expressions import quote
from ..spec.labels import column_key

CHOICE = ("choice", "chosen", "chose", "choiceid", "selected", "picked", "decision", "response", "mode", "y")
PERSON = ("person", "respondent", "resp", "respid", "individual", "subject", "pid", "user", "household", "hh", "id")
TASK = ("task", "chid", "case", "situation", "obs", "obsid", "set", "question", "ques", "trip", "scenario", "card")
ALTERNATIVE = ("alternative", "alt", "option", "mode", "concept", "profile", "brand", "product")
AVAILABLE = ("av", "avail", "available", "availability", "has")
PLAIN_NAMES = {
    "time": ("time", "tt", "ttime", "traveltime", "travel_time", "duration", "minutes", "ivt", "ivtt"),
    "cost": ("cost", "co", "tc", "price", "fare", "travel_cost"),
    "headway": ("headway", "he", "hw"),
}
MOST_LEVELS = 12


@dataclass
class Guess:
    data: dict[str, Any]
    utilities: dict[str, dict[str, str]]
    used: set[str]  # columns
    notes: dict[str, str] = field(default_factory=dict)  # a field of `data` to what its user must check


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def likeness(name: str, usual: tuple[str, ...]) -> int:
    """0 if it is like none of the usual names. A whole name counts for more than a part, and so does an early one."""
    own = words(name)
    ranks = [len(usual) - usual.index(word) for word in [*own, "".join(own)] if word in usual]
    whole = "".join(own) in usual or (len(own) == 2 and own[1] in ("id", "no", "num", "number"))
    return max(ranks) + len(usual) * whole if ranks else 0


def plain_name(name: str) -> str | None:
    return next((plain for plain, usual in PLAIN_NAMES.items() if column_key(name) in usual), None)


def identifier(name: Any) -> str:
    return "_".join(re.findall(r"[^\W_]+", str(name).casefold())) or "x"


def expression(column: str) -> str:
    keywords = ("and", "or", "not", "in", "is", "if", "else", "for", "from", "class", "as", "return", "pass", "lambda")
    return column if column.isascii() and column.isidentifier() and column not in keywords else quote(column)


def numbers(column: pl.Series) -> pl.Series:
    return pl.Series(column.name, from_series(column).numbers(), nan_to_null=True)


def is_numeric(column: pl.Series) -> bool:
    """Mostly: the cells of an unavailable alternative may hold anything."""
    return numbers(column).count() * 2 > column.count()


def is_flag(column: pl.Series) -> bool:
    return column.n_unique() <= 6 and is_numeric(column) and numbers(column).drop_nulls().is_in([0.0, 1.0]).all()


def is_constant_within(table: pl.DataFrame, column: str, groups: list[str]) -> bool:
    return column in groups or table.n_unique([*groups, column]) == table.n_unique(groups)


def find_person(table: pl.DataFrame, candidates: list[str], tasks: int) -> str | None:
    named = [name for name in candidates if likeness(name, PERSON) > len(PERSON) and 1 < table[name].n_unique() < tasks]
    return max(named, key=lambda name: likeness(name, PERSON), default=None)
