"""Find the normal that is closest to each person's posterior: first by its mode, and then by its moments."""

from collections.abc import Iterable
from types import ModuleType
from typing import Protocol

from ..spec.conditions import Array
from .laplace import laplace
from .proposal import ImportanceSample, Normal, sample, with_moments


class Evidence(Protocol):
    """Some people's choices, as one model sees them."""

    available: Array  # [P,T,J], with the chosen alternative first

    def utilities(self, scores: Array) -> Array:
        """Return utilities [P,T,J,R] whose softmax gives the probabilities at these scores [P,S,R]."""
        ...

    def posterior(self, draws: ImportanceSample) -> Array:
        """Return each draw's weight [P,R], given the choices."""
        ...


def adapt(xp: ModuleType, evidence: Evidence, start: Normal, pilots: Iterable[Array]) -> Normal:
    """Each of `pilots` is standard normal noise [P,S,R] for one round of moments.

    The mode alone misleads where a posterior is lopsided, as it is for anybody whose choices are nearly certain.
    """
    normal = laplace(xp, evidence.utilities, evidence.available, start)
    for noise in pilots:
        draws = sample(xp, normal, noise)
        normal = with_moments(xp, normal, draws.scores, evidence.posterior(draws))
    return normal
