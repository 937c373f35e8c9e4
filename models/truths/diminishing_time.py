"""Each further minute hurts less than the one before, so the value of time falls with the length of the trip.

    V = -0.5 cost - 2 b sqrt(40 time)

b has mean 0.08, and is normal (sd 0.024) or lognormal (sigma 0.5).
"""

import numpy as np

from .survey import Survey, long_data, long_table

VARIANTS = ("normal", "lognormal")
_ALTERNATIVES = ["a", "b", "c"]
_B_COST = -0.5
_MEAN = 0.08
_NORMAL_SD = 0.024
_LOGNORMAL_SIGMA = 0.5
_REFERENCE_MINUTES = 40  # At this length of trip, one more minute costs exactly b.


def taste(variant: str, normal: np.ndarray) -> np.ndarray:
    """Turn standard normal noise into b."""
    by_variant = {
        "normal": _MEAN + _NORMAL_SD * normal,
        "lognormal": _MEAN * np.exp(_LOGNORMAL_SIGMA * normal - _LOGNORMAL_SIGMA**2 / 2),
    }
    return by_variant[variant]


def value_of_time(b: np.ndarray, time: float) -> np.ndarray:
    """Return (dV/dtime) / (dV/dcost), per hour, on a trip of `time` minutes."""
    return 60 / abs(_B_COST) * b * np.sqrt(_REFERENCE_MINUTES / time)


def generate(variant: str, people: int = 10_000, tasks: int = 10, seed: int = 0, linear: bool = False) -> Survey:
    """With `linear`, every minute counts as the fortieth does."""
    random = np.random.default_rng([seed, VARIANTS.index(variant)])
    b = taste(variant, random.normal(size=(people, 1, 1)))
    shape = (people, tasks, len(_ALTERNATIVES))
    time = random.uniform(10, 90, shape)
    cost = random.uniform(1, 9, shape)
    felt_time = time if linear else 2 * np.sqrt(_REFERENCE_MINUTES * time)
    utility = _B_COST * cost - b * felt_time
    table = long_table(random, utility, _ALTERNATIVES, time=time, cost=cost)
    return Survey(table, {"data": long_data(), "utilities": {"*": {"b_time": "time", "b_cost": "cost"}}})
