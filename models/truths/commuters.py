"""Three routes differ in time and cost. Each kind of heterogeneity and non-linearity has a switch.

    V = b_time x time + b_cost x cost        b_time = -0.08 and b_cost = -0.5 at the median

People fall equally into the groups a, b, c and d.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .survey import Survey, long_data, long_table

GROUPS = np.array(["a", "b", "c", "d"])
_ROUTES = ["x", "y", "z"]


class TrueTastes(NamedTuple):
    group: np.ndarray  # [P]
    b_time: np.ndarray  # [P]
    b_cost: np.ndarray  # [P]


@dataclass(frozen=True)
class Commuters:
    time_sigma: float = 0.0  # b_time is multiplied by a lognormal factor with this sigma.
    cost_sigma: float = 0.0  # So is b_cost.
    group_effect: float = 0.0  # b_time is multiplied by exp(-this) in group a, rising to exp(this) in group d.
    reversed_share: float = 0.0  # This share of group b has a positive cost coefficient.
    curvature: float = 0.0  # Utility gains this x (time - 50)^2 / 1000.

    def tastes(self, random: np.random.Generator, people: int) -> TrueTastes:
        group = np.arange(people) % len(GROUPS)
        time_noise, cost_noise = random.normal(size=(2, people))

        group_shifts = self.group_effect * np.linspace(-1, 1, len(GROUPS))
        b_time = -0.08 * np.exp(self.time_sigma * time_noise + group_shifts[group])

        b_cost = -0.5 * np.exp(self.cost_sigma * cost_noise)
        in_group_b = np.flatnonzero(GROUPS[group] == "b")
        reversed_people = random.choice(in_group_b, size=round(self.reversed_share * len(in_group_b)), replace=False)
        b_cost[reversed_people] *= -1
        return TrueTastes(GROUPS[group], b_time, b_cost)

    def generate(self, people: int, tasks: int = 10, seed: int = 0) -> Survey:
        random = np.random.default_rng(seed)
        group, b_time, b_cost = (values[:, None, None] for values in self.tastes(random, people))  # [P,1,1]
        shape = (people, tasks, len(_ROUTES))
        time = random.uniform(10, 90, shape)
        cost = random.uniform(1, 9, shape)
        utility = b_time * time + b_cost * cost + self.curvature * (time - 50) ** 2 / 1000
        table = long_table(random, utility, _ROUTES, time=time, cost=cost, group=group)
        spec = {
            "data": long_data(),
            "utilities": {"*": {"b_time": "time", "b_cost": "cost"}},
            "characteristics": {"group": "category"},
        }
        return Survey(table, spec)
