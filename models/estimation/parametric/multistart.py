"""Search for the maximum from several starts, since most mixtures of logits have more than one.

Each start goes through the same stages: likelihoods with more and more draws or people. The last is the real one.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...training.prepare import Training
from ..progress import ESTIMATING, Progress
from .curvature import carry_over, first_point
from .likelihood import Likelihood
from .quasi_newton import Point
from .search import FINE_TOLERANCE, ROUGH_TOLERANCE, local_maximum, search

_SAME_PATH = 1e-3  # Starts whose log-likelihoods are this close after the early stages go on as one.
_LONG_HISTORY = 50  # A person with more tasks than this calls for perturbed starts.
_PERTURBED_STARTS = 8
_PERTURBATION = 3  # A perturbed start lies about this many standard errors from the best point so far.
_TRIAL_PERTURBATIONS = 2  # After this many, the search ends if every start has reached the same maximum.
_SAME_MAXIMUM = 0.01  # Starts whose log-likelihoods end this close have reached the same maximum.
_EXPECTED_PASSES = 60  # One start takes about this many passes over the data.


class _Path(NamedTuple):
    early_log_likelihood: float  # NaN where there is no early stage, so that no later start meets this path.
    end: Point


def multistart(stages: list[Likelihood], training: Training, progress: Progress) -> list[Point]:
    """Return the point where each start ends."""
    spec = training.spec
    likelihood = stages[-1]
    parameters = likelihood.parameters
    random = np.random.default_rng(spec.estimation.seed)
    starts = spec.estimation.starts or spec.model.default_starts
    perturbed_starts = _PERTURBED_STARTS if _needs_perturbed_starts(likelihood, training) else 0
    all_starts = starts + perturbed_starts

    paths: list[_Path] = []
    for number in range(starts):
        progress.begin(ESTIMATING.part(number, all_starts), _EXPECTED_PASSES)
        start = parameters.start(spec.start) if number == 0 else parameters.another_start(random)
        paths.append(_follow(stages, start, paths))

    ends = [path.end for path in paths]
    for number in range(perturbed_starts):
        progress.begin(ESTIMATING.part(starts + number, all_starts), _EXPECTED_PASSES)
        if number == _TRIAL_PERTURBATIONS and np.ptp([end.log_likelihood for end in ends]) < _SAME_MAXIMUM:
            break  # Every start came back to one maximum, so this likelihood is smooth.
        best = best_of(ends)
        perturbation = _PERTURBATION * best.sqrt_covariance @ random.normal(size=len(best.values))
        ends.append(local_maximum(likelihood, best._replace(values=best.values + perturbation)))
    return ends


def best_of(points: list[Point]) -> Point:
    return max(points, key=lambda point: point.log_likelihood)


def _needs_perturbed_starts(likelihood: Likelihood, training: Training) -> bool:
    """A few plain draws decide the likelihood of a long history, which leaves several small maxima close together."""
    if training.spec.estimation.starts or likelihood.is_adapted:
        return False
    if not likelihood.family.noise_kinds or not likelihood.free.any():
        return False
    longest_history = max(bucket.batch.tasks for bucket in likelihood.panel.buckets)
    return longest_history > _LONG_HISTORY


def _follow(stages: list[Likelihood], start: dict[str, float], earlier_paths: list[_Path]) -> _Path:
    """Take one start through the stages. It skips the last, which costs most, if it has met an earlier path."""
    point = first_point(stages[0], start)
    for stage, following in pairwise(stages):
        tolerance = ROUGH_TOLERANCE if stage.family.noise_kinds else FINE_TOLERANCE
        point = search(stage, point, tolerance)
        point = carry_over(point, stage, following)
    for path in earlier_paths:
        if abs(path.early_log_likelihood - point.log_likelihood) < _SAME_PATH:
            return _Path(point.log_likelihood, path.end)
    return _Path(point.log_likelihood, local_maximum(stages[-1], point))
