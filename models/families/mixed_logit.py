"""Mixed logit (Revelt and Train, 1998): each random coefficient has a distribution that the analyst names.

    v    = mu + shift @ z + L @ e
    beta = v, or exp(v) or -exp(v) for a lognormal
    V    = x @ beta

e is standard normal, or uniform or triangular on [-1, 1]. L is a Cholesky factor, which is diagonal unless
coefficients are correlated. mu + shift @ z is the multinomial logit's shifted location.
"""

import math
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from ..errors import Problem
from ..spec.options.base import Names
from ..spec.options.parametric import LOGNORMAL_SIGNS, MixedLogitOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline
from .mnl import SMALLEST_START, Mnl
from .parts.tensors import affine, constant, one_hot, positions, with_sign
from .parts.utility import Coefficients

_LOGNORMAL_START_SIGMA = 0.5
_NUMBERS_PER_FACTOR = 3  # Transforming a factor takes about this many numbers per draw.
_SMALLEST_SQUARE = 1e-30  # The square root of 0 has no finite gradient.
_SMALLEST_NORM = 1e-300  # Torch's default would distort the correlations of coefficients with tiny spreads.


class MixedLogit(Mnl):
    def __init__(self, options: MixedLogitOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        self.distributions = options.distributions(names)
        random = list(self.distributions)  # [F]
        self.nonrandom -= set(random)
        self.is_random = constant([name in random for name in names.coefficients], torch.bool)  # [K]
        self.random_positions = positions(random, among=names.coefficients)  # [F]
        self.factor_targets = constant(one_hot(random, among=names.coefficients).T[None])  # [1,K,F]
        self.identity = constant(np.eye(len(names.coefficients))[None])  # [1,K,K]

        distributions = list(self.distributions.values())
        self.is_uniform = constant([[kind == "uniform"] for kind in distributions], torch.bool)  # [F,1]
        self.is_triangular = constant([[kind == "triangular"] for kind in distributions], torch.bool)  # [F,1]
        self.lognormal_sign = constant([[LOGNORMAL_SIGNS.get(kind, 0.0)] for kind in distributions])  # [F,1]
        self.has_lognormal = any(kind in LOGNORMAL_SIGNS for kind in distributions)
        self.is_linear_in_variates = not (self.has_lognormal or self.cost in self.distributions)
        if self.has_lognormal or self.cost:
            self.numbers_per_draw = _NUMBERS_PER_FACTOR * len(random)

        # An entry of L that has no parameter reads the first one, and the mask then makes it 0.
        self.cholesky_names = options.cholesky(names)  # The parameter at each row and column of L.
        self.spreads = set(self.cholesky_names.values())
        entries = list(product(random, random))
        entry_names = [self.cholesky_names.get(entry, self.parameter_names[0]) for entry in entries]
        self.cholesky_parameters = positions(entry_names, among=self.parameter_names)
        self.cholesky_mask = constant([entry in self.cholesky_names for entry in entries])
        self.correlated = [name for name in random if f"{name}.sigma" not in self.parameter_names]
        for first, second in combinations(self.correlated, 2):
            self.correlations[f"{second}.corr.{first}"] = (first, second)

        for name, distribution in self.distributions.items():
            mean = self.start[f"{name}.mu"]
            unit = self.units[f"{name}.mu"]
            if distribution in LOGNORMAL_SIGNS:
                self._start_lognormal(name, mean, unit)
            else:
                known_spread = baseline.sd[names.coefficients.index(name)]
                self._start_spread(name, start=max(abs(mean) / 2, unit / 2, known_spread), unit=unit)

    def _start_lognormal(self, name: str, mean: float, unit: float) -> None:
        """Move a coefficient's start to the log scale, where the unit is 1."""
        distribution = self.distributions[name]
        if mean * LOGNORMAL_SIGNS[distribution] < 0:
            other = next(kind for kind in LOGNORMAL_SIGNS if kind != distribution)
            detail = f"{name} is {distribution}, but its multinomial logit estimate has the other sign. Try '{other}'."
            self.warnings.append(Problem("wrong_sign", detail))
        self.safe_denominators.add(name)
        self.logarithms.add(f"{name}.mu")
        size = max(abs(mean), SMALLEST_START * unit)
        self._start_location(name, start=math.log(size), unit=1.0)
        self._start_spread(name, start=_LOGNORMAL_START_SIGMA, unit=1.0)

    def _start_spread(self, name: str, start: float, unit: float) -> None:
        """Set the start of a coefficient's diagonal entry of L, and the unit of its whole row."""
        self.start[self.cholesky_names[name, name]] = start
        for (row, _), parameter in self.cholesky_names.items():
            if row == name:
                self.units[parameter] = unit

    @property
    def noise_kinds(self) -> tuple[NoiseKind, ...]:
        return tuple("normal" if kind.endswith("normal") else "uniform" for kind in self.distributions.values())

    def _coefficients(self, location: Tensor, noise: Tensor) -> Coefficients:
        if not self.has_lognormal:
            # beta is linear in e, so e can be the factors, and no factor needs a gradient.
            spread = self.factor_targets @ self._cholesky(self.theta)
            return Coefficients(centre=location, spread=spread, factors=self._standard_variates(noise))
        random_beta = with_sign(self._v(location, noise), self.lognormal_sign.to(noise.dtype))
        other_beta = torch.where(self.is_random, 0.0, location)
        return Coefficients(centre=other_beta, spread=self.factor_targets, factors=random_beta)

    def latent_tastes(self, covariates: Tensor, noise: Tensor) -> Tensor:
        """Return v, [B,F,R]."""
        return self._v(self._shifted_location(covariates), noise)

    def _v(self, location: Tensor, noise: Tensor) -> Tensor:
        return affine(location[:, self.random_positions], self._cholesky(self.theta), self._standard_variates(noise))

    def _standard_variates(self, noise: Tensor) -> Tensor:
        """Return e, [B,F,R]. Normal noise is that already, and uniform noise goes through a quantile function."""
        if "uniform" not in self.noise_kinds:
            return noise
        uniform = 2 * noise - 1
        triangular = uniform.sign() * (1 - (1 - uniform.abs()).clamp(min=_SMALLEST_SQUARE).sqrt())
        triangular_or_normal = torch.where(self.is_triangular, triangular, noise)
        return torch.where(self.is_uniform, uniform, triangular_or_normal)

    def _cholesky(self, theta: Tensor) -> Tensor:
        """Return L, [B,F,F]."""
        size = len(self.distributions)
        entries = theta[:, self.cholesky_parameters] * self.cholesky_mask
        return entries.reshape(-1, size, size)

    def _from_wtp_space(self, wtp: Coefficients) -> Coefficients:
        if self.cost not in self.distributions:
            return super()._from_wtp_space(wtp)
        # A product of random values is not linear in them, so every coefficient becomes a factor.
        wtp_by_draw = affine(wtp.centre, wtp.spread, wtp.factors)  # [B,K,R]
        beta = wtp_by_draw * self._wtp_multipliers(wtp_by_draw)
        return Coefficients(centre=wtp.centre.new_zeros(1, wtp.centre.shape[1]), spread=self.identity, factors=beta)

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """Make each diagonal entry of L positive. Since e is symmetric, a whole column can change its sign."""
        signs = np.ones_like(theta)
        for name in self.distributions:
            diagonal = theta[self.parameter_names.index(self.cholesky_names[name, name])]
            in_column = [parameter for (_, column), parameter in self.cholesky_names.items() if column == name]
            sign_is_fixed = any(self.fixed.get(parameter, 0) != 0 for parameter in in_column)
            if diagonal < 0 and not sign_is_fixed:
                signs[[self.parameter_names.index(parameter) for parameter in in_column]] = -1
        return signs

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Return the spreads and the correlations of v for correlated coefficients. Their covariance is L @ L'."""
        cholesky = self._cholesky(theta[None])[0]
        rows = dict(zip(self.distributions, cholesky, strict=True))
        derived = {f"{name}.sigma": rows[name].norm() for name in self.correlated}
        for name, (first, second) in self.correlations.items():
            derived[name] = torch.cosine_similarity(rows[first], rows[second], dim=0, eps=_SMALLEST_NORM)
        return derived
