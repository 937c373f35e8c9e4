"""Refuse coefficients that the training choices cannot determine.

Choices reveal only differences in utility, so the evidence on a coefficient is its term's differences

    d_njk = x_nck - x_njk        between the chosen alternative c and each available j of task n

A coefficient is not identified if its differences are all 0, or are a linear combination of other terms' differences.
It has no finite estimate if they never change sign.
"""

from typing import NamedTuple

import numpy as np

from ..data.observations import Observations
from ..errors import InputError, Problem, some
from ..spec.options.base import Names
from ..spec.spec import Spec

_NUMBERS_PER_BLOCK = 2**16
_MOST_COLUMNS_COUNTED = 64  # Blocks shrink no further for more columns than this.
_ROUNDING_ERROR = 1e-12  # A difference up to this share of the chosen alternative's term counts as 0.
COLLINEAR_EIGENVALUE = 1e-10  # A smaller eigenvalue of the correlation matrix marks a direction with no information.
_HUGE = 100  # A difference counts as at most this many times the median of those that are not 0.
_FEWEST_SAMPLED = 16
_LEAST_INVOLVEMENT = 1e-4  # A column takes part in those directions if its squared entries in them sum to more.


class Shift(NamedTuple):
    """A shift lets a covariate move a coefficient. In utility, it multiplies their interaction: term x covariate."""

    term: int
    covariate: int


class Regressors(NamedTuple):
    """Some parameters, and the cross-products of what they multiply."""

    parameters: list[str]
    gram: np.ndarray

    def renamed(self, names: dict[str, str]) -> Regressors:
        return self._replace(parameters=[names.get(name, name) for name in self.parameters])


class Evidence(NamedTuple):
    gram: np.ndarray  # The matrix d'd, with a column of d for each term and then for each shift.
    positives: np.ndarray  # How many of each term's differences are positive, [K].
    negatives: np.ndarray  # [K]

    @property
    def scale(self) -> np.ndarray:
        """Return the root mean square of each term's differences that are not 0, [K], or 1 if it has none."""
        nonzero = self.positives + self.negatives
        sum_of_squares = self.gram.diagonal()[: len(nonzero)]
        return np.where(nonzero > 0, np.sqrt(sum_of_squares / np.maximum(nonzero, 1)), 1.0)


def free_shifts(spec: Spec, names: Names) -> dict[str, Shift]:
    """Return the shifts that are to be estimated, by parameter name."""
    shifts = {}
    for coefficient, covariates in spec.model.shifts(names).items():
        for covariate in covariates:
            parameter = f"{coefficient}.{covariate}"
            if parameter not in spec.fixed:
                shifts[parameter] = Shift(names.coefficients.index(coefficient), names.covariates.index(covariate))
    return shifts


