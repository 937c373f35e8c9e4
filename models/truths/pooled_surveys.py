"""People report real trips and answer stated choices, among a car, a bus and a train.

    V = constant + b_time x time + b_cost x cost        b_cost = -0.3

The bus and the train share a nest. Stated choices have every utility multiplied by a scale. b_time has two peaks,
which give values of time near 8 and 22 an hour.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .survey import Survey, long_data, long_table

B_COST = -0.3
_MODES = ["bus", "car", "train"]
_PUBLIC = [0, 2]
_CAR = 1
_CONSTANTS = np.array([0, 0.3, 0.2])
_PEAKS = (-0.04, -0.11)
_SHARE_IN_FIRST_PEAK = 0.7
_PEAK_SIGMA = 0.2  # Within a peak, b_time is multiplied by a lognormal factor with this sigma.


@dataclass(frozen=True)
class PooledSurveys:
    nest_lambda: float = 0.5
    stated_scale: float = 2.0

    def time_coefficients(self, random: np.random.Generator, people: int) -> np.ndarray:
        peak = np.where(random.random(people) < _SHARE_IN_FIRST_PEAK, *_PEAKS)
        return peak * np.exp(_PEAK_SIGMA * random.normal(size=people))

    def log_probabilities(self, utility: np.ndarray) -> np.ndarray:
        """Return the nested logit's log-probabilities, with the modes on the last axis."""
        within = utility[..., _PUBLIC] / self.nest_lambda
        of_nest = self.nest_lambda * np.logaddexp.reduce(within, axis=-1)
        upper = log_softmax(np.stack([of_nest, utility[..., _CAR]], axis=-1), axis=-1)

        log_probabilities = np.empty_like(utility)
        log_probabilities[..., _PUBLIC] = upper[..., :1] + log_softmax(within, axis=-1)
        log_probabilities[..., _CAR] = upper[..., 1]
        return log_probabilities

    def generate(self, people: int, real_trips: int = 4, stated_choices: int = 8, seed: int = 0) -> Survey:
        random = np.random.default_rng(seed)
        b_time = self.time_coefficients(random, people)[:, None, None]
        shape = (people, real_trips + stated_choices, len(_MODES))
        time = random.integers(15, 60, shape)
        cost = random.uniform(1, 9, shape).round(1)
        is_stated = (np.arange(shape[1]) >= real_trips)[:, None]  # [T,1]

        utility = np.where(is_stated, self.stated_scale, 1) * (_CONSTANTS + b_time * time + B_COST * cost)
        # Gumbel errors on log-probabilities choose with those probabilities.
        columns = {"time": time, "cost": cost, "stated": is_stated.astype(int)}
        table = long_table(random, self.log_probabilities(utility), _MODES, **columns)
        spec = {
            "data": long_data(),
            "utilities": {
                "*": {"b_time": "time", "b_cost": "cost"},
                "car": {"asc_car": "1"},
                "train": {"asc_train": "1"},
            },
            "parameters": {"stated_scale": {"start": 1, "bounds": [0, None]}},
            "utility_scale": "(1 - stated) + stated_scale * stated",
            "nests": {"public": {"members": ["bus", "train"]}},
        }
        return Survey(table, spec)
