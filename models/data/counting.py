"""What `np.unique` does, by counting. Ids and codes are mostly small whole numbers, and then that beats sorting."""

import numpy as np


def ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct whole numbers in rising order, and each value's position among them."""
    if not len(values) or int(values.max()) - int(lowest := values.min()) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    offsets = values.astype(np.int64) - lowest.astype(np.int64)
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present).astype(values.dtype) + lowest, (np.cumsum(present) - 1)[offsets]


def ranks(values: np.ndarray) -> np.ndarray:
    return ranked(values)[1]


def count_distinct(numbers: np.ndarray) -> int:
    """Of some ranks."""
    return int(np.count_nonzero(np.bincount(numbers)))


def firsts(numbers: np.ndarray) -> np.ndarray:
    """Where each of 0, 1, 2 and so on first stands among some ranks."""
    found = np.full(numbers.max(initial=-1) + 1, len(numbers))
    np.minimum.at(found, numbers, np.arange(len(numbers)))
    return found
