"""Split a change in the logsum among the alternatives whose utility moved.

An alternative's part is the integral of P_j dV_j along the path that is straight in exp(V). With L the logsum,

    part_j =  P_j after  (1 - exp(-|dV_j|)) / exprel(-dL)        where V_j rises
    part_j = -P_j before (1 - exp(-|dV_j|)) / exprel(dL)         where it falls

where exprel(x) = (exp(x) - 1) / x. This is exact for a logit, and right to first order for any link. What it misses
is shared out by size, so the parts always add up.
"""

from typing import NamedTuple

import numpy as np
import scipy


class StateByDraw(NamedTuple):
    probabilities: np.ndarray  # [N,J,R]
    utilities: np.ndarray  # [N,J,R], and -inf where an alternative is unavailable


def logsum_parts(logsum_change: np.ndarray, before: StateByDraw, after: StateByDraw) -> np.ndarray:
    """Return each alternative's part [N,J,R] of the change in the logsum [N,R]."""
    change = logsum_change[:, None]
    with np.errstate(invalid="ignore"):  # A utility's change is infinite where its alternative opens or closes.
        utility_changes = np.where(before.utilities == after.utilities, 0.0, after.utilities - before.utilities)
    distance = -np.expm1(-np.abs(utility_changes))  # 1 - exp(-|dV|)
    gains = after.probabilities * distance / scipy.special.exprel(-change)
    losses = before.probabilities * distance / scipy.special.exprel(change)
    parts = np.where(utility_changes > 0, gains, -losses)

    missed = change - parts.sum(axis=1, keepdims=True)
    sizes = np.abs(parts)
    return parts + missed * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
