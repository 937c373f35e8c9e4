"""Refuse coefficients that the training choices cannot determine."""

import numpy as np

from ..errors import Problem, some

_TASKS_AT_ONCE = 4096
_COLLINEAR = 1e-10  # smallest eigenvalue of the correlation matrix


def advantages(terms: np.ndarray, available: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[N,J,K]: each term of the chosen alternative less that of each available one. Choices reveal only these."""
    own = terms[np.arange(len(terms)), chosen][:, None]
    gap = (own - terms) * available[..., None]
    return np.where(np.abs(gap) > 1e-12 * np.abs(own), gap, 0.0)


def unidentified(
    names: list[str], gaps: np.ndarray, traits: np.ndarray, shifts: dict[str, tuple[int, int]], free: np.ndarray
) -> list[Problem]:
    """Check the `free` coefficients and the `shifts`, each the product of a (term, trait) pair."""
    shifted_terms, shifting_traits = np.array(list(shifts.values()), dtype=int).reshape(-1, 2).T
    checked = np.array([*np.array(names)[free], *shifts])
    gram = np.zeros((len(checked), len(checked)))
    for start in range(0, len(gaps), _TASKS_AT_ONCE):
        block = slice(start, start + _TASKS_AT_ONCE)
        interactions = gaps[block][..., shifted_terms] * traits[block][:, None, shifting_traits]
        columns = np.concatenate([gaps[block][..., free], interactions], axis=-1)
        columns = columns.reshape(columns.shape[0] * columns.shape[1], -1)
        gram += columns.T @ columns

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
    one_sided = free & ((gaps.max(axis=(0, 1)) > 0) != (gaps.min(axis=(0, 1)) < 0))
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
