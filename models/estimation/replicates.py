"""Other parameter vectors that the data could have given. Asking the graph again with each gives intervals."""

from collections.abc import Callable

import numpy as np
import torch

from ..data.counting import count_distinct
from ..families.parametric import ParametricFamily
from ..families.parts.network import NeuralFamily
from ..kernel.panel import Panel
from ..spec.spec import Spec
from ..stored.manifest import Uncertainty
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .neural.minibatch import train
from .outcome import Outcome, Progress
from .parametric.likelihood import Likelihood

BOOTSTRAP_REPLICATES = 7
_MOST_EXACT = 50  # parameters
_EXACT_FREEDOM = 1e6
_NO_CLIFF = 0.5  # in units of utility; a shorter step changes no probability by much
_STREAM = 2  # with the seed, picks numbers that nothing else uses


def asymptotic(family: ParametricFamily, training: Training, outcome: Outcome) -> tuple[np.ndarray, Uncertainty] | None:
    """Mirrored pairs of normal draws from the clustered covariance, or else the robust one.

    With a pair per parameter, the draws have exactly that covariance.
    """
    asked, covariance, likelihood = training.spec.estimation.replicates, outcome.covariance, outcome.likelihood
    if (
        asked == 0
        or covariance is None
        or likelihood is None
        or not covariance.parameters
        or not outcome.diagnostics.converged
    ):
        return None
    size = len(covariance.parameters)
    pairs = -(-asked // 2) if asked else min(max(size, 8), _MOST_EXACT)
    normal = np.random.default_rng([training.spec.estimation.seed, _STREAM]).normal(size=(pairs, size))
    if pairs >= size:
        normal = np.linalg.qr(normal)[0] * np.sqrt(pairs)
    matrix = np.array(covariance.cluster or covariance.robust)
    errors = np.sqrt(np.maximum(matrix.diagonal(), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(matrix / errors / errors[:, None])
    steps = normal @ (vectors * np.sqrt(values.clip(min=0))).T * errors * np.sqrt(1 - 0.5 / pairs)
    theta, steps = family.theta.detach().cpu().numpy()[0], np.concatenate([steps, -steps])
    if family.may_diverge:
        steps = _reined_in(likelihood, theta[likelihood.free], steps, np.array(covariance.classical))
    replicates = np.tile(theta, (2 * pairs, 1))
    replicates[:, likelihood.free] += steps
    freedom = _EXACT_FREEDOM if pairs >= size else pairs
    if covariance.cluster:
        freedom = min(freedom, count_distinct(training.cluster[training.parts["train"]]) - 1)
    return replicates, Uncertainty(method="asymptotic", replicates=2 * pairs, degrees_of_freedom=freedom)


def _reined_in(likelihood: Likelihood, values: np.ndarray, steps: np.ndarray, classical: np.ndarray) -> np.ndarray:
    """Shorten the steps that the data rules out. In the logit of a small probability, the likelihood is flat at
    the estimate and then falls off a cliff that the Hessian does not show."""
    (top, slope), errors = likelihood(values), np.sqrt(np.maximum(classical.diagonal(), np.finfo(float).tiny))
    information = np.linalg.pinv(classical / errors / errors[:, None], hermitian=True)
    for step in steps:
        if np.linalg.norm(step / likelihood.units) < _NO_CLIFF:
            continue
        allowed = (step / errors) @ information @ (step / errors) + 1  # twice the fall that the Hessian expects
        while not top + slope @ step - likelihood.value(values + step) <= allowed:
            step *= 0.7
    return steps


def bootstrap_size(spec: Spec) -> int:
    asked = spec.estimation.replicates
    return 0 if not spec.model.neural else BOOTSTRAP_REPLICATES if asked is None else asked


def bootstrap(
    build: Callable[[], ChoiceModel[NeuralFamily]],
    training: Training,
    panels: dict[str, Panel],
    outcome: Outcome,
    progress: Progress,
) -> tuple[np.ndarray, Uncertainty] | None:
    """Train again from fresh weights and at full length, with an exponential weight on each person or cluster."""
    if not (count := bootstrap_size(training.spec)):
        return None
    random, vectors, estimates = np.random.default_rng([training.spec.estimation.seed, _STREAM]), [], []
    for number in range(count):
        progress.next_round(f"bootstrap {number + 1} of {count}")
        weights = random.exponential(size=training.cluster.max() + 1)[training.cluster]
        model = build()
        family = model.family
        train(model, training, panels | {"train": panels["train"].reweighted(weights)}, progress)
        vectors.append(torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy())
        estimates.append(family.estimates())
    for name, parameter in outcome.parameters.items():
        if name not in training.spec.fixed:
            parameter.std_error = float(np.std([one[name] for one in estimates], ddof=1))
            parameter.note = f"The error is from {count} bootstrap replicates."
    return np.array(vectors), Uncertainty(method="bootstrap", replicates=count, degrees_of_freedom=count - 1)
