"""Mixtures of normals, and the ways to turn noise into factors that follow them.

    factor_f ~ sum_c weight_fc N(mean_fc, sd_fc^2)

Uniform noise picks one of the C components, and normal noise a value within it.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .tensors import per_person

_EXPLORATION = 0.2  # This share of importance draws is spread evenly over the components.

# Components start with evenly spaced means and equal spreads, which together give a spread of about 1.
_OUTERMOST_MEAN = 0.9
_COMPONENT_SD = 0.6


class Sample(NamedTuple):
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None  # [B,R]; None where draws weigh the same


class NormalMixture(NamedTuple):
    log_weights: Tensor  # [B,F,C], or [B,1,C] where all factors share the component
    means: Tensor  # [B,F,C]
    sds: Tensor  # [B,F,C]

    @staticmethod
    def from_outputs(outputs: Tensor, factor_count: int) -> NormalMixture:
        """Read logits, means and log spreads, which are stacked along the second axis."""
        weight_sets = outputs.shape[1] - 2 * factor_count
        logits, means, log_sds = outputs.split([weight_sets, factor_count, factor_count], dim=1)
        return NormalMixture(log_weights=logits.log_softmax(dim=2), means=means, sds=log_sds.exp())

    @staticmethod
    def equally_weighted_outputs(means: np.ndarray, sds: np.ndarray, weight_sets: int) -> np.ndarray:
        """Stack one person's outputs for equally likely components with these means and spreads [F,C]."""
        logits = np.zeros_like(means[:weight_sets])
        return np.concatenate([logits, means, np.log(sds)])

    @property
    def components(self) -> int:
        return self.means.shape[2]

    @property
    def is_joint(self) -> bool:
        return self.log_weights.shape[1] == 1

    def moments(self) -> tuple[Tensor, Tensor]:
        """Return each factor's mean and spread, [B,F,1]."""
        weights = self.log_weights.exp()
        mean = (weights * self.means).sum(dim=2, keepdim=True)
        variance = (weights * ((self.means - mean) ** 2 + self.sds**2)).sum(dim=2, keepdim=True)
        return mean, variance.sqrt()

    def explored(self, share: float) -> NormalMixture:
        """Return the mixture with this share of its weight spread evenly over the components."""
        weights = (1 - share) * self.log_weights.exp() + share / self.components
        return self._replace(log_weights=weights.log())

    def sample(self, uniform: Tensor, normal: Tensor) -> Sample:
        """Make equally weighted draws from the mixture itself. No gradient reaches the mixture's weights."""
        component = choose_component(self.log_weights.exp(), uniform)
        return Sample(self.within_component(component, normal))

    def weighted_sample(self, uniform: Tensor, normal: Tensor) -> Sample:
        """Make weighted draws. The gradient reaches the mixture's weights through those of the draws."""
        if self.is_joint:
            return self._stratified_sample(normal)
        return self._importance_sample(uniform, normal)

    def _stratified_sample(self, normal: Tensor) -> Sample:
        """Take every component with its exact weight. Only a joint mixture has few enough combinations for that."""
        draws_each = math.ceil(normal.shape[2] / self.components)
        factors = self._in_every_component(normal[:, :, None, :draws_each]).flatten(2)
        log_weights = self.log_weights[:, 0].repeat_interleave(draws_each, dim=1) - math.log(draws_each)
        return Sample(factors, log_weights)

    def _importance_sample(self, uniform: Tensor, normal: Tensor) -> Sample:
        """Choose components from a flatter proposal, and weigh each draw by its true over its proposed probability."""
        log_proposal = self.explored(_EXPLORATION).log_weights.detach()
        component = choose_component(log_proposal.exp(), uniform)
        log_ratio = of_component(self.log_weights - log_proposal, component).sum(dim=1)  # [P,R]
        return Sample(self.within_component(component, normal), log_ratio.log_softmax(dim=1))

    def blend(self, uniform: Tensor, normal: Tensor, temperature: float) -> Sample:
        """Average one value from every component with Gumbel-Softmax weights. That shrinks the factors' spread."""
        by_component = (-1, self.components)
        gumbel = -(-uniform.unflatten(1, by_component).log()).log()
        shares = ((self.log_weights[..., None] + gumbel) / temperature).softmax(dim=2)
        values = self._in_every_component(normal.unflatten(1, by_component))
        return Sample((shares * values).sum(dim=2))

    def _in_every_component(self, normal: Tensor) -> Tensor:
        """Return mean + sd x normal, [P,F,C,R]."""
        return self.means[..., None] + self.sds[..., None] * normal

    def within_component(self, component: Tensor, normal: Tensor) -> Tensor:
        """Return mean + sd x normal in the component of each draw, [P,F,R]."""
        if self.is_joint:
            factor_count = self.means.shape[1]
            component = torch.cat([component] * factor_count, dim=1)
        return of_component(self.means, component) + of_component(self.sds, component) * normal


def standard_components(factor_count: int, components: int, *, joint: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and spreads [F,C] of equally likely components that together have about mean 0 and spread 1."""
    if components == 1:
        return np.zeros((factor_count, 1)), np.ones((factor_count, 1))
    evenly_spaced = np.linspace(-_OUTERMOST_MEAN, _OUTERMOST_MEAN, components)
    if joint:  # Each factor takes the means in another order, or all would start correlated.
        means = np.stack([np.roll(evenly_spaced, factor) for factor in range(factor_count)])
    else:
        means = np.stack([evenly_spaced] * factor_count)
    return means, np.full_like(means, _COMPONENT_SD)


def choose_component(weights: Tensor, uniform: Tensor) -> Tensor:
    """Find the component [P,F,R] that each uniform number falls in, by counting the boundaries below it."""
    cumulative_weights = weights.cumsum(dim=2).split(1, dim=2)  # C of [B,F,1]
    boundaries = cumulative_weights[:-1]
    if not boundaries:  # A single component has none, so use one that no uniform number passes.
        boundaries = [cumulative_weights[0] + 1]
    passed = [(uniform > boundary).to(torch.uint8) for boundary in boundaries]
    return sum(passed[1:], start=passed[0]).to(torch.int64)


def of_component(values: Tensor, component: Tensor) -> Tensor:
    """Pick from values [B,F,C] that of each draw's component, [P,F,R]."""
    return per_person(values, like=component).gather(2, component)
