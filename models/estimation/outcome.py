"""The results that parametric and neural estimation have in common."""

from typing import NamedTuple

import numpy as np

from ..errors import Problem
from ..stored.manifest import Covariance, Diagnostics, Parameter, Uncertainty

REPLICATE_STREAM = 2  # With the seed, it picks random numbers that only replicates use.


class Outcome(NamedTuple):
    """What an optimiser reports when it is done."""

    parameters: dict[str, Parameter]
    covariance: Covariance | None
    free_parameters: int
    maximum: float | None  # The training log-likelihood, where one was maximised on fixed draws.
    diagnostics: Diagnostics
    warnings: list[Problem]
    theta_covariance: Covariance | None = None  # In the optimiser's terms, which differ where there are bounds.
    fresh_by_person: np.ndarray | None = None  # [P], weighted log-likelihoods on draws that were not maximised


class Replicates(NamedTuple):
    """Other parameter vectors that the data could have given. Asking the graph again with each gives intervals."""

    vectors: np.ndarray  # [replicates,D]
    uncertainty: Uncertainty
