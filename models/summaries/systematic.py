"""A few tasks that stand for many."""

import numpy as np


def systematic_sample(tasks: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Take tasks at even steps of their cumulative weight."""
    cumulative = np.cumsum(weights)
    midpoints = cumulative[-1] * (np.arange(size) + 0.5) / size
    return tasks[np.searchsorted(cumulative, midpoints)]
