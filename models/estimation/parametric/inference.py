"""Classical, robust and clustered standard errors. None depends on the scale of the weights."""

import numpy as np
import torch

from ...stored.manifest import Covariance, Parameter
from ...training.prepare import Training
from .curvature import Optimum
from .likelihood import Likelihood


def standard_errors(
    likelihood: Likelihood, optimum: Optimum, training: Training
) -> tuple[dict[str, Parameter], Covariance]:
    family, free = likelihood.family, likelihood.free
    theta = likelihood.theta(optimum.values)
    signs = family.signs(theta)
    matrices = {
        kind: matrix * np.outer(signs[free], signs[free])
        for kind, matrix in _covariances(likelihood, optimum, training).items()
    }

    # Derived quantities get their errors by the delta method.
    at = torch.as_tensor(theta * signs, device=family.theta.device).requires_grad_()
    derived = family.derived(at)
    slopes = [torch.autograd.grad(value, at, retain_graph=True)[0].cpu().numpy() for value in derived.values()]
    jacobian = np.nan_to_num(np.vstack([np.eye(len(theta)), *slopes]))[:, free]
    variances = {kind: ((jacobian @ matrix) * jacobian).sum(axis=1) for kind, matrix in matrices.items()}
    estimates = dict(zip(family.names, at.tolist(), strict=True)) | {name: v.item() for name, v in derived.items()}

    parameters = {}
    for position, (name, estimate) in enumerate(estimates.items()):
        parameter = parameters[name] = Parameter(estimate=estimate)
        errors = {kind: float(np.sqrt(abs(variance[position]))) for kind, variance in variances.items()}
        if name in family.fixed:
            parameter.note = "Fixed."
        elif jacobian[position, optimum.undetermined].any():
            parameter.note = "Not determined by the data."
        elif name in family.correlations and 1 - abs(estimate) < errors["classical"]:
            parameter.note = "Within one error of 1 or -1, where errors mislead. See those of the Cholesky factor."
        else:
            parameter.std_error, parameter.robust_std_error = errors["classical"], errors["robust"]
            parameter.cluster_std_error = errors.get("cluster")
    parameters |= {
        name: Parameter(estimate=value, note="Set before the fit.") for name, value in family.reported.items()
    }
    names = np.array(family.names)[free].tolist()
    return parameters, Covariance(parameters=names, **{kind: matrix.tolist() for kind, matrix in matrices.items()})


def _covariances(likelihood: Likelihood, optimum: Optimum, training: Training) -> dict[str, np.ndarray]:
    """The inverse Hessian, and sandwiches of it round the scores of independent units and of clusters."""
    bread, data = optimum.covariance, training.spec.data
    clustered = bool(data.person or data.cluster) and np.ptp(training.cluster[training.parts["train"]]) > 0
    by_unit = np.zeros_like(bread)
    by_cluster = np.zeros((training.cluster.max() + 1 if clustered else 0, len(bread)))
    for tasks, scores in likelihood.scores(optimum.values):
        by_unit += scores.T @ scores
        if clustered:
            np.add.at(by_cluster, training.cluster[tasks], scores)
    matrices = {"classical": bread, "robust": bread @ by_unit @ bread}
    if clustered:
        matrices["cluster"] = bread @ by_cluster.T @ by_cluster @ bread
    return matrices
