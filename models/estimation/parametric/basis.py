"""Directions in the free parameters, along each of which a step of 1 moves utility by about 1.

Each parameter's own unit is such a step, unless its term nearly repeats others, as a year does a constant. A change
that the others undo then moves utility far less, and would pass for a direction that the data do not determine.
"""

from typing import NamedTuple

import numpy as np

from ...families.parametric import ParametricFamily
from ...training.identification import COLLINEAR_EIGENVALUE

_LEAST_EIGENVALUE = 0.01  # Of the terms' correlation. A direction with less is stretched until it has this much.


class Basis(NamedTuple):
    units: np.ndarray  # [D]
    directions: np.ndarray  # [D,D], a column for each
    inverse: np.ndarray  # [D,D], which turns a step in the parameters into one along the directions
    is_stretched: bool

    @staticmethod
    def of(family: ParametricFamily, names: list[str], units: np.ndarray) -> Basis:
        correlation, norms = _correlation(family, names)
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
        is_short = (eigenvalues > COLLINEAR_EIGENVALUE) & (eigenvalues < _LEAST_EIGENVALUE)
        short = eigenvectors[:, is_short]
        stretches = np.sqrt(_LEAST_EIGENVALUE / eigenvalues[is_short])

        def stretched(by: np.ndarray) -> np.ndarray:
            """Return the map of the parameters that multiplies each short direction, and leaves the others."""
            return np.eye(len(units)) + (short / norms[:, None]) * (by - 1) @ (short.T * norms)

        return Basis(
            units, stretched(stretches) * units, stretched(1 / stretches) / units[:, None], bool(is_short.any())
        )

    def shares_along(self, axes: np.ndarray) -> np.ndarray:
        """Say how much of each parameter [D] lies in the span of some combinations [D,n] of the directions."""
        orthonormal, _ = np.linalg.qr(self.directions @ axes / self.units[:, None])
        return np.square(orthonormal).sum(axis=1)


def _correlation(family: ParametricFamily, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms' correlation [D,D] and norms [D]. A parameter with no term is unrelated to every other."""
    positions = {name: position for position, name in enumerate(names)}
    gram = np.zeros((len(names), len(names)))
    for group in family.regressor_groups:
        rows = [row for row, name in enumerate(group.parameters) if name in positions]
        places = [positions[group.parameters[row]] for row in rows]
        gram[np.ix_(places, places)] += group.gram[np.ix_(rows, rows)]

    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    correlation = gram / np.outer(norms, norms)
    np.fill_diagonal(correlation, 1)
    return correlation, norms
