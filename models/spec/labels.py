"""When two spellings are the same label."""

import math
from collections.abc import Iterable
from unicodedata import normalize

LARGEST_NUMBER = 1e100  # anything larger counts as infinite, so that squares stay finite
_TRUTHS = {"true": "1", "false": "0"}


def to_number(text: str) -> float:
    """The finite number that `text` spells, or NaN."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if abs(value) < LARGEST_NUMBER and "_" not in text else math.nan


def label_key(label: object) -> str:
    """One key for `car` and `Car `, and one for `1`, `1.0` and `true`."""
    text = normalize("NFKC", str(label)).strip().casefold()
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    number = to_number(text)
    if math.isnan(number):
        return _TRUTHS.get(text, text)
    return str(int(number)) if number.is_integer() else repr(number)


def column_key(name: str) -> str:
    """One key for `has_car` and ` Has Car`."""
    return "_".join(normalize("NFKC", name).casefold().split())


def label_order(label: object) -> tuple[float, str]:
    """Sorts numbers by value, then text by spelling."""
    key = label_key(label)
    number = to_number(key)
    return (math.inf if math.isnan(number) else number), key


def distinct_labels(labels: Iterable[object], preferred: Iterable[str] = ()) -> list[str]:
    """The labels and the preferred ones, sorted, in one spelling each: the preferred, else the lower-case."""
    spellings = [*sorted(map(str, labels)), *preferred]
    return sorted({label_key(spelling): spelling for spelling in spellings}.values(), key=label_order)
