"""Three routes that differ in time and cost, with each kind of heterogeneity and non-linearity on a switch.

    V = b_time x time + b_cost x cost        b_time = -0.08 and b_cost = -0.5 at the median

People fall equally into the groups a, b, c and d.
"""

from dataclasses import dataclass

import numpy as np

from .survey import Survey, long_data, long_table

GROUPS = np.array(["a", "b", "c", "d"])


@dataclass(frozen=True)
class Commuters:
    time_sigma: float = 0.0  # of a lognormal factor on b_time
    cost_sigma: float = 0.0
    group_effect: float = 0.0  # b_time is multiplied by exp(+-this) in the outer groups, a and d
    reversed_share: float = 0.0  # of group b, whose cost coefficient is positive
    curvature: float = 0.0  # adds this x (time - 50)^2 / 1000

    def tastes(self, random: np.random.Generator, people: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each person's group, b_time and b_cost."""
        group, normal = np.arange(people) % len(GROUPS), random.normal(size=(2, people))
        b_time = -0.08 * np.exp(
            self.time_sigma * normal[0] + self.group_effect * np.linspace(-1, 1, len(GROUPS))[group]
        )
        in_b = np.flatnonzero(group == 1)
        sign = np.full(people, -1.0)
        sign[random.choice(in_b, round(self.reversed_share * len(in_b)), replace=False)] = 1
        return GROUPS[group], b_time, sign * 0.5 * np.exp(self.cost_sigma * normal[1])

    def generate(self, people: int, tasks: int = 10, seed: int = 0) -> Survey:
        random = np.random.default_rng(seed)
        group, b_time, b_cost = (values[:, None, None] for values in self.tastes(random, people))
        time, cost = random.uniform(10, 90, (people, tasks, 3)), random.uniform(1, 9, (people, tasks, 3))
        utility = b_time * time + b_cost * cost + self.curvature * (time - 50) ** 2 / 1000
        table = long_table(random, utility, ["x", "y", "z"], time=time, cost=cost, group=group)
        utilities = {"*": {"b_time": "time", "b_cost": "cost"}}
        return Survey(table, {"data": long_data(), "utilities": utilities, "characteristics": {"group": "category"}})
