"""Importance sampling where the first score picks evenly among C latent classes.

A posterior then has a peak in each class, and one normal could settle on the wrong one. So each class gets a normal of
its own for the other scores, and an equal part of the draws. This is in NumPy alone, since a fit has its own way.
"""

import numpy as np
import scipy

from .adapting import Evidence, adapt
from .proposal import ImportanceSample, Normal, sample


def adapt_each_class(evidence: Evidence, classes: int, pilots: list[np.ndarray]) -> list[Normal]:
    """Each of `pilots` is standard normal noise [P,S,R] for one round of moments. Its first row is not used."""
    within_class = [noise[:, 1:] for noise in pilots]
    people, dimensions, _ = within_class[0].shape
    start = Normal.standard(np, people, dimensions)
    return [adapt(np, _InClass(evidence, score), start, within_class) for score in _class_scores(classes)]


def sample_each_class(by_class: list[Normal], noise: np.ndarray) -> ImportanceSample:
    """Turn standard normal noise [P,S,R] into draws. Each class's ratios add up to about 1."""
    classes = len(by_class)
    parts = np.array_split(noise[:, 1:], classes, axis=2)
    scores = []
    log_ratios = []
    for own, class_score, part in zip(by_class, _class_scores(classes), parts, strict=True):
        draws = sample(np, own, part)
        scores.append(_in_class(class_score, draws.scores))
        log_ratios.append(draws.log_ratios)
    return ImportanceSample(np.concatenate(scores, axis=2), np.concatenate(log_ratios, axis=1))


class _InClass:
    """Some people's choices, were they all of one class."""

    def __init__(self, evidence: Evidence, class_score: float) -> None:
        self.available = evidence.available
        self._evidence = evidence
        self._class_score = class_score

    def utilities(self, scores: np.ndarray) -> np.ndarray:
        return self._evidence.utilities(_in_class(self._class_score, scores))

    def posterior(self, draws: ImportanceSample) -> np.ndarray:
        return self._evidence.posterior(draws._replace(scores=_in_class(self._class_score, draws.scores)))


def _class_scores(classes: int) -> np.ndarray:
    """Return the score in the middle of each class's range."""
    return scipy.special.ndtri((np.arange(classes) + 0.5) / classes)


def _in_class(class_score: float, scores: np.ndarray) -> np.ndarray:
    """Put the class's score in front of the others [P,S-1,R]."""
    return np.insert(scores, 0, class_score, axis=1)
