"""Hash ids to 64-bit keys, which depend on nothing but the ids.

Simulated choices depend on the keys, so never change them.
"""

import hashlib
import re
from typing import Any

import numpy as np

from .columns import Column
from .table import Table

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_KEY_BITS = 64
_FRACTION_BITS = 52  # A float64 holds a whole number of this many bits, plus a half, exactly.


def combine(keys: np.ndarray, other: Any) -> np.ndarray:
    """Make new keys from both, with the finaliser and the constants of SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = (keys + 0x9E3779B97F4A7C15) ^ other
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return keys ^ (keys >> 31)


def key_of(label: Any) -> int:
    """Give the number 12 and the text `12` the same key, since one stray cell makes a whole column text."""
    text = str(label)
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text) % 2**_KEY_BITS
    digest = hashlib.blake2b(text.encode(), digest_size=_KEY_BITS // 8).digest()
    return int.from_bytes(digest)


def row_keys(table: Table, columns: list[str]) -> np.ndarray:
    """Return one key for each row, made from its ids in these columns."""
    keys = np.zeros(len(table), dtype=np.uint64)
    for name in columns:
        keys = combine(keys, _column_keys(table.column(name)))
    return keys


def _column_keys(column: Column) -> np.ndarray:
    holds_integers = column.texts is None and column.values.dtype.kind in "iu"
    if holds_integers:
        return column.values.astype(np.uint64)
    labels = column.labels()
    label_keys = [key_of(name) for name in labels.names]
    label_keys.append(key_of(""))  # An empty cell has the code -1, which picks the last key.
    return np.array(label_keys, dtype=np.uint64)[labels.codes]


def uniform(keys: np.ndarray) -> np.ndarray:
    """Turn the leading bits of each key into a number strictly between 0 and 1."""
    return ((keys >> (_KEY_BITS - _FRACTION_BITS)) + 0.5) * 2.0**-_FRACTION_BITS
