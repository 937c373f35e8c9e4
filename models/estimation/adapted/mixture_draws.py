"""Adapted draws from a mixture of normals, whose narrow components a single normal would miss.

A person's normal, over the standard normal that it was found under, stands for the likelihood of their choices. Given
the factors before it, that likelihood is exp(pull z - stiffness z^2 / 2) in the next factor's score z. A mixture of
normals times this is another such mixture, so each factor in turn is drawn from its own.

A draw is then kept as a component and the noise within it, and so moves with the parameters.
"""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from ...families.base import Family
from ...families.parts.mixture import NormalMixture, Sample, choose_component, of_component
from ...families.parts.utility import Utility
from ...importance.proposal import Normal, log_ratios, own_draws, widening
from ...kernel.panel import Batch
from .evidence import Units

_EXPLORATION = 0.05  # This share of the draws is spread evenly over the components, so that a rare one can grow.
_SMALLEST_SPREAD = 1e-4  # In a factor's units. Float32 could not tell the noise within a narrower component.


class _Components(NamedTuple):
    """The components that each factor can take, in its units. Each field is [P,F,C,R], or 1 where nothing differs."""

    log_weights: Tensor
    means: Tensor
    sds: Tensor


class _Drawn(NamedTuple):
    choices: Tensor  # [P,F,R], positions among the components that could be taken
    within: Tensor  # [P,F,R], the standard normal noise within them
    log_ratios: Tensor  # [P,R]


class MixtureDraws(NamedTuple):
    noise: Tensor  # [P,S,R], the family's own: uniform rows to pick components, and then normal ones
    own: Normal
    units: Units

    def utility(self, family: Family, batch: Batch) -> Utility:
        mixture = family.mixture(batch)
        assert mixture is not None
        with torch.no_grad():
            explored = mixture.explored(_EXPLORATION)
            component, drawn = self._draw(explored)
        log_weights = of_component(mixture.log_weights - explored.log_weights, component).sum(dim=1)
        values = mixture.within_component(component, drawn.within)
        return family.at(batch, Sample(values, log_weights + drawn.log_ratios))

    def _draw(self, mixture: NormalMixture) -> tuple[Tensor, _Drawn]:
        """Return each draw's components, in the shape of the mixture's weights, and the rest of it."""
        uniform, normal = self.noise.tensor_split([mixture.log_weights.shape[1]], dim=1)
        means = (mixture.means - self.units.centre) / self.units.scale
        sds = (mixture.sds / self.units.scale).clamp(min=_SMALLEST_SPREAD)
        component = choose_component(mixture.log_weights.exp(), uniform)
        if not mixture.is_joint:
            components = _Components(mixture.log_weights[..., None], means[..., None], sds[..., None])
            drawn = _draw_in_turn(components, component, self.own, uniform, normal)
            return drawn.choices, drawn

        # A joint mixture's draw keeps the one component that it took by the weights alone.
        for_each_factor = component.expand_as(normal)
        means, sds = (of_component(values, for_each_factor)[:, :, None] for values in (means, sds))
        components = _Components(means.new_zeros(()), means, sds)
        first = torch.zeros_like(for_each_factor)
        return component, _draw_in_turn(components, first, self.own, uniform.expand_as(normal), normal)


def _draw_in_turn(prior: _Components, prior_choices: Tensor, own: Normal, uniform: Tensor, normal: Tensor) -> _Drawn:
    """Draw each factor given the earlier ones. The last draws are the population's, and keep `prior_choices`."""
    _, factor_count, draws = normal.shape
    is_own = torch.arange(draws, device=normal.device) < own_draws(draws)
    prior_scores = _pick(prior.means, prior_choices) + _pick(prior.sds, prior_choices) * normal
    stiffness, pull_intercepts, pull_slopes = _likelihood_in_turn(own)

    # The product has narrower components, and this much of it does not depend on the pull.
    shrinkage = 1 / (1 + stiffness[..., None] * prior.sds.square())
    variances = prior.sds.square() * shrinkage
    shrunk_means = prior.means * shrinkage
    unpulled = prior.log_weights + (shrinkage.log() - stiffness[..., None] * prior.means * shrunk_means) / 2

    scores = torch.empty_like(normal)
    choices = torch.empty_like(prior_choices)
    log_gain = torch.zeros_like(normal[:, :1])  # [P,1,R], of the product's density over the mixture's
    for f in range(factor_count):
        row = slice(f, f + 1)
        pull = torch.baddbmm(pull_intercepts[:, row], pull_slopes[:, row, :f], scores[:, :f])  # [P,1,R]
        means = torch.addcmul(shrunk_means[:, f], variances[:, f], pull)  # [P,C,R]
        log_weights = torch.addcmul(unpulled[:, f], means + shrunk_means[:, f], pull, value=0.5)
        choice, log_total = _choose(log_weights, uniform[:, row])
        score = torch.addcmul(means.gather(1, choice), _pick(variances[:, f], choice).sqrt(), normal[:, row])
        choices[:, row] = torch.where(is_own, choice, prior_choices[:, row])
        scores[:, row] = score = torch.where(is_own, score, prior_scores[:, row])
        log_gain += torch.addcmul(pull, stiffness[:, row], score, value=-0.5) * score - log_total

    within = (scores - _pick(prior.means, choices)) / _pick(prior.sds, choices)
    return _Drawn(choices, within, log_ratios(torch, log_gain[:, 0]))


def _likelihood_in_turn(own: Normal) -> tuple[Tensor, Tensor, Tensor]:
    """Return each score's stiffness [P,F,1], and its pull's intercept [P,F,1] and slopes [P,F,F] in earlier ones."""
    diagonal = own.inverse_root.diagonal(dim1=1, dim2=2)[..., None]
    precision = (diagonal / widening(own.mean.shape[1])).square().clamp(min=1)
    slopes = -(own.inverse_root / diagonal).tril(-1)  # Those of the score's mean, given the earlier scores.
    intercepts = own.mean[..., None] - slopes @ own.mean[..., None]
    return precision - 1, precision * intercepts, precision * slopes


def _choose(log_weights: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """Return the component that each uniform number falls in, and the log of the weights' total. Both are [P,1,R]."""
    peak = log_weights.amax(dim=1, keepdim=True)
    *boundaries, total = accumulate((log_weights - peak).exp_().split(1, dim=1))
    level = uniform * total
    choice = torch.zeros_like(level, dtype=torch.int64)
    for boundary in boundaries:
        choice += level > boundary
    return choice, total.log() + peak


def _pick(values: Tensor, choices: Tensor) -> Tensor:
    """Take each draw's own from values [P,F,C,R] by choices [P,F,R], or from one factor's [P,C,R] by [P,1,R]."""
    if values.shape[-1] > 1:  # Each draw has its one component already.
        return values.reshape(choices.shape)
    return of_component(values.reshape(len(values), choices.shape[1], -1), choices)
