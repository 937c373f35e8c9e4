"""Quick fits of simpler models, which give every family its start."""

from dataclasses import replace

import numpy as np

from ..families.base import Baseline
from ..families.mixed_logit import MixedLogit
from ..families.mnl import Mnl
from ..kernel.panel import Panel
from ..links.base import Link
from ..spec.options.parametric import MixedLogitOptions, MnlOptions, RandomCoefficient
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .outcome import Progress
from .parametric.maximum_likelihood import START_CHOICES, rough_estimates

_WILDEST = 5  # a mixed logit whose utilities grew more than this over the logit's has run away


def find_baseline(training: Training, link: Link, panel: Panel, progress: Progress) -> tuple[Baseline, float]:
    """The start, and the multinomial logit's training log-likelihood, for a simulated maximum to beat."""
    options, seed = training.spec.model, training.spec.estimation.seed
    names = replace(training.names, fixed=options.pinned(training.names))
    zeros = np.zeros(len(names.coefficients))
    if options.is_plain_logit:  # it has one peak, which any start finds
        return Baseline(zeros, zeros), -np.inf
    logit = Mnl(MnlOptions(family="mnl"), names, training, Baseline(zeros, zeros))
    mean, log_likelihood = rough_estimates(ChoiceModel(logit, link), panel, seed, progress)
    baseline, log_likelihood = Baseline(mean, zeros), log_likelihood * panel.weight_scale

    if varying := options.spread_needed(names):
        random = dict.fromkeys(varying, RandomCoefficient())
        mixed = MixedLogit(MixedLogitOptions(family="mixed_logit", random=random), names, training, baseline)
        theta = dict(
            zip(
                mixed.names,
                rough_estimates(ChoiceModel(mixed, link), panel.sample(START_CHOICES, seed), seed, progress)[0],
                strict=True,
            )
        )
        found = Baseline(
            np.array([theta[name] for name in mixed.location_names.values()]),
            np.array([abs(theta.get(f"{name}.sigma", 0)) for name in names.coefficients]),
        )
        sizes = [np.linalg.norm(values * training.term_scale) for values in (found.mean, baseline.mean)]
        baseline = found if sizes[0] < _WILDEST * (sizes[1] + 1) else baseline
    mean = [training.spec.start.get(*pair) for pair in zip(names.coefficients, baseline.mean, strict=True)]
    return baseline._replace(mean=np.array(mean)) if options.neural else baseline, log_likelihood
