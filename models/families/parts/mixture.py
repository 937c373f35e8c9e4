"""Mixtures of normals, and the ways to draw from them. Shapes: F variables, C components."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..base import for_each

_EXPLORATION = 0.2  # the share of importance draws that is spread evenly over the components


class Mixture(NamedTuple):
    log_weights: Tensor  # [B,F,C], or [B,1,C] where all variables share the component
    means: Tensor  # [B,F,C]
    sds: Tensor  # [B,F,C]

    @staticmethod
    def from_outputs(outputs: Tensor, variables: int) -> "Mixture":
        """From logits, means and log spreads, stacked along the second axis."""
        logits, means, log_sds = outputs.split([outputs.shape[1] - 2 * variables, variables, variables], dim=1)
        return Mixture(logits.log_softmax(dim=2), means, log_sds.exp())

    def sample(self, uniform: Tensor, normal: Tensor) -> tuple[Tensor, None]:
        """Equally weighted draws from the mixture itself. No gradient reaches the weights."""
        return self._within(_component(self.log_weights.exp(), uniform), normal), None

    def weighted_sample(self, uniform: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
        """Draws and their log-weights, through which the gradient reaches the mixture's weights."""
        components = self.means.shape[2]
        if self.log_weights.shape[1] == 1:  # few enough combinations to take each with its exact weight
            each = math.ceil(normal.shape[2] / components)
            draws = self.means[..., None] + self.sds[..., None] * normal[:, :, None, :each]
            return draws.flatten(2), self.log_weights[:, 0].repeat_interleave(each, dim=1) - math.log(each)
        proposal = (1 - _EXPLORATION) * self.log_weights.detach().exp() + _EXPLORATION / components
        component = _component(proposal, uniform)
        log_ratio = _pick(self.log_weights - proposal.log(), component).sum(dim=1)
        return self._within(component, normal), log_ratio.log_softmax(dim=1)

    def blend(self, uniform: Tensor, normal: Tensor, temperature: float) -> tuple[Tensor, None]:
        """Average one draw from every component with Gumbel-Softmax weights. That shrinks the draws."""
        by_component = (-1, self.means.shape[2])
        gumbel = -(-uniform.unflatten(1, by_component).log()).log()
        shares = ((self.log_weights[..., None] + gumbel) / temperature).softmax(dim=2)
        draws = self.means[..., None] + self.sds[..., None] * normal.unflatten(1, by_component)
        return (shares * draws).sum(dim=2), None

    def _within(self, component: Tensor, normal: Tensor) -> Tensor:
        if self.log_weights.shape[1] == 1:
            component = torch.cat([component] * self.means.shape[1], dim=1)
        return _pick(self.means, component) + _pick(self.sds, component) * normal


def fan(variables: int, components: int, joint: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Means and spreads [F,C] of equal components that together have about mean 0 and spread 1."""
    if components == 1:
        return np.zeros((variables, 1)), np.ones((variables, 1))
    even = np.linspace(-0.9, 0.9, components)
    means = np.stack([np.roll(even, turn * joint) for turn in range(variables)])  # joint: not all correlated
    return means, np.full_like(means, 0.6)


def _component(weights: Tensor, uniform: Tensor) -> Tensor:
    """[P,F,R]: the component that each uniform draw falls in."""
    edges = weights.cumsum(dim=2).split(1, dim=2)
    passed = [(uniform > edge).to(torch.uint8) for edge in edges[:-1] or [edges[0] + 1]]
    return sum(passed[1:], passed[0]).to(torch.int64)


def _pick(values: Tensor, component: Tensor) -> Tensor:
    return for_each(values, component).gather(2, component)
