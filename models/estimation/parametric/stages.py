"""The likelihoods that a search goes through, from cheap ones to the real one."""

from ...families.logit_mixed import LogitMixed
from ...families.parametric import ParametricFamily
from ...kernel.draws import Draws
from ...kernel.panel import Panel
from ...training.prepare import Training
from ..adapted.placement import can_adapt, enough_for_moments
from ..adapted.searching import ROUGH_DRAWS
from ..choice_model import ChoiceModel
from ..progress import Progress
from .grid import GridLikelihood
from .kernel_likelihood import KernelLikelihood
from .likelihood import Likelihood
from .logit import LogitLikelihood

START_CHOICES = 20_000  # A sample of this many choices is enough to find starting values.
_EARLY_DRAWS = (ROUGH_DRAWS, 256)  # A search goes through stages with these numbers of draws before it uses them all.
_LEAST_SAVING = 1.5  # An early stage is worth running if the last has at least this many times its draws.
_AMPLE_FIRST_DRAWS = 512  # A fit starts with this many where they cannot be adapted, or cost next to nothing.
_CHEAP_UTILITIES = 2**22


def stages_for(
    model: ChoiceModel[ParametricFamily], training: Training, panel: Panel, progress: Progress
) -> list[Likelihood]:
    """Return cheap likelihoods, on fewer draws and a sample of the people, and then the one to maximise."""
    kinds = model.family.noise_kinds
    estimation = training.spec.estimation
    seed = estimation.seed
    all_draws = (estimation.draws or _first_draws(model.family, training, panel)) if kinds else 1
    draws = Draws(kinds, all_draws, panel.people_in_table, seed, panel.device, estimation.draw_type)
    adapting_seed = None if estimation.has_plain_draws else seed

    sample = panel.sample(START_CHOICES, seed)
    early_draws = [count for count in _EARLY_DRAWS if _LEAST_SAVING * count <= all_draws]
    if not early_draws and sample is not panel:
        early_draws = [all_draws]  # The sample still saves passes over everybody.
    early_stages = [fastest_likelihood(model, sample, draws, count, progress, adapting_seed) for count in early_draws]
    return [*early_stages, fastest_likelihood(model, panel, draws, all_draws, progress, adapting_seed)]


def _first_draws(family: ParametricFamily, training: Training, panel: Panel) -> int:
    draws = max(training.spec.model.default_draws, enough_for_moments(len(family.noise_kinds)))
    if not can_adapt(family, panel):
        return max(draws, _AMPLE_FIRST_DRAWS)
    cells = panel.cells * training.spec.model.default_starts  # Every start pays for the draws.
    while draws < _AMPLE_FIRST_DRAWS and 2 * draws * cells <= _CHEAP_UTILITIES:
        draws *= 2
    return draws


def fastest_likelihood(
    model: ChoiceModel[ParametricFamily],
    panel: Panel,
    draws: Draws,
    draw_count: int,
    progress: Progress,
    adapting_seed: int | None,
) -> Likelihood:
    """Choose the fastest form of the likelihood. The closed forms need the logit link and nothing else to estimate."""
    if model.structure.is_held and model.family.is_plain_logit:
        return LogitLikelihood(model, panel, progress.tick)
    is_grid = model.structure.is_held and isinstance(model.family, LogitMixed)
    likelihood_class = GridLikelihood if is_grid else KernelLikelihood
    return likelihood_class(model, panel, draws, draw_count, progress.tick, adapting_seed)
