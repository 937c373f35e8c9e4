"""Conditions with three values: 1 is true, 0 is false, and NaN is unknown.

An empty cell is unknown, so it never passes for a value. `xp` is the array namespace: `numpy` or `torch`.
"""

import math
import operator
from functools import reduce
from typing import Any

Array = Any  # A NumPy array or a torch tensor.


def scalar(xp: Any, value: float) -> Array:
    return xp.asarray(value, dtype=xp.float64)


def flag(xp: Any, condition: Array, *operands: Array) -> Array:
    """Turn a boolean array into 1 and 0, with NaN wherever one of the operands that it came from is NaN."""
    is_unknown = reduce(operator.or_, map(xp.isnan, operands))
    unknown = scalar(xp, math.nan)
    ones_and_zeros = xp.where(condition, scalar(xp, 1), scalar(xp, 0))
    return xp.where(is_unknown, unknown, ones_and_zeros)


def negation(xp: Any, value: Array) -> Array:
    return flag(xp, value == 0, value)


def conjunction(xp: Any, *values: Array) -> Array:
    """Return true where all are true, and false where any is false, even if others are unknown."""
    if len(values) == 1:
        return values[0]
    any_is_false = reduce(operator.or_, (value == 0 for value in values))
    return xp.where(any_is_false, scalar(xp, 0), flag(xp, values[0] != 0, *values))


def disjunction(xp: Any, *values: Array) -> Array:
    """Return true where any is true, by De Morgan's law."""
    all_are_false = conjunction(xp, *(negation(xp, value) for value in values))
    return negation(xp, all_are_false)
