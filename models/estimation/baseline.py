"""Quick fits of simpler models, which give every family its starting values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..families.base import Baseline
from ..families.mixed_logit import MixedLogit
from ..families.mnl import Mnl
from ..kernel.panel import Panel
from ..links.base import Link
from ..spec.options.parametric import MixedLogitOptions, MnlOptions, RandomCoefficient
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .parametric.maximum_likelihood import rough_estimates
from .parametric.stages import START_CHOICES
from .progress import Progress

_MOST_GROWTH = 5  # A mixed logit has diverged if its utilities are this many times as large as the logit's.


class Start(NamedTuple):
    baseline: Baseline
    mnl_log_likelihood: float  # What a simulated maximum should beat, or -inf where no simpler model was fitted.


def find_start(training: Training, link: Link, panel: Panel, progress: Progress) -> Start:
    """Fit a multinomial logit, and then a mixed logit if the family needs to know how far tastes are spread."""
    options = training.spec.model
    seed = training.spec.estimation.seed
    names = replace(training.names, fixed=options.pinned(training.names))
    zeros = np.zeros(len(names.coefficients))
    if options.is_plain_logit:  # A plain logit has one maximum, which any start finds.
        return Start(Baseline(mean=zeros, sd=zeros), -np.inf)

    mnl = Mnl(MnlOptions(family="mnl"), names, training, Baseline(mean=zeros, sd=zeros))
    mnl_theta, mnl_log_likelihood = rough_estimates(ChoiceModel(mnl, link), panel, seed, progress)
    baseline = Baseline(mean=mnl_theta, sd=zeros)

    varying = options.spread_needed(names)
    if varying:
        mixed_options = MixedLogitOptions(family="mixed_logit", random=dict.fromkeys(varying, RandomCoefficient()))
        mixed = MixedLogit(mixed_options, names, training, baseline)
        mixed_theta, _ = rough_estimates(ChoiceModel(mixed, link), panel.sample(START_CHOICES, seed), seed, progress)
        mixed_baseline = _means_and_spreads(mixed, mixed_theta, names.coefficients)
        if _utility_size(mixed_baseline, training) < _MOST_GROWTH * (_utility_size(baseline, training) + 1):
            baseline = mixed_baseline

    if options.neural:  # A parametric family takes the spec's starting values later, by the names of its parameters.
        means = dict(zip(names.coefficients, baseline.mean, strict=True))
        given = training.spec.start
        baseline = baseline._replace(mean=np.array([given.get(name, mean) for name, mean in means.items()]))
    return Start(baseline, mnl_log_likelihood * panel.weight_scale)


def _means_and_spreads(mixed: MixedLogit, theta: np.ndarray, coefficients: list[str]) -> Baseline:
    estimates = dict(zip(mixed.parameter_names, theta, strict=True))
    return Baseline(
        mean=np.array([estimates[name] for name in mixed.location_names.values()]),
        sd=np.array([abs(estimates.get(f"{name}.sigma", 0)) for name in coefficients]),
    )


def _utility_size(baseline: Baseline, training: Training) -> float:
    return float(np.linalg.norm(baseline.mean * training.term_scale))
