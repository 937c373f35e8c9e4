"""Do what `np.unique` does, by counting. Ids and codes are mostly small whole numbers, and then that beats sorting.

A value's rank is its position among the distinct values in rising order: 0, 1, 2 and so on.
"""

import numpy as np

_MOST_COUNTERS_PER_VALUE = 4  # Values that lie further apart are sorted.


def ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct whole numbers in rising order, and each value's rank."""
    if len(values) == 0:
        return np.unique(values, return_inverse=True)
    lowest = values.min()
    span = int(values.max()) - int(lowest)
    if span > _MOST_COUNTERS_PER_VALUE * len(values):
        return np.unique(values, return_inverse=True)
    offsets = values.astype(np.int64) - lowest.astype(np.int64)
    is_present = np.bincount(offsets) > 0
    distinct = np.flatnonzero(is_present).astype(values.dtype) + lowest
    rank_of_offset = np.cumsum(is_present) - 1
    return distinct, rank_of_offset[offsets]


def ranks(values: np.ndarray) -> np.ndarray:
    return ranked(values)[1]


def count_distinct(numbers: np.ndarray) -> int:
    """Count the distinct values among small whole numbers that are not negative, such as ranks."""
    return int(np.count_nonzero(np.bincount(numbers)))


def firsts(numbers: np.ndarray) -> np.ndarray:
    """Return the position at which each of the ranks 0, 1, 2 and so on first stands in `numbers`."""
    first_positions = np.full(numbers.max(initial=-1) + 1, len(numbers))
    np.minimum.at(first_positions, numbers, np.arange(len(numbers)))
    return first_positions
