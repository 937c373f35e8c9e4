"""Mixed logits with no simulation: sums over a grid in float64, and autograd. Nothing here is the product's."""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats


class Exact(NamedTuple):
    log_likelihood: float
    moves: np.ndarray  # [D], from the given parameters to the maximum, in classical errors
    errors: list[float]  # [D]
    robust_errors: list[float]  # [D]


def nodes(distribution, count):
    """Return points and weights for the standard form of a distribution."""
    if distribution.endswith("normal"):
        points = np.linspace(-6, 6, count)
        weights = stats.norm.pdf(points)
    else:  # Each half has its own Gauss-Legendre nodes, since a triangle has a corner at 0.
        half, weights = np.polynomial.legendre.leggauss(count // 2)
        points, weights = np.concatenate([half - 1, half + 1]) / 2, np.tile(weights, 2)
        if distribution == "triangular":
            weights = weights * (1 - abs(points))
    return points, weights / weights.sum()


def grid(distributions, count):
    """Return points [F,G] and log-weights [G] for independent variates."""
    points, weights = zip(*(nodes(distribution, count) for distribution in distributions), strict=True)
    return torch.tensor(list(product(*points))).T, torch.tensor(list(product(*weights))).log().sum(dim=1)


def log_probabilities(table, names, tastes):
    """Return the log-probability [P,G] of each person's choices in a balanced long table, for tastes [K,G]."""
    people, alternatives = table["id"].n_unique(), table["alt"].n_unique()
    terms = torch.tensor(table.select(names).to_numpy()).reshape(people, -1, alternatives, len(names))
    chosen = torch.tensor(table["choice"].to_numpy()).reshape(people, -1, alternatives, 1)
    return ((terms @ tastes).log_softmax(dim=2) * chosen).sum(dim=(1, 2))


def exact(by_person, theta, weights):
    """`by_person` turns parameters [D] into log-likelihoods [P]."""
    theta, weights = torch.tensor(theta), torch.tensor(weights)
    step = 1e-5

    def gradient(at):
        at = at.requires_grad_()
        return torch.autograd.grad(by_person(at) @ weights, at)[0]

    steps = step * torch.eye(len(theta), dtype=torch.float64)
    values = by_person(theta)
    at_theta = gradient(theta.clone())
    covariance = torch.stack([(at_theta - gradient(theta + one)) / step for one in steps]).inverse()
    scores = torch.stack([(by_person(theta + one) - values) / step for one in steps], dim=1) * weights[:, None]
    errors = (covariance.diagonal() * weights.mean()).sqrt()
    robust_errors = (scores @ covariance).norm(dim=0)
    return Exact(
        float(values @ weights), (covariance @ at_theta / errors).numpy(), errors.tolist(), robust_errors.tolist()
    )
