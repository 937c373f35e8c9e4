"""A proposal is a normal for each person, with some draws left on the population, so that no ratio can be large."""

import math
from types import ModuleType
from typing import NamedTuple

from ..spec.conditions import Array

_PRIOR_SHARE = 1 / 8
_RIDGE = 1e-4  # Variances grow by this share, so that rounding cannot leave a covariance that is not positive.


class Normal(NamedTuple):
    mean: Array  # [B,S]
    root: Array  # [B,S,S], the lower Cholesky factor of the covariance
    inverse_root: Array  # [B,S,S]

    @staticmethod
    def of(xp: ModuleType, mean: Array, covariance: Array) -> Normal:
        root = xp.linalg.cholesky(covariance)
        return Normal(mean, root, xp.linalg.inv(root))

    @staticmethod
    def standard(xp: ModuleType, people: int, dimensions: int, device: object = None) -> Normal:
        identity = xp.eye(dimensions, dtype=xp.float64, device=device)
        root = xp.broadcast_to(identity, (people, dimensions, dimensions))
        return Normal(xp.zeros_like(root[:, 0]), root, root)

    @property
    def covariance(self) -> Array:
        return self.root @ self.root.mT

    def take(self, people: Array) -> Normal:
        return Normal(*(field[people] for field in self))


def widening(dimensions: int) -> float:
    """A posterior's tails are longer than a normal's, so draws are spread wider. In many dimensions that costs more."""
    return min(max(1 + 0.8 / dimensions, 1.1), 1.25)


class ImportanceSample(NamedTuple):
    scores: Array  # [P,S,R]
    log_ratios: Array  # [P,R]


def sample(xp: ModuleType, own: Normal, noise: Array) -> ImportanceSample:
    """Turn standard normal noise [P,S,R] into draws. Each is weighed against the whole mixture (Hesterberg, 1995)."""
    _, dimensions, draws = noise.shape
    mean = xp.asarray(own.mean[..., None], dtype=noise.dtype)
    root = xp.asarray(own.root * widening(dimensions), dtype=noise.dtype)
    inverse_root = xp.asarray(own.inverse_root / widening(dimensions), dtype=noise.dtype)
    prior_part = slice(own_draws(draws), None)

    scores = root @ noise
    scores += mean
    scores[..., prior_part] = noise[..., prior_part]

    log_own = _log_standard_normal(noise)  # A draw from the person's normal is whitened by going back to its noise.
    log_own[..., prior_part] = _log_standard_normal(inverse_root @ (noise[..., prior_part] - mean))
    log_own -= xp.log(xp.linalg.diagonal(root)).sum(axis=1, keepdims=True)
    return ImportanceSample(scores, log_ratios(xp, log_own - _log_standard_normal(scores)))


def own_draws(draws: int) -> int:
    """Return how many of the draws follow the person's choices. The rest, which come last, are the population's."""
    return draws - int(_PRIOR_SHARE * draws)


def log_ratios(xp: ModuleType, log_gain: Array) -> Array:
    """Return each draw's log-ratio [P,R], given the log of the person's own density over the population's there."""
    draws = log_gain.shape[1]
    log_density = log_gain + math.log(own_draws(draws))
    prior_draws = draws - own_draws(draws)
    if prior_draws:
        log_density = xp.logaddexp(log_density, xp.full_like(log_density, math.log(prior_draws)))
    return -log_density


def _log_standard_normal(scores: Array) -> Array:
    """Leave out the constant, which cancels from every ratio."""
    return -0.5 * (scores * scores).sum(axis=1)


def with_moments(xp: ModuleType, normal: Normal, scores: Array, weights: Array) -> Normal:
    """Move a normal towards the moments of weighted draws [P,S,R], the further the more draws these are worth."""
    dimensions = scores.shape[1]
    weights = xp.nan_to_num(weights[:, None])  # [P,1,R]
    mean = scores @ weights.mT  # [P,S,1]
    deviations = scores - mean
    covariance = xp.asarray((deviations * weights) @ deviations.mT, dtype=xp.float64)
    covariance *= 1 + _RIDGE * xp.eye(dimensions, dtype=xp.float64, device=covariance.device)

    # The old mean counts as a few draws, and the old covariance as one more for each of its entries.
    concentration = xp.asarray(weights @ weights.mT, dtype=xp.float64)  # [P,1,1], 1 over the effective draws
    is_sound = concentration > 0
    mean_share = is_sound / (1 + 3 * concentration)
    covariance_share = is_sound / (1 + (2 + dimensions**2 / 2) * concentration)
    old_covariance = normal.covariance
    return Normal.of(
        xp,
        mean=normal.mean + mean_share[:, 0] * (mean[..., 0] - normal.mean),
        covariance=old_covariance + covariance_share * (covariance - old_covariance),
    )
