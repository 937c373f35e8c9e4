"""Replicates of a neural fit, by training again on randomly weighted people."""

from collections.abc import Callable

import numpy as np
import torch

from ...families.neural import NeuralFamily
from ...kernel.panel import Panel
from ...spec.spec import Spec
from ...stored.manifest import Parameter, Uncertainty
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from ..outcome import REPLICATE_STREAM, Replicates
from ..progress import Progress
from .minibatch import train

_DEFAULT_REPLICATES = 7


def bootstrap_size(spec: Spec) -> int:
    if not spec.model.neural:
        return 0
    if spec.estimation.replicates is None:
        return _DEFAULT_REPLICATES
    return spec.estimation.replicates


def bootstrap(
    new_model: Callable[[], ChoiceModel[NeuralFamily]],
    training: Training,
    panels: dict[str, Panel],
    parameters: dict[str, Parameter],
    progress: Progress,
) -> tuple[Replicates | None, dict[str, Parameter]]:
    """Train new networks at full length, with an exponential weight on each person or cluster.

    Return their replicates, and the fit's `parameters` with the standard errors that these give.
    """
    count = bootstrap_size(training.spec)
    if count == 0:
        return None, parameters

    random = np.random.default_rng([training.spec.estimation.seed, REPLICATE_STREAM])
    clusters = training.clusters
    copies = np.maximum(clusters.copies(training.frequencies["train"]), 1)
    vectors = []
    estimates = []
    for number in range(1, count + 1):
        progress.next_round(f"bootstrap {number} of {count}")
        cluster_weights = random.gamma(copies) / copies  # The mean of an exponential weight for each copy.
        reweighted = panels["train"].reweighted(cluster_weights[clusters.number])
        model = new_model()
        train(model, training, panels | {"train": reweighted}, progress)
        vectors.append(torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy())
        estimates.append(model.family.estimates() | model.structure.estimates())

    with_errors = dict(parameters)
    for name, parameter in parameters.items():
        if name not in training.spec.fixed:
            with_errors[name] = Parameter(
                estimate=parameter.estimate,
                std_error=float(np.std([replicate[name] for replicate in estimates], ddof=1)),
                note=f"The error is from {count} bootstrap replicates.",
            )
    uncertainty = Uncertainty(method="bootstrap", replicates=count, degrees_of_freedom=count - 1)
    return Replicates(np.array(vectors), uncertainty), with_errors
