"""How demand moves between alternatives when utilities change, from the graph's `substitutes` a [N,J,C,R].

    -dP_i/dV_j = sum_c a_ic a_jc        for two alternatives i and j

Probabilities sum to 1, so an alternative gains what the others lose. That gives dP_j/dV_j.
"""

import numpy as np


def diversion_matrix(weighted: np.ndarray, substitutes: np.ndarray) -> np.ndarray:
    """Sum -dP_i/dV_j over the draws, as [N, j, i], with zeros where i is j.

    `weighted` is the substitutes times whatever each draw and each j should count for.
    """
    tasks, alternatives = substitutes.shape[:2]
    products = weighted.reshape(tasks, alternatives, -1) @ substitutes.reshape(tasks, alternatives, -1).mT
    return np.where(np.eye(alternatives, dtype=bool), 0.0, products)


def probability_changes(substitutes: np.ndarray, utility_changes: np.ndarray) -> np.ndarray:
    """Return dP [N,J,R] for small changes dV [N,J,R] in all the utilities at once."""
    changes = utility_changes[:, :, None]
    reach = substitutes.sum(axis=1, keepdims=True)  # [N,1,C,R]
    pull = (substitutes * changes).sum(axis=1, keepdims=True)
    return (substitutes * (changes * reach - pull)).sum(axis=2)
