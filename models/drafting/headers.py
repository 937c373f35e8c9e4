"""In a wide table's header, a name such as `car_time` or `price2` joins an alternative and an attribute.

Every way to split the names is tried against every column that could hold the choice, and the best reading wins.
"""

import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import polars as pl

from ..data.columns import from_series
from ..spec.labels import label_key
from . import clues
from .clues import identifier

AttributeColumns = dict[str, dict[str, str]]  # The columns, by attribute and then by alternative.

_SPLITS = [
    re.compile(r"(?P<alternative>.+?)[-_. ]+(?P<attribute>.+)"),  # car_travel_time
    re.compile(r"(?P<alternative>.+)[-_. ]+(?P<attribute>.+)"),  # light_rail_time
    re.compile(r"(?P<attribute>.+)[-_. ]+(?P<alternative>.+)"),  # travel_time_car
    re.compile(r"(?P<attribute>.+?)[-_. ]+(?P<alternative>.+)"),  # time_light_rail
    re.compile(r"(?P<attribute>.*\D)(?P<alternative>\d+)"),  # price2
]
_MOST_LABELS = 200  # A column with more distinct values is not taken for the choice.
_MOST_NEVER_CHOSEN = 2  # The header may name this many more alternatives than the choice column does.
_ROWS_TO_SAMPLE = 100_000
_NAMED_ALTERNATIVES_BONUS = 100  # Labels that appear in the header outweigh any likeness of the column's name.


class HeaderReading(NamedTuple):
    choice: str
    labels: list[Any]  # The choice column's values, the commonest first.
    attributes: AttributeColumns


class _Merit(NamedTuple):
    """Readings are compared by these fields, in this order."""

    choice_evidence: int
    usual_attributes: int
    columns: int


def read_header(table: pl.DataFrame) -> HeaderReading | None:
    """Return the best reading, unless nothing suggests that its column holds a choice."""
    numeric = [column.name for column in table if clues.is_numeric(column)]
    splittings = [_split_names(numeric, split) for split in _SPLITS]
    readings = []
    for column in table:
        if not 2 <= column.n_unique() <= _MOST_LABELS:
            continue
        labels = _labels(column)
        for splitting in splittings:
            if attributes := _keep_alternatives(splitting, labels):
                readings.append(HeaderReading(column.name, labels, attributes))
    best = max(readings, key=_merit, default=None)
    if best is None or _merit(best).choice_evidence == 0:
        return None
    return best


def label_for(alternative: str, labels: list[Any]) -> Any:
    """Return the label that a name in the header stands for, or None: `Car` for `car`, or 2 for `alt2`."""
    keys = [identifier(alternative)]
    if alternative[-1].isdigit():
        keys.append(clues.words(alternative)[-1])
    for key in keys:
        for label in labels:
            if identifier(label_key(label)) == key:
                return label
    return None


def _names_a_label(alternative: str, labels: list[Any]) -> bool:
    """A bare number does not count, since it would match any column of small numbers."""
    return not alternative.isdigit() and label_for(alternative, labels) is not None


def _labels(column: pl.Series) -> list[Any]:
    counts = Counter(from_series(column.head(_ROWS_TO_SAMPLE)).cells())
    return [label for label, _ in counts.most_common() if label is not None]


def _split_names(columns: list[str], split: re.Pattern[str]) -> AttributeColumns:
    attributes: AttributeColumns = defaultdict(dict)
    for column in columns:
        name = clues.CAMEL_CASE_BREAK.sub("_", column.strip())
        if parts := split.fullmatch(name):
            attributes[identifier(parts["attribute"])][identifier(parts["alternative"])] = column
    return attributes


def _keep_alternatives(attributes: AttributeColumns, labels: list[Any]) -> AttributeColumns:
    """Keep the columns of the likely alternatives: those of the most convincing attribute, and any named by a label."""

    def merit(attribute: str) -> tuple[int, bool, int]:
        columns = attributes[attribute]
        matched = sum(label_for(alternative, labels) is not None for alternative in columns)
        is_usual = clues.plain_name(attribute) is not None
        return matched, is_usual, len(columns)

    most_alternatives = len(labels) + _MOST_NEVER_CHOSEN
    shared = [attribute for attribute, columns in attributes.items() if 2 <= len(columns) <= most_alternatives]
    if not shared:
        return {}
    alternatives = set(attributes[max(shared, key=merit)])
    kept: AttributeColumns = defaultdict(dict)
    for attribute, columns in attributes.items():
        for alternative, column in columns.items():
            if alternative in alternatives or _names_a_label(alternative, labels):
                kept[attribute][alternative] = column
    return dict(kept)


def _merit(reading: HeaderReading) -> _Merit:
    alternatives = {alternative for columns in reading.attributes.values() for alternative in columns}
    named = [alternative for alternative in alternatives if _names_a_label(alternative, reading.labels)]
    choice_evidence = clues.likeness(reading.choice, clues.CHOICE)
    if len(named) > 1:
        choice_evidence += _NAMED_ALTERNATIVES_BONUS
    return _Merit(
        choice_evidence,
        usual_attributes=sum(clues.plain_name(attribute) is not None for attribute in reading.attributes),
        columns=sum(len(columns) for columns in reading.attributes.values()),
    )
