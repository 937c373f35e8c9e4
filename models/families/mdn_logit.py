"""MDN-Logit (Li, Feng, Rasouli, Jia and Kuang, 2026): a network maps characteristics to a mixture of normals.

    beta_f | z  ~  sum_c weight_fc(z) N(mean_fc(z), sd_fc(z)^2)

Shapes: F random coefficients, C components.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.training import Training
from ..kernel.panel import Batch
from ..noise import NoiseKind
from ..spec.options.base import Names
from ..spec.options.neural import MdnLogitOptions
from .base import Baseline, Tastes, Utility, constant, signed
from .network import TraitNetwork
from .taste_network import TasteNetwork

_EXPLORATION = 0.2  # the share of importance draws that is spread evenly over the components
_SHAPES = {"negative": "negative_lognormal", "positive": "lognormal"}


class Mixture(NamedTuple):
    log_weights: Tensor  # [B,F,C], or [B,1,C] for a joint mixture
    means: Tensor  # [B,F,C]
    sds: Tensor  # [B,F,C]

    def draw(self, component: Tensor, normal: Tensor) -> Tensor:
        if self.log_weights.shape[1] == 1:
            component = torch.cat([component] * self.means.shape[1], dim=1)
        return _pick(self.means, component) + _pick(self.sds, component) * normal


class MdnLogit(TasteNetwork):
    def __init__(
        self, options: MdnLogitOptions, names: Names, training: Training, baseline: Baseline
    ) -> None:
        super().__init__(options, names, training, baseline)
        self.options, self.varying = options, len(self.signs)
        self.mixtures = 1 if options.mixture == "joint" else self.varying
        lognormal = np.array([[sign in _SHAPES] for sign in self.signs.values()])
        self.draw_direction = constant(self.direction.numpy() * lognormal)
        self.mean_direction = constant(self.direction.numpy() * ~lognormal)
        self.signs_draws, self.signs_means = bool(self.draw_direction.any()), bool(self.mean_direction.any())
        self.safe_denominators = {name for name, is_log in zip(self.signs, lognormal, strict=True) if is_log}
        self.mixture_shapes = {name: _SHAPES.get(sign or "", "normal") for name, sign in self.signs.items()}
        self.network = TraitNetwork(training, options.hidden, self._start(lognormal))

    def _start(self, lognormal: np.ndarray) -> np.ndarray:
        """Equal components that fan out round the baseline's mean and together have about its spread."""
        components = self.options.components
        sd = np.maximum(self.start_sd, 0.3)[:, None]
        on_log_scale = self.direction.numpy() != 0
        relative = np.sqrt(np.log1p((sd / np.exp(self.start_mean[:, None] * on_log_scale)) ** 2)).clip(max=1)
        fan = np.linspace(-1, 1, components) if components > 1 else np.zeros(1)
        fans = np.tile(fan, (self.varying, 1))
        if self.mixtures == 1:  # no two coefficients should start perfectly correlated
            fans = np.stack([np.roll(fan, turn) for turn in range(self.varying)])
        means = self.start_mean[:, None] + 0.9 * fans * np.where(on_log_scale, relative, sd)
        sds = np.where(lognormal, relative, sd) * (0.6 if components > 1 else 1)
        return np.concatenate(
            [np.zeros((self.mixtures, components)), means, np.log(sds).repeat(components, axis=1)]
        )

    @property
    def _blends(self) -> bool:
        return self.training and self.options.sampler == "gumbel_softmax"

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        each = self.options.components if self._blends else 1
        return ("uniform",) * (self.mixtures * each) + ("normal",) * (self.varying * each)

    def mixture(self, traits: Tensor) -> Mixture:
        logits, means, log_sds = self.network(traits).split(
            [self.mixtures, self.varying, self.varying], dim=1
        )
        if self.signs_means:
            means = signed(means, self.mean_direction)
        return Mixture(logits.log_softmax(dim=2), means, log_sds.exp())

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        mixture = self.mixture(batch.traits)
        uniform, normal = noise.split([self.noise.count("uniform"), self.noise.count("normal")], dim=1)
        log_weights = None
        if self._blends:
            draws = _blend(mixture, uniform, normal, self.options.temperature)
        elif not self.training:
            draws = mixture.draw(_component(mixture.log_weights.exp(), uniform), normal)
        elif self.mixtures == 1:
            draws, log_weights = _enumerate(mixture, normal)
        else:
            draws, log_weights = _importance(mixture, uniform, normal)
        if self.signs_draws:
            draws = signed(draws, self.draw_direction)
        tastes = Tastes(self.centre(), self.selection, draws, log_weights)
        return tastes.of(self.terms(batch), **({} if self.training else self._described(mixture)))

    def terms(self, batch: Batch) -> Tensor:
        return batch.terms

    def _described(self, mixture: Mixture) -> dict[str, Tensor]:
        """The mixture in the user's units; for a lognormal coefficient, that of the log of its size."""
        lognormal = self.draw_direction != 0
        return {
            "mixture_weights": mixture.log_weights.exp(),
            "mixture_means": torch.where(
                lognormal, mixture.means + self.unit.log(), mixture.means * self.unit
            ),
            "mixture_sds": torch.where(lognormal, mixture.sds, mixture.sds * self.unit),
        }


def _component(weights: Tensor, uniform: Tensor) -> Tensor:
    """[P,F,R]: the component that each uniform draw falls in."""
    edges = weights.cumsum(dim=2).split(1, dim=2)
    passed = [(uniform > edge).to(torch.int64) for edge in edges[:-1] or edges]
    return sum(passed[1:], passed[0])


def _pick(values: Tensor, component: Tensor) -> Tensor:
    if len(values) < len(component):  # with no characteristics, everybody has the same mixture
        values = values.expand(len(component), -1, -1)
    return values.gather(2, component)


def _importance(mixture: Mixture, uniform: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """Pick components from a proposal that is held fixed. The gradient reaches the weights through the ratio."""
    proposal = (1 - _EXPLORATION) * mixture.log_weights.detach().exp() + _EXPLORATION / mixture.means.shape[2]
    component = _component(proposal, uniform)
    log_ratio = _pick(mixture.log_weights - proposal.log(), component).sum(dim=1)
    return mixture.draw(component, normal), log_ratio.log_softmax(dim=1)


def _enumerate(mixture: Mixture, normal: Tensor) -> tuple[Tensor, Tensor]:
    """With one component for all coefficients, take each in turn with its exact weight."""
    each = -(-normal.shape[2] // mixture.means.shape[2])
    draws = mixture.means[..., None] + mixture.sds[..., None] * normal[:, :, None, :each]
    return draws.flatten(2), mixture.log_weights[:, 0].repeat_interleave(each, dim=1) - np.log(each)


def _blend(mixture: Mixture, uniform: Tensor, normal: Tensor, temperature: float) -> Tensor:
    """The paper's estimator: average one draw from every component with Gumbel-Softmax weights."""
    by_component = (-1, mixture.means.shape[2])
    gumbel = -(-uniform.unflatten(1, by_component).log()).log()
    shares = ((mixture.log_weights[..., None] + gumbel) / temperature).softmax(dim=2)
    return (
        shares * (mixture.means[..., None] + mixture.sds[..., None] * normal.unflatten(1, by_component))
    ).sum(2)
