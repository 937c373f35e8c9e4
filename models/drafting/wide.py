"""In a wide table, a name such as `car_time` or `price2` joins an alternative and an attribute."""

import re
from collections import Counter, defaultdict
from itertools import permutations
from typing import Any

import polars as pl

from ..data.columns import from_series
from ..spec.labels import label_key, label_order
from . import clues
from .clues import Guess, expression, identifier, likeness, words

Cells = dict[str, dict[str, str]]  # attribute to alternative to column

_SPLITS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<alternative>.+?)[-_. ]+(?P<attribute>.+)",
        r"(?P<alternative>.+)[-_. ]+(?P<attribute>.+)",
        r"(?P<attribute>.+)[-_. ]+(?P<alternative>.+)",
        r"(?P<attribute>.+?)[-_. ]+(?P<alternative>.+)",
        r"(?P<attribute>.*\D)(?P<alternative>\d+)",
    )
]
_MOST_PERMUTED = 6
_EXTREME = 20  # times the median


def guess_wide(table: pl.DataFrame) -> Guess | None:
    labels = {column.name: _labels(column) for column in table if 2 <= column.n_unique() <= 200}
    numeric = [column.name for column in table if clues.is_numeric(column)]
    options = [(choice, _cells(numeric, split, labels[choice])) for choice in labels for split in _SPLITS]

    def merit(option: tuple[str, Cells]) -> tuple[int, ...]:
        choice, cells = option
        names = {name for columns in cells.values() for name in columns}
        named = sum(_code(name, labels[choice]) is not None and not name.isdigit() for name in names)
        known = sum(bool(clues.plain_name(attribute)) for attribute in cells)
        return likeness(choice, clues.CHOICE) + 100 * (named > 1), known, sum(map(len, cells.values()))

    choice, cells = max((option for option in options if option[1]), key=merit, default=("", {}))
    if not (cells and merit((choice, cells))[0]):
        return None
    names = list(max(cells.values(), key=len))
    available = _availability(table, names)
    cells = {name: own for name, own in cells.items() if not set(own.values()) <= set(available.values())}
    names = list(max(cells.values(), key=len, default=names))
    guess = Guess({"choice": choice}, {"*": {}}, {choice, *available.values()})
    _add_alternatives(guess, table, names, labels[choice], available)
    if available:
        guess.data["availability"] = {_named(name): expression(available[name]) for name in names if name in available}
    _add_attributes(guess, table, cells, names)
    if person := clues.find_person(table, table.columns, table.height):
        guess.data["person"] = person
        guess.used.add(person)
    return guess


def _labels(column: pl.Series) -> list[Any]:
    """The commonest first."""
    return [label for label, _ in Counter(from_series(column.head(100_000)).cells()).most_common() if label is not None]


def _code(name: str, labels: list[Any]) -> Any:
    """The label that an alternative's name in the header stands for: `car` for `Car`, or 2 for `alt2`."""
    keys = (identifier(name), *words(name)[-1:] * name[-1].isdigit())
    return next((label for key in keys for label in labels if identifier(label_key(label)) == key), None)


def _named(name: str) -> str:
    return f"alt{name}" if name.isdigit() else identifier(name)


def _cells(columns: list[str], split: re.Pattern[str], labels: list[Any]) -> Cells:
    cells: Cells = defaultdict(dict)
    for column in columns:
        if parts := split.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.strip())):
            cells[identifier(parts["attribute"])][identifier(parts["alternative"])] = column

    def merit(attribute: str) -> tuple[int, bool, int]:
        matched = sum(_code(name, labels) is not None for name in cells[attribute])
        return matched, bool(clues.plain_name(attribute)), len(cells[attribute])

    shared = [attribute for attribute, own in cells.items() if 2 <= len(own) <= len(labels) + 2]
    if not shared:
        return {}
    names = [*cells[max(shared, key=merit)]]
    names += [name for own in cells.values() for name in own if _code(name, labels) is not None and not name.isdigit()]
    kept = {attribute: {name: own[name] for name in own if name in names} for attribute, own in cells.items()}
    return {attribute: own for attribute, own in kept.items() if own}


def _availability(table: pl.DataFrame, names: list[str]) -> dict[str, str]:
    flags = [column.name for column in table if likeness(column.name, clues.AVAILABLE) and clues.is_flag(column)]
    return {name: column for name in names for column in flags if set(words(name)) <= set(words(column))}


def _add_alternatives(
    guess: Guess, table: pl.DataFrame, names: list[str], labels: list[Any], available: dict[str, str]
) -> None:
    choice = guess.data["choice"]
    codes = {name: _code(name, labels) for name in names}
    unmatched, spare = (
        [name for name in names if codes[name] is None],
        [one for one in labels if one not in codes.values()],
    )
    likely = sorted(spare[: len(unmatched)], key=label_order)
    chosen = pl.Series([str(cell) for cell in from_series(table[choice]).cells()])

    def conflicts(order: tuple[Any, ...]) -> float:
        pairs = ((available[name], code) for name, code in zip(unmatched, order, strict=False) if name in available)
        return sum(int(((chosen == str(code)) & (clues.numbers(table[column]) == 0)).sum()) for column, code in pairs)

    best = min(permutations(likely), key=conflicts) if len(likely) <= _MOST_PERMUTED else likely
    codes |= dict(zip(unmatched, [*best, *unmatched[len(best) :]], strict=True))
    guess.data["alternatives"] = {_named(name): code for name, code in codes.items()}
    if unmatched:
        guess.notes["alternatives"] = (
            f"The codes are a guess from the order of the columns. Check what '{choice}' means."
        )
    if left := spare[len(unmatched) :]:
        guess.data["filter"] = f"{expression(choice)} not in {left}"
        guess.notes["filter"] = "No columns were found for these choices. Drop them, or list them as alternatives."
    if not all(name[-1].isdigit() or len(name) == 1 for name in names):
        guess.utilities |= {_named(name): {f"asc_{_named(name)}": "1"} for name in names[1:]}


def _add_attributes(guess: Guess, table: pl.DataFrame, cells: Cells, names: list[str]) -> None:
    attributes, extreme = guess.data.setdefault("attributes", {}), []
    for spelling, columns in cells.items():
        name = plain if (plain := clues.plain_name(spelling)) and plain not in {*attributes, *cells} else spelling
        attributes[name] = {_named(alternative): expression(column) for alternative, column in columns.items()}
        for target in ["*"] if len(columns) == len(names) else attributes[name]:
            guess.utilities.setdefault(target, {})[f"b_{name}"] = expression(name)
        guess.used.update(columns.values())
        for sizes in (clues.numbers(table[column]).abs() for column in columns.values()):
            if (sizes > _EXTREME * (sizes.filter(sizes > 0).median() or 1)).sum() > 0.01 * len(sizes):  # pyright: ignore
                extreme.append(sizes.name)
    if extreme:
        guess.notes["attributes"] = (
            f"{' and '.join(extreme)}: many values are over {_EXTREME} times the usual. Are they real?"
        )
