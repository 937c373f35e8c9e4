"""Each further minute hurts less than the one before, so the value of time falls with the length of the trip.

    V = -0.5 cost - 2 b sqrt(40 time)

b has mean 0.08, and is normal (sd 0.024) or lognormal (sigma 0.5).
"""

import numpy as np

from .survey import Survey, long_data, long_table

VARIANTS = ("normal", "lognormal")


def taste(variant: str, normal: np.ndarray) -> np.ndarray:
    """b, from standard normal draws."""
    return {"normal": 0.08 + 0.024 * normal, "lognormal": 0.08 * np.exp(0.5 * normal - 0.5**2 / 2)}[variant]


def value_of_time(b: np.ndarray, time: float) -> np.ndarray:
    """Per hour."""
    return 120 * b * np.sqrt(40 / time)


def generate(variant: str, people: int = 10_000, tasks: int = 10, seed: int = 0, linear: bool = False) -> Survey:
    """With `linear`, every minute counts as the fortieth does."""
    random = np.random.default_rng([seed, VARIANTS.index(variant)])
    b = taste(variant, random.normal(size=(people, 1, 1)))
    time, cost = random.uniform(10, 90, (people, tasks, 3)), random.uniform(1, 9, (people, tasks, 3))
    utility = -0.5 * cost - b * (time if linear else 2 * np.sqrt(40 * time))
    table = long_table(random, utility, ["a", "b", "c"], time=time, cost=cost)
    return Survey(table, {"data": long_data(), "utilities": {"*": {"b_time": "time", "b_cost": "cost"}}})