def gather_evidence(
    terms: np.ndarray,  # [N,J,K]
    covariates: np.ndarray,  # [N,Z]
    observations: Observations,
    frequency: np.ndarray,  # [O], in the training part
    shifts: list[Shift],
) -> Evidence:
    """Sum over the training choices block by block, so that all their differences are never in memory at once."""
    _, slot_count, term_count = terms.shape
    column_count = term_count + len(shifts)
    shifted_terms = np.array([shift.term for shift in shifts], dtype=int)
    shifting_covariates = np.array([shift.covariate for shift in shifts], dtype=int)
    tasks_per_block = max(_NUMBERS_PER_BLOCK // (slot_count * min(column_count, _MOST_COLUMNS_COUNTED)), 1)

    train = np.flatnonzero(frequency)
    largest = _largest_ordinary(terms, observations, train)
    gram = np.zeros((column_count, column_count))
    positives = np.zeros(term_count)
    negatives = np.zeros(term_count)
    for start in range(0, len(train), tasks_per_block):
        block = train[start : start + tasks_per_block]
        tasks = observations.task[block]
        differences, sizes = _differences(terms, observations, block)
        is_huge = sizes > largest
        if is_huge.any():  # Shrinking a whole row changes no sign, and no linear dependence.
            differences /= (sizes / largest).max(axis=2, keepdims=True).clip(min=1)
        differences *= np.sqrt(frequency[block, None, None])

        interactions = differences[..., shifted_terms] * covariates[tasks][:, None, shifting_covariates]
        columns = np.concatenate([differences, interactions], axis=-1).reshape(-1, column_count)
        gram += columns.T @ columns

        signs = np.sign(differences).reshape(-1, term_count)
        by_row = frequency[block].repeat(slot_count).astype(float)
        positives_less_negatives = by_row @ signs
        nonzero = by_row @ np.abs(signs, out=signs)
        positives += (nonzero + positives_less_negatives) / 2
        negatives += (nonzero - positives_less_negatives) / 2
    return Evidence(gram, positives, negatives)


def _differences(terms: np.ndarray, observations: Observations, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the differences [n,J,K] of some observations, and their sizes."""
    tasks = observations.task[block]
    chosen_terms = terms[tasks, observations.chosen[block]][:, None]  # [n,1,K]
    differences = chosen_terms - terms[tasks]
    sizes = np.abs(differences)
    is_real = (sizes > _ROUNDING_ERROR * np.abs(chosen_terms)) & observations.available[block, :, None]
    differences *= is_real
    sizes *= is_real
    return differences, sizes


def _largest_ordinary(terms: np.ndarray, observations: Observations, train: np.ndarray) -> np.ndarray:
    """Return the size [K] above which a difference is huge. A few huge ones would set a term's whole scale."""
    count = min(len(train), max(_NUMBERS_PER_BLOCK // terms[0].size, _FEWEST_SAMPLED))
    _, sizes = _differences(terms, observations, train[np.linspace(0, len(train) - 1, count).astype(int)])
    nonzero_by_term = [column[column > 0] for column in sizes.reshape(-1, terms.shape[2]).T]
    return np.array(
        [_HUGE * np.median(column) if len(column) >= _FEWEST_SAMPLED else np.inf for column in nonzero_by_term]
    )


def check_identified(spec: Spec, names: Names, shift_names: list[str], evidence: Evidence) -> None:
    """Raise one error for all the free coefficients and shifts that cannot be estimated."""
    if not evidence.gram.any():
        raise InputError("not_identified", "No term differs between the alternatives of any training task.")
    if not spec.model.has_coefficients:
        return
    pinned = spec.model.pinned(names)
    is_free = np.array([name not in pinned for name in names.coefficients])  # [K]
    details = _why_unidentified(names.coefficients, shift_names, evidence, is_free)
    if details:
        raise InputError.of(Problem("not_identified", detail) for detail in details)


def _why_unidentified(
    coefficients: list[str], shift_names: list[str], evidence: Evidence, is_free: np.ndarray
) -> list[str]:
    is_estimated = np.append(is_free, np.ones(len(shift_names), dtype=bool))
    estimated = np.array([*coefficients, *shift_names])[is_estimated]
    gram = evidence.gram[np.ix_(is_estimated, is_estimated)]
    details = []

    never_differs = gram.diagonal() == 0
    if never_differs.any():
        details.append(
            f"{some(estimated[never_differs], most=10)} cannot be estimated: the term is the same for every "
            "alternative of each training task. Give it to some alternatives only, or multiply it by an attribute."
        )

    differs = ~never_differs
    is_collinear = _is_collinear(gram[np.ix_(differs, differs)])
    if is_collinear.any():
        details.append(
            f"{some(estimated[differs][is_collinear], most=10)} cannot be told apart: one term is a combination of "
            "the others (as with a constant for every alternative). Drop one, or set it in 'fixed'."
        )

    has_one_sign = (evidence.positives > 0) != (evidence.negatives > 0)
    is_unbounded = is_free & has_one_sign
    if is_unbounded.any():
        details.append(
            f"{some(np.array(coefficients)[is_unbounded], most=10)} has no finite estimate: every training choice "
            "points the same way on its term (as with an alternative that nobody chose). Drop the term, merge its "
            "level with another, or set it in 'fixed'."
        )
    return details


def is_uninformative(gram: np.ndarray) -> np.ndarray:
    """Return which columns never differ, or are a combination of the others."""
    differs = gram.diagonal() > 0
    uninformative = ~differs
    uninformative[differs] = _is_collinear(gram[np.ix_(differs, differs)])
    return uninformative


def _is_collinear(gram: np.ndarray) -> np.ndarray:
    """Return which columns take part in a direction with no information. The diagonal must be positive."""
    norms = np.sqrt(gram.diagonal())
    correlation = gram / np.outer(norms, norms)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    null_directions = eigenvectors[:, eigenvalues < COLLINEAR_EIGENVALUE]
    return (null_directions**2).sum(axis=1) > _LEAST_INVOLVEMENT
