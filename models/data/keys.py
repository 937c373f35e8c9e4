"""64-bit keys of ids. They depend on nothing but the ids, and simulated choices depend on them: never change them."""

import hashlib
import re
from typing import Any

import numpy as np

from .columns import Column
from .table import Table

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def combine(keys: np.ndarray, other: Any) -> np.ndarray:
    """New keys from both, by the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = (keys + 0x9E3779B97F4A7C15) ^ other
    keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
    keys = (keys ^ keys >> 27) * 0x94D049BB133111EB
    return keys ^ keys >> 31


def key_of(label: Any) -> int:
    """The same for the number 12 and the text `12`, since one stray cell makes a whole column text."""
    text = str(label)
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text) % 2**64
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def row_keys(table: Table, columns: list[str]) -> np.ndarray:
    keys = np.zeros(len(table), dtype=np.uint64)
    for name in columns:
        keys = combine(keys, _keys(table.column(name)))
    return keys


def _keys(column: Column) -> np.ndarray:
    if column.texts is None and column.values.dtype.kind in "iu":
        return column.values.astype(np.uint64)
    labels = column.labels()
    return np.array([*map(key_of, labels.names), key_of("")], dtype=np.uint64)[labels.codes]


def uniform(keys: np.ndarray) -> np.ndarray:
    """Strictly between 0 and 1."""
    return ((keys >> 12) + 0.5) * 2.0**-52
