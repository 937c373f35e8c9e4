"""Public transport against car, in sixteen groups whose time and waiting tastes are mixtures of three normals.

It follows the synthetic experiment of Li, Feng, Rasouli, Jia and Kuang (2026), with constants of our own.
"""

from itertools import product

import numpy as np

from .survey import Survey, long_data, long_table

GROUPS = [{"age": age, "income": income, "gender": gender} for age, income, gender in product(range(4), (0, 1), (0, 1))]
TIME_PEAKS = (-4.5, -3.1, -2.2, -1.4, -0.55)


def mixtures(age: int, income: int, gender: int) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each random coefficient's weights, means and spreads in one group."""
    a, old, i, g = age / 3, age >= 2, income, gender
    written = {
        "b_time": (
            [0.6 - 0.8 * a, 0.3 + 0.2 * g, -0.4 + 0.5 * a + 0.4 * a * i],
            [-0.5 - 0.1 * g, -1.4 - 0.8 * i, -3.1 - 1.4 * i * old],
            [0.15 + 0.05 * a, 0.15 + 0.05 * g, 0.25 + 0.05 * i],
        ),
        "b_wait": (
            [0.5 - 0.5 * i, 0.4 * a, -0.6 + 0.3 * g + 0.6 * a * i],
            [-1 - 0.3 * a, -3 - 0.6 * g, -5.5 - 2.5 * a * i],
            [0.25, 0.3 + 0.1 * i, 0.4 + 0.1 * a],
        ),
    }
    return {
        name: (np.exp(logits) / np.exp(logits).sum(), np.array(means), np.array(spreads))
        for name, (logits, means, spreads) in written.items()
    }


def tastes(random: np.random.Generator, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Coefficients for people in the given positions of `GROUPS`."""
    drawn = {"b_time": np.empty(len(groups)), "b_wait": np.empty(len(groups))}
    for number, group in enumerate(GROUPS):
        members = groups == number
        for name, (weights, means, spreads) in mixtures(**group).items():
            component = random.choice(len(weights), members.sum(), p=weights)
            drawn[name][members] = random.normal(means[component], spreads[component])
    return drawn


def utility(b_time: np.ndarray, b_wait: np.ndarray, cost: np.ndarray, time: np.ndarray, wait: np.ndarray) -> np.ndarray:
    """The last axis of the attributes is public transport, then car."""
    return -cost + b_time * time + b_wait * wait + np.array([0, -0.1])


def generate(people: int = 4000, tasks: int = 10, seed: int = 0) -> Survey:
    random = np.random.default_rng(seed)
    groups = np.arange(people) % len(GROUPS)
    drawn = {name: values[:, None, None] for name, values in tastes(random, groups).items()}
    attributes = {
        name: random.uniform(0, most, (people, tasks, 2)) for name, most in (("cost", 30), ("time", 10), ("wait", 5))
    }
    covariates = {name: np.array([group[name] for group in GROUPS])[groups, None, None] for name in GROUPS[0]}
    table = long_table(random, utility(**drawn, **attributes), ["transit", "car"], **attributes, **covariates)
    spec = {
        "data": long_data(),
        "utilities": {"*": {"b_cost": "cost", "b_time": "time", "b_wait": "wait"}, "car": {"asc_car": "1"}},
        "characteristics": {"age": "category", "income": "number", "gender": "number"},
        "fixed": {"b_cost": -1},
        "model": {"family": "mdn_logit", "random": {"b_time": {}, "b_wait": {}}},
    }
    return Survey(table, spec)
