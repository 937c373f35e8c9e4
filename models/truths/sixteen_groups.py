"""Sixteen groups choose public transport or car. Their tastes for time and waiting are mixtures of three normals.

    V = -cost + b_time x time + b_wait x wait        and 0.1 less for the car

It follows the synthetic experiment of Li, Feng, Rasouli, Jia and Kuang (2026), with constants of our own.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from .survey import Survey, long_data, long_table

GROUPS = [{"age": age, "income": income, "gender": gender} for age, income, gender in product(range(4), (0, 1), (0, 1))]
TIME_PEAKS = (-4.5, -3.1, -2.2, -1.4, -0.55)  # Over all the groups, the density of b_time peaks here.
_ALTERNATIVES = ["transit", "car"]
_CONSTANTS = np.array([0, -0.1])


class TrueMixture(NamedTuple):
    """Each field has one value for each normal component."""

    weights: np.ndarray
    means: np.ndarray
    spreads: np.ndarray


def _mixture(logits: list[float], means: list[float], spreads: list[float]) -> TrueMixture:
    weights = np.exp(logits) / np.exp(logits).sum()
    return TrueMixture(weights, np.array(means), np.array(spreads))


def mixtures(age: int, income: int, gender: int) -> dict[str, TrueMixture]:
    """Return each random coefficient's distribution in one group."""
    scaled_age = age / 3  # From 0 to 1.
    older = 1 if age >= 2 else 0
    b_time = _mixture(
        logits=[0.6 - 0.8 * scaled_age, 0.3 + 0.2 * gender, -0.4 + 0.5 * scaled_age + 0.4 * scaled_age * income],
        means=[-0.5 - 0.1 * gender, -1.4 - 0.8 * income, -3.1 - 1.4 * income * older],
        spreads=[0.15 + 0.05 * scaled_age, 0.15 + 0.05 * gender, 0.25 + 0.05 * income],
    )
    b_wait = _mixture(
        logits=[0.5 - 0.5 * income, 0.4 * scaled_age, -0.6 + 0.3 * gender + 0.6 * scaled_age * income],
        means=[-1 - 0.3 * scaled_age, -3 - 0.6 * gender, -5.5 - 2.5 * scaled_age * income],
        spreads=[0.25, 0.3 + 0.1 * income, 0.4 + 0.1 * scaled_age],
    )
    return {"b_time": b_time, "b_wait": b_wait}


def tastes(random: np.random.Generator, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Draw coefficients [P] for people whose `groups` [P] are positions in `GROUPS`."""
    coefficients = {"b_time": np.empty(len(groups)), "b_wait": np.empty(len(groups))}
    for number, group in enumerate(GROUPS):
        members = groups == number
        for name, mixture in mixtures(**group).items():
            component = random.choice(len(mixture.weights), size=members.sum(), p=mixture.weights)
            coefficients[name][members] = random.normal(mixture.means[component], mixture.spreads[component])
    return coefficients


def utility(b_time: np.ndarray, b_wait: np.ndarray, cost: np.ndarray, time: np.ndarray, wait: np.ndarray) -> np.ndarray:
    """The last axis of the attributes is public transport, then car."""
    return -cost + b_time * time + b_wait * wait + _CONSTANTS


def generate(people: int = 4000, tasks: int = 10, seed: int = 0) -> Survey:
    random = np.random.default_rng(seed)
    groups = np.arange(people) % len(GROUPS)
    coefficients = {name: values[:, None, None] for name, values in tastes(random, groups).items()}  # [P,1,1]
    shape = (people, tasks, len(_ALTERNATIVES))
    attributes = {
        "cost": random.uniform(0, 30, shape),
        "time": random.uniform(0, 10, shape),
        "wait": random.uniform(0, 5, shape),
    }
    characteristics = {}
    for name in ("age", "income", "gender"):
        by_group = np.array([group[name] for group in GROUPS])
        characteristics[name] = by_group[groups, None, None]  # [P,1,1]
    table = long_table(random, utility(**coefficients, **attributes), _ALTERNATIVES, **attributes, **characteristics)
    spec = {
        "data": long_data(),
        "utilities": {"*": {"b_cost": "cost", "b_time": "time", "b_wait": "wait"}, "car": {"asc_car": "1"}},
        "characteristics": {"age": "category", "income": "number", "gender": "number"},
        "fixed": {"b_cost": -1},
        "model": {"family": "mdn_logit", "random": {"b_time": {}, "b_wait": {}}},
    }
    return Survey(table, spec)
