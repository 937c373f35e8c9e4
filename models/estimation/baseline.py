"""Quick fits of simpler models, which give every family its starting values."""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..families.base import Baseline
from ..families.mixed_logit import MixedLogit
from ..families.mnl import Mnl
from ..kernel.panel import Panel
from ..spec.options.base import Names
from ..spec.options.parametric import MixedLogitOptions, MnlOptions, RandomCoefficient
from ..training.declared import arbitrary_values
from ..training.prepare import Training
from .choice_model import ChoiceModel
from .parametric.maximum_likelihood import fit_roughly
from .parametric.stages import START_CHOICES
from .progress import Progress
from .structure.module import Structure
from .structure_units import set_units

_MOST_GROWTH = 5  # A mixed logit has diverged if its utilities are this many times as large as the logit's.


class Start(NamedTuple):
    baseline: Baseline
    structure: Structure  # Its parameters are at their starts.
    training: Training  # Its terms are those of the structure.
    mnl_log_likelihood: float  # What a simulated maximum should beat, or -inf where no simpler model was fitted.


def find_start(training: Training, panel: Panel, progress: Progress) -> Start:
    """Fit a multinomial logit, and then a mixed logit if the family needs to know how far tastes are spread."""
    options = training.spec.model
    names = replace(training.names, fixed=options.pinned(training.names))
    zeros = np.zeros(len(names.coefficients))
    if training.spec.parameters:  # At a start such as 0, a power can make a term constant.
        training = training.at(arbitrary_values(training.spec))
    start = Start(Baseline(mean=zeros, sd=zeros), Structure(training), training, -np.inf)

    if not start.structure.is_held:
        start = _with_held_structure(start, names, panel, progress)
    elif options.is_plain_logit:  # A plain logit has one maximum, which any start finds.
        return start

    start = _after_mnl(start, names, panel, progress)
    if varying := options.spread_needed(names):
        start = _after_mixed_logit(start, names, varying, panel, progress)

    if options.neural:  # A parametric family takes the spec's starting values later, by the names of its parameters.
        means = dict(zip(names.coefficients, start.baseline.mean, strict=True))
        given = np.array([training.spec.start.get(name, mean) for name, mean in means.items()])
        start = start._replace(baseline=start.baseline._replace(mean=given))
    return start


def _mnl(start: Start, names: Names) -> Mnl:
    return Mnl(MnlOptions(family="mnl"), names, start.training, start.baseline)


def _with_held_structure(start: Start, names: Names, panel: Panel, progress: Progress) -> Start:
    """While every coefficient is 0, a scale, a power or a nest has no slope. So the coefficients go first."""
    mnl = _mnl(start, names)
    fit_roughly(ChoiceModel(mnl, Structure(start.training, held=True)), panel, start.training, progress)
    set_units(ChoiceModel(mnl, start.structure).to(panel.device), panel)
    return start._replace(baseline=start.baseline._replace(mean=_theta_of(mnl)))


def _after_mnl(start: Start, names: Names, panel: Panel, progress: Progress) -> Start:
    mnl = _mnl(start, names)
    model: ChoiceModel = ChoiceModel(mnl, start.structure)
    log_likelihood = fit_roughly(model, panel, start.training, progress)
    start = _at(start, start.baseline._replace(mean=_theta_of(mnl)), start.structure)
    set_units(model, panel)  # Those at the spec's start may be far off.
    return start._replace(mnl_log_likelihood=log_likelihood * panel.weight_scale)


def _after_mixed_logit(start: Start, names: Names, varying: list[str], panel: Panel, progress: Progress) -> Start:
    training = start.training
    options = MixedLogitOptions(family="mixed_logit", random=dict.fromkeys(varying, RandomCoefficient()))
    mixed = MixedLogit(options, names, training, start.baseline)
    structure = deepcopy(start.structure)
    sample = panel.sample(START_CHOICES, training.spec.estimation.seed)
    fit_roughly(ChoiceModel(mixed, structure), sample, training, progress)

    estimates = dict(zip(mixed.parameter_names, _theta_of(mixed), strict=True))
    baseline = Baseline(
        mean=np.array([estimates[name] for name in mixed.location_names.values()]),
        sd=np.array([abs(estimates.get(f"{name}.sigma", 0)) for name in names.coefficients]),
    )
    candidate = _at(start, baseline, structure)
    return candidate if _utility_size(candidate) < _MOST_GROWTH * (_utility_size(start) + 1) else start


def _at(start: Start, baseline: Baseline, structure: Structure) -> Start:
    """Go on from a simpler model's estimates. A family scales its inputs by the terms, so those must follow."""
    training = start.training
    if structure.bounded is not None:
        structure.bounded.leave_bounds()
    if structure.has_moving_terms:
        estimates = structure.estimates()
        training = training.at({name: estimates[name] for name in training.spec.parameters})
    return Start(baseline, structure, training, start.mnl_log_likelihood)


@torch.no_grad()
def _theta_of(family: Mnl) -> np.ndarray:
    return family.theta[0].cpu().numpy().copy()


def _utility_size(start: Start) -> float:
    return float(np.linalg.norm(start.baseline.mean * start.training.term_scale))
