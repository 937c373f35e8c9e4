"""One person's tastes, given their past choices.

By Bayes' rule, a draw's weight is proportional to its prior weight times the probability, at that draw, of all the
past choices. Where that leaves few of the population's draws with any weight, the person gets adapted ones.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..data.choices import Choices
from ..importance.adapting import adapt
from ..importance.classes import adapt_each_class, sample_each_class
from ..importance.proposal import ImportanceSample, Normal, sample
from ..stored.noise import serving_noise
from .engine import Engine, joined

HISTORY_DRAWS = 16_384
_PILOT_DRAWS = 2048
_PILOT_ROUNDS = 3
_ENOUGH_SHARE = 1 / 8  # The population's draws will do if they are worth this share of as many of equal weight.
_LEAST_PROBABILITY = np.finfo(float).tiny


class Posterior(NamedTuple):
    weights: np.ndarray  # [R], or NaN if the model gives the history no chance
    own: Normal | list[Normal] | None  # Where the person's draws are, perhaps by class. None is the population's.

    def noise(self, engine: Engine) -> np.ndarray:
        """Make adapted noise [S,R] again, since that of many people would take too much memory to keep."""
        assert self.own is not None
        return _noise(engine, _sample(self.own).scores)


def find_posterior(engine: Engine, past: Choices, observed: np.ndarray) -> Posterior:
    """`observed` are one person's, among the past observations."""
    evidence = _PastChoices(engine, past, observed)
    dimensions = len(engine.capabilities.noise)
    if not dimensions or effective_draws(evidence.weigh(engine.noise(_PILOT_DRAWS))) >= _ENOUGH_SHARE * _PILOT_DRAWS:
        return Posterior(evidence.weigh(engine.noise(HISTORY_DRAWS)), own=None)
    pilots = [_standard_noise(dimensions, _PILOT_DRAWS)] * _PILOT_ROUNDS
    if classes := engine.manifest.spec.model.drawn_classes:
        own = adapt_each_class(evidence, classes, pilots)
    else:
        own = adapt(np, evidence, Normal.standard(np, 1, dimensions), pilots)
    return Posterior(evidence.posterior(_sample(own))[0], own)


def effective_draws(weights: np.ndarray) -> float:
    """Return how many draws of equal weight these are worth."""
    return float(1 / (weights @ weights))


class _PastChoices:
    """One person's choices as the graph sees them, in the terms that importance sampling asks for."""

    def __init__(self, engine: Engine, past: Choices, observed: np.ndarray) -> None:
        self._engine = engine
        self._past = past
        self._observations = past.observations
        self._observed = observed
        is_rival = np.arange(past.available.shape[1]) != past.observations.chosen[observed, None]
        self._chosen_first = np.argsort(is_rival, axis=1, kind="stable")  # [T,J]

    @cached_property
    def available(self) -> np.ndarray:
        return self._written_out(self._observations.available[self._observed])

    def utilities(self, scores: np.ndarray) -> np.ndarray:
        """Log-probabilities differ from utilities by a constant in each task, which changes no softmax."""
        (probabilities,) = self._run(("probabilities_by_draw",), self._observed, _noise(self._engine, scores))
        return self._written_out(np.log(probabilities.clip(min=_LEAST_PROBABILITY)))

    def _written_out(self, values: np.ndarray) -> np.ndarray:
        """Turn values [T,J,...] into [1,T,J,...], with the chosen alternative first and a row for every repeat."""
        in_order = values[np.arange(len(values))[:, None], self._chosen_first]
        return in_order.repeat(self._observations.frequency[self._observed], axis=0)[None]

    def _run(self, outputs: tuple[str, ...], observed: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
        """Run the graph on these observations' tasks. A stage of a ranking offers only what is left."""
        tasks = self._observations.task[observed]
        available = self._observations.available[observed]
        return self._engine.run(outputs, self._past, tasks, available=available, draws=noise)

    def posterior(self, draws: ImportanceSample) -> np.ndarray:
        return self.weigh(_noise(self._engine, draws.scores), draws.log_ratios[0])[None]

    def weigh(self, noise: np.ndarray, log_ratios: np.ndarray | float = 0) -> np.ndarray:
        """Return the weight [R] of each draw of the noise [S,R]."""
        observations = self._observations

        def work(chunk: np.ndarray) -> list[np.ndarray]:
            probabilities, log_weights = self._run(("probabilities_by_draw", "log_weights"), chunk, noise)
            self._engine.check_finite(self._past, observations.task[chunk], probabilities)
            of_chosen = probabilities[np.arange(len(chunk)), observations.chosen[chunk]]  # [N,R]
            with np.errstate(divide="ignore"):
                log_likelihood = (observations.frequency[chunk, None] * np.log(of_chosen)).sum(axis=0, keepdims=True)
            return [log_likelihood, log_weights[:1]]

        log_likelihoods, log_priors = joined(work, self._observed, noise.shape[1])  # Both have a row for each chunk.
        with np.errstate(invalid="ignore"):
            return scipy.special.softmax(log_likelihoods.sum(axis=0) + log_priors[0] + log_ratios)


def _sample(own: Normal | list[Normal]) -> ImportanceSample:
    if isinstance(own, list):
        return sample_each_class(own, _standard_noise(1 + own[0].mean.shape[1], HISTORY_DRAWS))
    return sample(np, own, _standard_noise(own.mean.shape[1], HISTORY_DRAWS))


def _standard_noise(dimensions: int, count: int) -> np.ndarray:
    return serving_noise(("normal",) * dimensions, count)[None]


def _noise(engine: Engine, scores: np.ndarray) -> np.ndarray:
    """Turn one person's scores [1,S,R] into the graph's noise [S,R]."""
    is_uniform = np.array(engine.capabilities.noise) == "uniform"
    noise = scores[0].copy()
    noise[is_uniform] = scipy.special.ndtr(noise[is_uniform]).clip(max=np.nextafter(1, 0))
    return noise
