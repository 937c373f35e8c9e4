"""The four utilities of Forsythe, Arteaga and Helveston (2024).

    V = -x0 + b1 x1 + b2 x2        b1 ~ N(1, variance 1.5)        b2 ~ N(2, variance 2.5)

The variants add a covariance of 0.7 between b1 and b2, or 2.5 x0 x1, or 2.5 x1^2.
"""

from typing import Any

import numpy as np

from .survey import Survey, long_data, long_table

VARIANTS = ("independent", "correlated", "interaction", "non_linear")
_ADDED = {"interaction": "x0 * x1", "non_linear": "x1 ** 2"}
_TERMS = {"b0": "x0", "b1": "x1", "b2": "x2"}


def _cholesky(variant: str) -> np.ndarray:
    covariance = 0.7 if variant == "correlated" else 0.0
    return np.linalg.cholesky([[1.5, covariance], [covariance, 2.5]])


def generate(variant: str, people: int = 10_000, tasks: int = 10, seed: int = 0) -> Survey:
    random = np.random.default_rng([seed, VARIANTS.index(variant)])
    b1, b2 = (np.array([[1], [2]]) + _cholesky(variant) @ random.normal(size=(2, people)))[..., None, None]
    x0, x1, x2 = random.uniform(-1, 1, (3, people, tasks, 3))
    added = {"interaction": x0 * x1, "non_linear": x1**2}.get(variant, 0)
    table = long_table(random, -x0 + b1 * x1 + b2 * x2 + 2.5 * added, ["a", "b", "c"], x0=x0, x1=x1, x2=x2)
    return Survey(table, {"data": long_data(), "utilities": {"*": dict(_TERMS)}})


def true_spec(variant: str) -> dict[str, Any]:
    """The model that made the data, with every parameter fixed. Fitting it only scores it."""
    (first, _), (cross, second) = _cholesky(variant).tolist()
    added = {"added": _ADDED[variant]} if variant in _ADDED else {}
    spreads = {"b1.chol.b1": first, "b2.chol.b1": cross, "b2.chol.b2": second}
    return {
        "data": long_data(),
        "utilities": {"*": _TERMS | added},
        "model": {"family": "mixed_logit", "random": ["b1", "b2"], "correlated": True},
        "fixed": {"b0": -1, "b1.mu": 1, "b2.mu": 2} | spreads | dict.fromkeys(added, 2.5),
    }
