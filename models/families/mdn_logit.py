"""MDN-Logit (Li, Feng, Rasouli, Jia and Kuang, 2026): a network maps characteristics to a mixture of normals.

    v_f | z ~ sum_c weight_fc(z) N(mean_fc(z), sd_fc(z)^2)
    beta_f  = v_f, or +-exp(v_f) where it has a sign for everybody
    V       = x @ beta

Where only the means have a sign, each is +-exp of the network's output. A joint mixture has one set of weights, and
one component in each draw, for all the coefficients.
"""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import MdnLogitOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline
from .parts.mixture import NormalMixture, Sample, standard_components
from .parts.network import CovariateNetwork
from .parts.tensors import constant, with_sign
from .parts.utility import Utility
from .taste_network import TasteNetwork

_LOGNORMAL_SHAPES: dict[str | None, str] = {"negative": "negative_lognormal", "positive": "lognormal"}
_SMALLEST_SPREAD = 0.3  # A coefficient starts with a spread of at least this many of its units.
_LARGEST_LOG_SPREAD = 1  # The log of its size starts with a spread of at most this.


class MdnLogit(TasteNetwork):
    def __init__(self, options: MdnLogitOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training.term_scale, baseline)
        self.options = options
        self.trains_on_its_own_draws = options.sampler == "gumbel_softmax"
        self.learns_shape = options.components > 1
        self.weight_sets = 1 if options.mixture == "joint" else self.factor_count
        for name, constraint in self.constraints.items():
            self.mixture_shapes[name] = _LOGNORMAL_SHAPES.get(constraint, "normal")
            if constraint in _LOGNORMAL_SHAPES:
                self.safe_denominators.add(name)

        # A sign binds either every value of a factor, which makes it lognormal, or only its components' means.
        is_lognormal = np.array([[constraint in _LOGNORMAL_SHAPES] for constraint in self.constraints.values()])
        self.lognormal_sign = constant(self.sign.numpy() * is_lognormal)  # [F,1]
        self.mean_sign = constant(self.sign.numpy() * ~is_lognormal)  # [F,1]
        self.has_lognormal = bool(self.lognormal_sign.any())
        self.has_signed_mean = bool(self.mean_sign.any())

        covariates = training.covariates[training.parts["train"]]
        self.network = CovariateNetwork(covariates, options.hidden, start=self._start_mixture(is_lognormal))

    def _start_mixture(self, is_lognormal: np.ndarray) -> np.ndarray:
        """Return the outputs for components that fan out round the baseline's mean, with about its spread in all."""
        has_sign = self.sign.numpy() != 0  # [F,1]
        centre = self.start_outputs(np.log)  # [F,1], the log of the size where there is a sign
        spread = np.maximum(self.start_sd, _SMALLEST_SPREAD)[:, None]

        # A lognormal whose spread is this share of its size has sigma^2 = log(1 + share^2).
        size = np.exp(np.where(has_sign, centre, 0))
        log_spread = np.sqrt(np.log1p((spread / size) ** 2)).clip(max=_LARGEST_LOG_SPREAD)

        means, sds = standard_components(self.factor_count, self.options.components, joint=self.weight_sets == 1)
        means = centre + means * np.where(has_sign, log_spread, spread)
        sds = sds * np.where(is_lognormal, log_spread, spread)
        return NormalMixture.equally_weighted_outputs(means, sds, self.weight_sets)

    @property
    def _uses_gumbel_softmax(self) -> bool:
        return self.training and self.options.sampler == "gumbel_softmax"

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        """Uniform rows pick the components, and normal rows the values within them."""
        components_drawn = self.options.components if self._uses_gumbel_softmax else 1
        uniform_rows = self.weight_sets * components_drawn
        normal_rows = self.factor_count * components_drawn
        return ("uniform",) * uniform_rows + ("normal",) * normal_rows

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        mixture = self.mixture(batch)
        utility = self.at(batch, self._sample(mixture, noise))
        if self.training or not self.is_linear:
            return utility
        return utility._replace(extra_outputs=self._describe(mixture) | (utility.extra_outputs or {}))

    def mixture(self, batch: Batch) -> NormalMixture:
        """Return the distribution of v given z."""
        mixture = NormalMixture.from_outputs(self.network(batch.covariates), self.factor_count)
        if self.has_signed_mean:
            return mixture._replace(means=with_sign(mixture.means, self.mean_sign))
        return mixture

    def at(self, batch: Batch, drawn: Sample) -> Utility:
        factors = with_sign(drawn.factors, self.lognormal_sign) if self.has_lognormal else drawn.factors
        return self.coefficients(factors, drawn.log_weights).utility(batch.terms)

    def _sample(self, mixture: NormalMixture, noise: Tensor) -> Sample:
        uniform, normal = noise.split([self.noise_kinds.count("uniform"), self.noise_kinds.count("normal")], dim=1)
        if self._uses_gumbel_softmax:
            return mixture.blend(uniform, normal, self.options.temperature)
        if self.training:
            return mixture.weighted_sample(uniform, normal)
        return mixture.sample(uniform, normal)

    def _describe(self, mixture: NormalMixture) -> dict[str, Tensor]:
        """Give the mixture in the user's units. For a lognormal coefficient, it is that of the log of its size."""
        is_lognormal = self.lognormal_sign != 0
        units = self.factor_units
        return {
            "mixture_weights": mixture.log_weights.exp(),
            "mixture_means": torch.where(is_lognormal, mixture.means + units.log(), mixture.means * units),
            "mixture_sds": torch.where(is_lognormal, mixture.sds, mixture.sds * units),
        }
