"""Decide when two spellings are the same label."""

import math
from collections.abc import Iterable
from unicodedata import normalize

LARGEST_NUMBER = 1e100  # Anything larger counts as infinite, so that squares stay finite.
_BOOLEAN_KEYS = {"true": "1", "false": "0"}


def to_number(text: str) -> float:
    """Return the finite number that `text` spells, or NaN."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    if "_" in text:  # Python alone reads 1_000 as a number.
        return math.nan
    return value if abs(value) < LARGEST_NUMBER else math.nan


def label_key(label: object) -> str:
    """Return the same key for `car` and `Car `, and the same for `1`, `1.0` and `true`."""
    text = normalize("NFKC", str(label)).strip().casefold()
    if text.isascii() and text.isdigit():  # A long id would lose digits as a float.
        return text.lstrip("0") or "0"
    number = to_number(text)
    if math.isnan(number):
        return _BOOLEAN_KEYS.get(text, text)
    return str(int(number)) if number.is_integer() else repr(number)


def column_key(name: str) -> str:
    """Return the same key for `has_car` and ` Has Car`."""
    return "_".join(normalize("NFKC", name).casefold().split())


def label_order(label: object) -> tuple[float, str]:
    """Return a sort key that puts numbers first, by value, and then text, by spelling."""
    key = label_key(label)
    number = to_number(key)
    if math.isnan(number):
        return math.inf, key
    return number, key


def distinct_labels(labels: Iterable[object], preferred: Iterable[str] = ()) -> list[str]:
    """Sort the labels and the preferred ones, and keep one spelling of each: the preferred, else the lower-case."""
    spellings = [*sorted(map(str, labels)), *preferred]
    last_spellings = {label_key(spelling): spelling for spelling in spellings}
    return sorted(last_spellings.values(), key=label_order)
