"""Replicates of a parametric fit, from the asymptotic normal distribution of its estimates."""

import math

import numpy as np

from ...stored.manifest import Uncertainty
from ...training.prepare import Training
from ..outcome import REPLICATE_STREAM, Outcome, Replicates
from .likelihood import Likelihood

_FEWEST_PAIRS = 8  # By default there is a pair for each parameter, within these two limits.
_MOST_PAIRS = 50
_EXACT_DEGREES_OF_FREEDOM = 1e6  # In effect, infinity.
_SAFE_STEP = 0.5  # A shorter step, in units of utility, changes no probability by much.
_BACKTRACKING = 0.7  # A step that the data rules out is multiplied by this until it passes.


def asymptotic_replicates(likelihood: Likelihood, training: Training, outcome: Outcome) -> Replicates | None:
    """Take mirrored pairs of normal steps from the estimates, with the clustered covariance or else the robust one.

    With a pair for each parameter, the steps have exactly that covariance. They do not depend on the spec's seed.
    """
    estimation = training.spec.estimation
    covariance = outcome.theta_covariance
    if estimation.replicates == 0 or not outcome.diagnostics.converged:
        return None
    if covariance is None or not covariance.parameters:
        return None

    free_parameters = len(covariance.parameters)
    if estimation.replicates is None:
        pairs = min(max(free_parameters, _FEWEST_PAIRS), _MOST_PAIRS)
    else:
        pairs = math.ceil(estimation.replicates / 2)
    is_exact = pairs >= free_parameters
    normal = np.random.default_rng(REPLICATE_STREAM).normal(size=(pairs, free_parameters))
    if is_exact:
        orthonormal, _ = np.linalg.qr(normal)
        normal = orthonormal * np.sqrt(pairs)
    steps = _mirrored_steps(normal, np.array(covariance.cluster or covariance.robust))

    theta = likelihood.parameters.read()
    if likelihood.family.may_diverge:
        steps = _shorten_implausible_steps(likelihood, theta[likelihood.free], steps, np.array(covariance.classical))
    vectors = likelihood.parameters.stepped(theta, steps)

    degrees_of_freedom = _EXACT_DEGREES_OF_FREEDOM if is_exact else pairs
    if covariance.cluster:
        clusters = training.clusters.total(training.frequencies["train"])
        degrees_of_freedom = min(degrees_of_freedom, clusters - 1)
    uncertainty = Uncertainty(method="asymptotic", replicates=len(vectors), degrees_of_freedom=degrees_of_freedom)
    return Replicates(vectors, uncertainty)


def _mirrored_steps(normal: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Turn standard normal numbers [pairs,D] into steps [2 pairs,D] with this covariance."""
    errors, correlation = _errors_and_correlation(covariance)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    sqrt_correlation = eigenvectors * np.sqrt(eigenvalues.clip(min=0))
    shrinkage = np.sqrt(1 - 0.5 / len(normal))  # A sample variance divides by one less than the number of steps.
    steps = normal @ sqrt_correlation.T * errors * shrinkage
    return np.concatenate([steps, -steps])


def _shorten_implausible_steps(
    likelihood: Likelihood, values: np.ndarray, steps: np.ndarray, classical_covariance: np.ndarray
) -> np.ndarray:
    """Shorten each step until the likelihood falls by little more than twice what the Hessian expects.

    In the logit of a small probability, the likelihood is flat at the estimate, and then falls off a cliff that the
    Hessian does not show.
    """
    maximum, gradient = likelihood(values)
    errors, correlation = _errors_and_correlation(classical_covariance)
    inverse_correlation = np.linalg.pinv(correlation, hermitian=True)

    def shortened(step: np.ndarray) -> np.ndarray:
        if np.linalg.norm(likelihood.basis.inverse @ step) < _SAFE_STEP:
            return step
        twice_expected_fall = (step / errors) @ inverse_correlation @ (step / errors)
        while True:
            fall = maximum + gradient @ step - likelihood.log_likelihood(values + step)
            if fall <= twice_expected_fall + 1:  # A fall of NaN does not pass.
                return step
            step = step * _BACKTRACKING

    return np.array([shortened(step) for step in steps])


def _errors_and_correlation(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    errors = np.sqrt(np.maximum(covariance.diagonal(), np.finfo(float).tiny))
    return errors, covariance / errors / errors[:, None]
