"""Classical, robust and clustered standard errors. None depends on the scale of the weights."""

from typing import NamedTuple

import numpy as np
import torch

from ...families.parametric import ParametricFamily
from ...stored.manifest import Covariance, Parameter
from ...training.prepare import Training
from .curvature import Optimum
from .likelihood import Likelihood
from .theta import Theta

_COLLAPSED = 0.25  # A sandwich variance has collapsed if it is under this share of the classical one.
_AT_ZERO = "At 0, where a sandwich is only noise, so each error is the Hessian's."


class Inference(NamedTuple):
    parameters: dict[str, Parameter]
    covariance: Covariance  # Of the free parameters, as they are reported.
    theta_covariance: Covariance


def standard_errors(likelihood: Likelihood, optimum: Optimum, training: Training) -> Inference:
    """Report each parameter with its conventional sign. Derived quantities get their errors by the delta method."""
    family = likelihood.family
    free = likelihood.free
    theta = likelihood.theta(optimum.values)
    signs = likelihood.parameters.signs(theta)
    sign_products = np.outer(signs[free], signs[free])
    covariances = {kind: matrix * sign_products for kind, matrix in _covariances(likelihood, optimum, training).items()}
    free_names = likelihood.parameters.free_names
    at_zero = _spreads_at_zero(family, free_names, optimum.values, covariances)
    for matrix in covariances.values():
        matrix[at_zero, at_zero] = np.maximum(matrix[at_zero, at_zero], covariances["classical"][at_zero, at_zero])

    estimates, jacobian = _with_derived(likelihood.parameters, theta * signs)
    jacobian = jacobian[:, free]  # [estimates,D]
    variances = {kind: ((jacobian @ matrix) * jacobian).sum(axis=1) for kind, matrix in covariances.items()}

    parameters = {}
    for row, (name, estimate) in enumerate(estimates.items()):
        errors = {kind: float(np.sqrt(abs(variance[row]))) for kind, variance in variances.items()}
        if name in training.spec.fixed:
            parameters[name] = Parameter(estimate=estimate, note="Fixed.")
        elif jacobian[row, optimum.curvature.undetermined].any():
            parameters[name] = Parameter(estimate=estimate, note="Not determined by the data.")
        elif name in family.correlations and 1 - abs(estimate) < errors["classical"]:
            note = "Within one error of 1 or -1, where errors mislead. See those of the Cholesky factor."
            parameters[name] = Parameter(estimate=estimate, note=note)
        else:
            parameters[name] = Parameter(
                estimate=estimate,
                std_error=errors["classical"],
                robust_std_error=errors["robust"],
                cluster_std_error=errors.get("cluster"),
                note=_AT_ZERO if name in np.array(free_names)[at_zero] else None,
            )
    for name, setting in family.reported.items():
        parameters[name] = Parameter(estimate=setting, note="Set before the fit.")

    to_reported = jacobian[[list(estimates).index(name) for name in free_names]]
    reported = {kind: to_reported @ matrix @ to_reported.T for kind, matrix in covariances.items()}
    return Inference(parameters, _as_record(free_names, reported), _as_record(free_names, covariances))


def _as_record(names: list[str], matrices: dict[str, np.ndarray]) -> Covariance:
    return Covariance(parameters=names, **{kind: matrix.tolist() for kind, matrix in matrices.items()})


def _spreads_at_zero(
    family: ParametricFamily, names: list[str], values: np.ndarray, covariances: dict[str, np.ndarray]
) -> np.ndarray:
    """Return the positions of the spreads whose sandwich has collapsed, as it does when their maximum is at 0."""
    classical = covariances["classical"].diagonal()
    is_spread = np.array([name in family.spreads for name in names], dtype=bool)
    has_collapsed = covariances["robust"].diagonal() < _COLLAPSED * classical
    return np.flatnonzero(is_spread & has_collapsed & (values**2 < classical))


def _with_derived(parameters: Theta, theta: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """Return the parameters and then the quantities derived from them, with the Jacobian of all these in `theta`."""
    variable = torch.as_tensor(theta, device=parameters.device).requires_grad_()
    derived = parameters.derived(variable)
    estimates = {}
    jacobian_rows = []
    for name, value, row in zip(parameters.names, theta.tolist(), np.eye(len(theta)), strict=True):
        if name not in derived:
            estimates[name] = value
            jacobian_rows.append(row)
    for name, quantity in derived.items():
        estimates[name] = quantity.item()
        (gradient,) = torch.autograd.grad(quantity + 0 * variable.sum(), variable, retain_graph=True)
        jacobian_rows.append(gradient.cpu().numpy())
    return estimates, np.nan_to_num(np.vstack(jacobian_rows))


def _covariances(likelihood: Likelihood, optimum: Optimum, training: Training) -> dict[str, np.ndarray]:
    """Return the inverse Hessian, and sandwiches of it round the scores of independent units and of clusters."""
    clusters = training.clusters
    has_clusters = not clusters.are_copied and clusters.total(training.frequencies["train"]) > 1
    cluster_count = clusters.number.max() + 1 if has_clusters else 0

    bread = optimum.curvature.covariance
    meat = np.zeros_like(bread)
    cluster_scores = np.zeros((cluster_count, len(bread)))
    for people in likelihood.scores(optimum.values):
        meat += people.outer_products()
        if has_clusters:
            np.add.at(cluster_scores, clusters.number[people.first_observations], people.scores)

    covariances = {"classical": bread, "robust": bread @ meat @ bread}
    if has_clusters:
        covariances["cluster"] = bread @ cluster_scores.T @ cluster_scores @ bread
    return covariances
