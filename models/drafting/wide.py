"""Guess the spec of a wide table from a reading of its header."""

from itertools import permutations
from typing import Any, NamedTuple

import polars as pl

from ..data.columns import from_series
from ..spec.labels import label_order
from . import clues
from .clues import Guess, expression, identifier, words
from .headers import AttributeColumns, HeaderReading, label_for, read_header

_MOST_PERMUTED = 6  # Every order of this many codes is tried.
_EXTREME = 20  # A value is extreme if it is over this many times the median.
_MOST_EXTREME_SHARE = 0.01


class _Coding(NamedTuple):
    codes: dict[str, Any]  # Each alternative's label in the choice column.
    is_guessed: bool  # Some alternative's name matched no label.
    leftover_labels: list[Any]  # The labels that stand for no alternative.


def guess_wide(table: pl.DataFrame) -> Guess | None:
    reading = read_header(table)
    if reading is None:
        return None
    alternatives = _alternatives(reading.attributes)
    availability = _availability(table, alternatives)
    attributes = _with_plain_names(_without_availability(reading.attributes, availability))
    if attributes:
        alternatives = _alternatives(attributes)
    coding = _match_codes(table, reading, alternatives, availability)
    person = clues.find_person(table, table.columns, tasks=table.height)

    data: dict[str, Any] = {"choice": reading.choice}
    data["alternatives"] = {_spec_name(alternative): code for alternative, code in coding.codes.items()}
    if coding.leftover_labels:
        data["filter"] = f"{expression(reading.choice)} not in {coding.leftover_labels}"
    if availability:
        data["availability"] = _expressions({name: availability[name] for name in alternatives if name in availability})
    data["attributes"] = {attribute: _expressions(columns) for attribute, columns in attributes.items()}

    attribute_columns = [column for columns in attributes.values() for column in columns.values()]
    used_columns = {reading.choice, *availability.values(), *attribute_columns}
    if person:
        data["person"] = person
        used_columns.add(person)
    notes = _notes(table, reading.choice, coding, attribute_columns)
    return Guess(data, _utilities(alternatives, attributes), used_columns, notes)


def _spec_name(alternative: str) -> str:
    return f"alt{alternative}" if alternative.isdigit() else identifier(alternative)


def _expressions(columns: dict[str, str]) -> dict[str, str]:
    return {_spec_name(alternative): expression(column) for alternative, column in columns.items()}


def _alternatives(attributes: AttributeColumns) -> list[str]:
    """Take the alternatives from the attribute that has the most."""
    return list(max(attributes.values(), key=len))


def _availability(table: pl.DataFrame, alternatives: list[str]) -> dict[str, str]:
    """Map an alternative to the availability flag that has all the words of its name."""
    flags = [column.name for column in table if clues.is_availability(column)]
    return {name: flag for name in alternatives for flag in flags if set(words(name)) <= set(words(flag))}


def _without_availability(attributes: AttributeColumns, availability: dict[str, str]) -> AttributeColumns:
    """Drop what only looks like an attribute, such as the `av` of `car_av` and `bus_av`."""
    flags = set(availability.values())
    return {attribute: columns for attribute, columns in attributes.items() if not set(columns.values()) <= flags}


def _with_plain_names(attributes: AttributeColumns) -> AttributeColumns:
    """Rename an attribute such as `tt` to `time`, unless that name is taken."""
    renamed = {}
    for attribute, columns in attributes.items():
        plain = clues.plain_name(attribute)
        if plain is None or plain in attributes or plain in renamed:
            renamed[attribute] = columns
        else:
            renamed[plain] = columns
    return renamed


def _match_codes(
    table: pl.DataFrame, reading: HeaderReading, alternatives: list[str], availability: dict[str, str]
) -> _Coding:
    """Match alternatives to labels by name. The rest take the commonest spare labels, in the order of the columns.

    Another order wins if fewer people then chose an alternative that was unavailable.
    """
    codes = {alternative: label_for(alternative, reading.labels) for alternative in alternatives}
    unmatched = [alternative for alternative in alternatives if codes[alternative] is None]
    spare_labels = [label for label in reading.labels if label not in codes.values()]
    chosen = pl.Series([str(cell) for cell in from_series(table[reading.choice]).cells()])

    def unavailable_choices(labels: tuple[Any, ...]) -> int:
        count = 0
        for alternative, label in zip(unmatched, labels, strict=False):
            if alternative in availability:
                is_unavailable = clues.numbers(table[availability[alternative]]) == 0
                count += int(((chosen == str(label)) & is_unavailable).sum())
        return count

    guessed_labels = sorted(spare_labels[: len(unmatched)], key=label_order)
    if len(guessed_labels) <= _MOST_PERMUTED:
        guessed_labels = min(permutations(guessed_labels), key=unavailable_choices)
    guessed = dict(zip(unmatched, guessed_labels, strict=False))
    for alternative in unmatched:
        codes[alternative] = guessed.get(alternative, alternative)  # With no label left, a name is its own code.
    return _Coding(codes, is_guessed=bool(unmatched), leftover_labels=spare_labels[len(unmatched) :])


def _utilities(alternatives: list[str], attributes: AttributeColumns) -> dict[str, dict[str, str]]:
    """Give each attribute one coefficient, and each alternative but the first a constant, unless they are positions."""
    utilities: dict[str, dict[str, str]] = {"*": {}}
    are_positions = all(name[-1].isdigit() or len(name) == 1 for name in alternatives)  # Such as `alt2` or `b`.
    if not are_positions:
        for name in map(_spec_name, alternatives[1:]):
            utilities[name] = {f"asc_{name}": "1"}
    for attribute, columns in attributes.items():
        is_generic = len(columns) == len(alternatives)
        targets = ["*"] if is_generic else [_spec_name(alternative) for alternative in columns]
        for target in targets:
            terms = utilities.setdefault(target, {})
            terms[f"b_{attribute}"] = expression(attribute)
    return utilities


def _notes(table: pl.DataFrame, choice: str, coding: _Coding, attribute_columns: list[str]) -> dict[str, str]:
    notes = {}
    if coding.is_guessed:
        notes["alternatives"] = f"The codes are a guess from the order of the columns. Check what '{choice}' means."
    if coding.leftover_labels:
        notes["filter"] = "No columns were found for these choices. Drop them, or list them as alternatives."
    extreme_columns = " and ".join(name for name in attribute_columns if _has_many_extremes(table[name]))
    if extreme_columns:
        notes["attributes"] = f"{extreme_columns}: many values are over {_EXTREME} times the usual. Are they real?"
    return notes


def _has_many_extremes(column: pl.Series) -> bool:
    sizes = clues.numbers(column).abs()
    median: Any = sizes.filter(sizes > 0).median()
    if median is None:
        return False
    return (sizes > _EXTREME * median).sum() > _MOST_EXTREME_SHARE * len(sizes)
