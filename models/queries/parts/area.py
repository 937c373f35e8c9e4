"""What a change in prices is worth: the area under the demand curves (Marshallian surplus).

    change = -integral over s of sum_j P_j(s) x (the change in j's price)        for each task and draw

It needs no marginal utility of money, so everybody has it. Each task halves its own intervals until Simpson's rule
agrees with itself, since demand can fall off a cliff anywhere: at a free fare, or early in a prohibitive toll.
"""

from collections.abc import Callable

import numpy as np

from ...serving.engine import Engine
from .path import Path

_TOLERANCE = 1e-4  # For each interval, as a share of the task's whole area. The rule that is kept does far better.
_NEGLIGIBLE = 1e-9  # As a share of the changes in price.
_MOST_HALVINGS = 20

# Both rules are on five even points. One is Boole's, and the other is the gap between two Simpson's.
_RULE = np.array([7, 32, 12, 32, 7]) / 90
_ERROR = np.array([-1, 4, -6, 4, -1]) / 12

_Integrand = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From some rows [n], each at its own s [n], to [n,R].


def areas(engine: Engine, path: Path, tasks: np.ndarray) -> np.ndarray:
    """Return the worth [N,R] of the path's changes in price, or 0 [N,1] where it has none."""
    price_changes = path.price_changes[tasks]
    if not price_changes.any():
        return np.zeros((len(tasks), 1))

    def paid(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        attributes = path.attributes_at(tasks[rows], shares)
        (by_draw,) = engine.run(("probabilities_by_draw",), path.after, tasks[rows], attributes=attributes)
        engine.check_finite(path.after, tasks[rows], by_draw)
        return (price_changes[rows, None] @ by_draw)[:, 0]

    return 0.0 - _integrals(paid, negligible=_NEGLIGIBLE * np.abs(price_changes).sum(axis=1))


def _integrals(integrand: _Integrand, negligible: np.ndarray) -> np.ndarray:
    """Integrate each of N rows from 0 to 1, giving [N,R]. An error under a row's `negligible` [N] is none."""
    rows = np.arange(len(negligible))
    starts = np.zeros(len(rows))
    width = 1.0
    low, middle, high = (integrand(rows, starts + share) for share in (0, 0.5, 1))
    totals = np.zeros_like(low)

    for halvings in range(_MOST_HALVINGS + 1):
        lower, upper = (integrand(rows, starts + share * width) for share in (0.25, 0.75))
        points = np.stack([low, lower, middle, upper, high], axis=1)  # [intervals,5,R]
        parts = width * _RULE @ points
        errors = np.abs(width * _ERROR @ points).mean(axis=1)
        sizes = np.abs(totals).mean(axis=1)
        np.add.at(sizes, rows, np.abs(parts).mean(axis=1))

        is_rough = (errors > (_TOLERANCE * sizes + negligible)[rows]) & (halvings < _MOST_HALVINGS)
        np.add.at(totals, rows[~is_rough], parts[~is_rough])
        if not is_rough.any():
            break

        width /= 2
        rows = np.tile(rows[is_rough], 2)
        starts = np.concatenate([starts[is_rough], starts[is_rough] + width])
        low, middle, high = np.concatenate([points[is_rough, :3], points[is_rough, 2:]]).swapaxes(0, 1)
    return totals
