"""Quick fits of simpler models, which give every family its start."""

from dataclasses import replace

import numpy as np
import torch

from ..data.training import Training
from ..families.base import Baseline
from ..families.mixed_logit import MixedLogit
from ..families.mnl import Mnl
from ..kernel.panel import Panel
from ..spec.options.parametric import MixedLogitOptions, MnlOptions, RandomCoefficient
from .maximum_likelihood import rough_estimates
from .outcome import Progress

_MOST_TASKS = 20_000  # a start needs no more
_WILDEST = 5  # a mixed logit whose utilities grew more than this over the logit's has run away


def find_baseline(training: Training, device: torch.device, progress: Progress) -> tuple[Baseline, float]:
    """The start, and the multinomial logit's training log-likelihood, for a simulated maximum to beat."""
    options, seed, train = training.spec.model, training.spec.estimation.seed, training.parts["train"]
    names = replace(training.names, fixed=options.pinned(training.names))
    is_logit = not (options.has_random_tastes or options.neural)  # then its own fit is about to use all the data
    zeros = np.zeros(len(names.coefficients))
    panel = Panel(training, _sample(training, train) if is_logit else train, False, device, torch.float64)
    logit = Mnl(MnlOptions(family="mnl"), names, training, Baseline(zeros, zeros))
    mean, log_likelihood = rough_estimates(logit, panel, seed, progress)
    baseline, log_likelihood = Baseline(mean, zeros), log_likelihood * panel.weight_scale

    if varying := options.spread_needed(names):
        random = dict.fromkeys(varying, RandomCoefficient())
        mixed = MixedLogit(MixedLogitOptions(family="mixed_logit", random=random), names, training, baseline)
        panel = Panel(training, _sample(training, train), True, device, torch.float64)
        theta = dict(zip(mixed.names, rough_estimates(mixed, panel, seed, progress)[0], strict=True))
        found = Baseline(
            np.array([theta[name] for name in mixed.location_names.values()]),
            np.array([abs(theta.get(f"{name}.sigma", 0)) for name in names.coefficients]),
        )
        sizes = [np.linalg.norm(values * training.term_scale) for values in (found.mean, baseline.mean)]
        baseline = found if sizes[0] < _WILDEST * (sizes[1] + 1) else baseline
    mean = [training.spec.start.get(*pair) for pair in zip(names.coefficients, baseline.mean, strict=True)]
    return baseline._replace(mean=np.array(mean)) if options.neural else baseline, log_likelihood


def _sample(training: Training, tasks: np.ndarray) -> np.ndarray:
    """All the tasks of some of the people."""
    lots = np.random.default_rng(training.spec.estimation.seed).random(training.person.max() + 1)
    drawn = lots[training.person[tasks]]
    return tasks[drawn <= np.quantile(drawn, min(1, _MOST_TASKS / len(tasks)))]
