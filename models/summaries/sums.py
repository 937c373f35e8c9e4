"""The chance variation in a sum over independent units."""

import numpy as np


def squared_deviations(totals: np.ndarray, copies: np.ndarray) -> float:
    """Sum the units' squared deviations from their mean. Each of `totals` is that of some equal copies of a unit."""
    mean = totals.sum() / copies.sum()
    return float(copies @ (totals / copies - mean) ** 2)
