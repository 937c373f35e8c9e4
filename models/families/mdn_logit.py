"""MDN-Logit (Li, Feng, Rasouli, Jia and Kuang, 2026): a network maps characteristics to a mixture of normals.

beta_f | z  ~  sum_c weight_fc(z) N(mean_fc(z), sd_fc(z)^2)
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import MdnLogitOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline, Coefficients, Utility, constant, signed
from .parts.mixture import Mixture, fan
from .parts.network import CovariateNetwork
from .parts.taste_network import TasteNetwork

_SHAPES = {"negative": "negative_lognormal", "positive": "lognormal"}
_SMALLEST_SPREAD = 0.3  # to start from, in a coefficient's own unit


class MdnLogit(TasteNetwork):
    def __init__(self, options: MdnLogitOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        self.options, self.varying = options, len(self.signs)
        self.learns_shape = options.components > 1
        self.mixtures = 1 if options.mixture == "joint" else self.varying
        lognormal = np.array([[sign in _SHAPES] for sign in self.signs.values()])
        self.draw_direction = constant(self.direction.numpy() * lognormal)
        self.mean_direction = constant(self.direction.numpy() * ~lognormal)
        self.signs_draws, self.signs_means = bool(self.draw_direction.any()), bool(self.mean_direction.any())
        self.safe_denominators = {name for name, sign in self.signs.items() if sign in _SHAPES}
        self.mixture_shapes = {name: _SHAPES.get(sign or "", "normal") for name, sign in self.signs.items()}
        self.network = CovariateNetwork(training, options.hidden, self._start(lognormal))

    def _start(self, lognormal: np.ndarray) -> np.ndarray:
        """Components that fan out round the baseline's mean and together have about its spread."""
        mean, sd = self.start_before(np.log), np.maximum(self.start_sd, _SMALLEST_SPREAD)[:, None]
        on_log_scale = self.direction.numpy() != 0
        log_sd = np.sqrt(np.log1p((sd / np.exp(mean * on_log_scale)) ** 2)).clip(max=1)
        means, sds = fan(self.varying, self.options.components, joint=self.mixtures == 1)
        means, sds = mean + means * np.where(on_log_scale, log_sd, sd), sds * np.where(lognormal, log_sd, sd)
        return np.concatenate([np.zeros_like(means[: self.mixtures]), means, np.log(sds)])

    @property
    def _blends(self) -> bool:
        return self.training and self.options.sampler == "gumbel_softmax"

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        each = self.options.components if self._blends else 1
        return ("uniform",) * (self.mixtures * each) + ("normal",) * (self.varying * each)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        mixture = self.mixture(batch.covariates)
        return self.tastes(mixture, noise).of(batch.terms, **({} if self.training else self._described(mixture)))

    def mixture(self, covariates: Tensor) -> Mixture:
        mixture = Mixture.from_outputs(self.network(covariates), self.varying)
        return mixture._replace(means=signed(mixture.means, self.mean_direction)) if self.signs_means else mixture

    def tastes(self, mixture: Mixture, noise: Tensor) -> Coefficients:
        uniform, normal = noise.split([self.noise.count("uniform"), self.noise.count("normal")], dim=1)
        if self._blends:
            draws, log_weights = mixture.blend(uniform, normal, self.options.temperature)
        else:
            draws, log_weights = (mixture.weighted_sample if self.training else mixture.sample)(uniform, normal)
        if self.signs_draws:
            draws = signed(draws, self.draw_direction)
        return Coefficients(self.centre(), self.selection, draws, log_weights)

    def _described(self, mixture: Mixture) -> dict[str, Tensor]:
        """The mixture in the user's units; for a lognormal coefficient, that of the log of its size."""
        lognormal = self.draw_direction != 0
        return {
            "mixture_weights": mixture.log_weights.exp(),
            "mixture_means": torch.where(lognormal, mixture.means + self.unit.log(), mixture.means * self.unit),
            "mixture_sds": torch.where(lognormal, mixture.sds, mixture.sds * self.unit),
        }
