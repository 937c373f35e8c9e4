"""The four utilities of Forsythe, Arteaga and Helveston (2024).

    V = -x0 + b1 x1 + b2 x2        b1 ~ N(1, variance 1.5)        b2 ~ N(2, variance 2.5)

The variants add a covariance of 0.7 between b1 and b2, or 2.5 x0 x1, or 2.5 x1^2.
"""

from typing import Any

import numpy as np

from .survey import Survey, long_data, long_table

VARIANTS = ("independent", "correlated", "interaction", "non_linear")
_ALTERNATIVES = ["a", "b", "c"]
_TERMS = {"b0": "x0", "b1": "x1", "b2": "x2"}
_ADDED_TERMS = {"interaction": "x0 * x1", "non_linear": "x1 ** 2"}
_ADDED_COEFFICIENT = 2.5


def _cholesky(variant: str) -> np.ndarray:
    """Return the Cholesky factor [2,2] of the covariance of b1 and b2."""
    covariance = 0.7 if variant == "correlated" else 0.0
    return np.linalg.cholesky([[1.5, covariance], [covariance, 2.5]])


def generate(variant: str, people: int = 10_000, tasks: int = 10, seed: int = 0) -> Survey:
    random = np.random.default_rng([seed, VARIANTS.index(variant)])
    deviations = _cholesky(variant) @ random.normal(size=(2, people))  # [2,P]
    b1 = 1 + deviations[0, :, None, None]  # [P,1,1]
    b2 = 2 + deviations[1, :, None, None]
    x0, x1, x2 = random.uniform(-1, 1, (len(_TERMS), people, tasks, len(_ALTERNATIVES)))  # [P,T,J]
    utility = -x0 + b1 * x1 + b2 * x2
    if variant == "interaction":
        utility += _ADDED_COEFFICIENT * (x0 * x1)
    elif variant == "non_linear":
        utility += _ADDED_COEFFICIENT * x1**2
    table = long_table(random, utility, _ALTERNATIVES, x0=x0, x1=x1, x2=x2)
    return Survey(table, {"data": long_data(), "utilities": {"*": dict(_TERMS)}})


def true_spec(variant: str) -> dict[str, Any]:
    """Return the model that made the data, with every parameter fixed. Fitting it only scores it."""
    cholesky = _cholesky(variant)
    terms = dict(_TERMS)
    fixed = {
        "b0": -1,
        "b1.mu": 1,
        "b2.mu": 2,
        "b1.chol.b1": float(cholesky[0, 0]),
        "b2.chol.b1": float(cholesky[1, 0]),
        "b2.chol.b2": float(cholesky[1, 1]),
    }
    if variant in _ADDED_TERMS:
        terms["added"] = _ADDED_TERMS[variant]
        fixed["added"] = _ADDED_COEFFICIENT
    return {
        "data": long_data(),
        "utilities": {"*": terms},
        "model": {"family": "mixed_logit", "random": ["b1", "b2"], "correlated": True},
        "fixed": fixed,
    }
