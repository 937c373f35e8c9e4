"""MAPL's distributions. Each turns a person's noise into their factors, and may weigh the draws."""

import numpy as np
import torch
from torch import Tensor, nn

from ...spec.options.neural import MaplOptions
from ...stored.noise import NoiseKind
from .mixture import NormalMixture, Sample, standard_components
from .tensors import constant, legendre

_MOST_DEFAULT_FACTORS = 6
_START_LOG_SIGMA = -1.0
_TRIANGLE_WIDTH = 5  # A triangular distribution this wide has a spread near 1.
_NODES_PER_TERM = 6


class FactorDistribution(nn.Module):
    factor_count = 1  # F
    learns_shape = False
    starting_order: tuple[int, ...] = (0,)  # At the start, the terms that vary most load on these factors in turn.

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return ("normal",)

    def mixture(self) -> NormalMixture | None:
        return None


class Normal(FactorDistribution):
    def forward(self, noise: Tensor) -> Sample:
        return Sample(noise)


class Lognormal(FactorDistribution):
    """A lognormal with a learned sigma, centred and scaled so that a small sigma leaves a standard normal."""

    def __init__(self) -> None:
        super().__init__()
        self.log_sigma = nn.Parameter(torch.tensor([_START_LOG_SIGMA], dtype=torch.float64))

    def forward(self, noise: Tensor) -> Sample:
        sigma = self.log_sigma.exp()
        with_mean_one = (sigma * noise - sigma * sigma / 2).exp()
        return Sample((with_mean_one - 1) / sigma)


class Triangular(FactorDistribution):
    """A triangular distribution on (0, 1) with a learned mode, which is then centred and widened."""

    def __init__(self) -> None:
        super().__init__()
        self.mode_logit = nn.Parameter(torch.zeros(1, dtype=torch.float64))

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return ("uniform",)

    def forward(self, noise: Tensor) -> Sample:
        mode = 1 / (1 + (-self.mode_logit).exp())
        below_mode = (noise * mode).sqrt()
        above_mode = 1 - ((1 - noise) * (1 - mode)).sqrt()
        quantile = torch.where(noise < mode, below_mode, above_mode)
        mean = (1 + mode) / 3
        return Sample(_TRIANGLE_WIDTH * (quantile - mean))


class IndependentMixtures(FactorDistribution):
    """Each factor is a learned mixture of normals, which is the same for everybody."""

    def __init__(self, factor_count: int, components: int) -> None:
        super().__init__()
        self.factor_count = factor_count
        self.starting_order = tuple(range(factor_count))
        self.learns_shape = components > 1
        means, sds = standard_components(factor_count, components)
        start = NormalMixture.equally_weighted_outputs(means, sds, weight_sets=factor_count)
        self.outputs = nn.Parameter(torch.as_tensor(start[None]))

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return ("uniform",) * self.factor_count + ("normal",) * self.factor_count

    def mixture(self) -> NormalMixture:
        return NormalMixture.from_outputs(self.outputs, self.factor_count)

    def forward(self, noise: Tensor) -> Sample:
        mixture = self.mixture()
        uniform, normal = noise.split(self.factor_count, dim=1)
        if self.training:
            return mixture.weighted_sample(uniform, normal)
        return mixture.sample(uniform, normal)


class FosgerauMabit(FactorDistribution):
    """Utility is a polynomial in one uniform number (Fosgerau and Mabit, 2013). The factors are its Legendre basis.

    Training integrates it on Gauss-Legendre nodes. The utility's terms start on degrees far apart, so that the
    polynomial winds through the space of tastes.
    """

    def __init__(self, polynomial_terms: int) -> None:
        super().__init__()
        degree = polynomial_terms - 1  # The constant term is the base.
        self.factor_count = degree
        self.learns_shape = degree > 1
        far_apart = [0, degree * 2 // 3, degree // 3]
        self.starting_order = tuple(dict.fromkeys([*far_apart, *range(degree)]))

        nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_TERM * polynomial_terms)
        self.node_factors = constant(self._basis(torch.as_tensor(nodes)[None, None]))  # [1,F,nodes]
        self.node_log_weights = constant(np.log(weights / 2)[None])  # [1,nodes]

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return () if self.training else ("uniform",)

    def forward(self, noise: Tensor) -> Sample:
        if self.training:
            return Sample(self.node_factors, self.node_log_weights)
        return Sample(self._basis(2 * noise - 1))

    def _basis(self, points: Tensor) -> Tensor:
        """Turn points [B,1,R] in (-1, 1) into factors [B,F,R]."""
        return torch.cat(legendre(points, self.factor_count), dim=1)


def distribution_for(options: MaplOptions, term_count: int) -> FactorDistribution:
    match options.distribution:
        case "factors":
            factor_count = options.factors
            if factor_count is None:
                factor_count = min(term_count, _MOST_DEFAULT_FACTORS)
            return IndependentMixtures(factor_count, options.components)
        case "normal_mixture":
            return IndependentMixtures(factor_count=1, components=options.components)
        case "fosgerau_mabit":
            return FosgerauMabit(options.terms)
        case "normal":
            return Normal()
        case "lognormal":
            return Lognormal()
        case "triangular":
            return Triangular()
