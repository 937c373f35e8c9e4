"""Refuse coefficients that the training choices cannot determine."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..errors import Problem, some

_BLOCK_CELLS = 2**16
_COLLINEAR = 1e-10  # smallest eigenvalue of the correlation matrix


class Evidence(NamedTuple):
    """What the choices reveal: each term of the chosen alternative less that of each available one."""

    gram: np.ndarray  # of those differences, and then of their products with covariates
    above: np.ndarray  # [K], how many are positive
    below: np.ndarray  # [K]

    @classmethod
    def of(
        cls,
        terms: np.ndarray,
        covariates: np.ndarray,
        available: np.ndarray,
        chosen: np.ndarray,
        tasks: np.ndarray,
        shifts: list[tuple[int, int]],
    ) -> "Evidence":
        """Each of `shifts` is a (term, covariate) pair."""
        (_, slots, count), size = terms.shape, terms.shape[2] + len(shifts)
        shifted_terms, shifting_covariates = np.array(shifts, dtype=int).reshape(-1, 2).T
        gram, above, below = np.zeros((size, size)), np.zeros(count), np.zeros(count)
        for block in _blocks(tasks, max(_BLOCK_CELLS // (slots * min(size, 64)), 1)):
            own = terms[block, chosen[block]][:, None]
            gaps = own - terms[block]
            gaps *= (np.abs(gaps) > 1e-12 * np.abs(own)) & available[block, :, None]
            interactions = gaps[..., shifted_terms] * covariates[block][:, None, shifting_covariates]
            columns = np.concatenate([gaps, interactions], axis=-1).reshape(-1, size)
            gram += columns.T @ columns
            signs = np.sign(gaps).reshape(-1, count)
            moved, net = np.einsum("nk,nk->k", signs, signs), np.einsum("nk->k", signs)
            above, below = above + (moved + net) / 2, below + (moved - net) / 2
        return cls(gram, above, below)

    @property
    def scale(self) -> np.ndarray:
        """How much each term typically differs, where it does; 1 if it never does."""
        moved = self.above + self.below
        return np.where(moved > 0, np.sqrt(self.gram.diagonal()[: len(moved)] / np.maximum(moved, 1)), 1.0)


def _blocks(tasks: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (tasks[start : start + size] for start in range(0, len(tasks), size))


def unidentified(names: list[str], shifts: list[str], evidence: Evidence, free: np.ndarray) -> list[Problem]:
    """Check the `free` coefficients and the shifts."""
    kept = np.append(free, np.ones(len(shifts), dtype=bool))
    checked, gram = np.array([*names, *shifts])[kept], evidence.gram[np.ix_(kept, kept)]
    size = np.sqrt(gram.diagonal())
    problems = []
    if (flat := size == 0).any():
        problems.append(
            Problem(
                "not_identified",
                f"{some(checked[flat], 10)} cannot be estimated: the term is the same for every alternative of "
                "each training task. Give it to some alternatives only, or multiply it by an attribute.",
            )
        )
    if involved := list(checked[~flat][dependent(gram[np.ix_(~flat, ~flat)], _COLLINEAR)]):
        problems.append(
            Problem(
                "not_identified",
                f"{some(involved, 10)} cannot be told apart: one term is a combination of the others (as with a "
                "constant for every alternative). Drop one, or set it in 'fixed'.",
            )
        )
    one_sided = free & ((evidence.above > 0) != (evidence.below > 0))
    if one_sided.any():
        problems.append(
            Problem(
                "not_identified",
                f"{some(np.array(names)[one_sided], 10)} has no finite estimate: every training choice points the "
                "same way on its term (as with an alternative that nobody chose). Drop the term, merge its "
                "level with another, or set it in 'fixed'.",
            )
        )
    return problems


def dependent(information: np.ndarray, tolerance: float) -> np.ndarray:
    """Which variables take part in a direction with no information. The diagonal must be positive."""
    size = np.sqrt(information.diagonal())
    values, vectors = np.linalg.eigh(information / np.outer(size, size))
    return (vectors[:, values < tolerance] ** 2).sum(axis=1) > 1e-4
