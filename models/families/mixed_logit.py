"""Mixed logit (Revelt and Train, 1998): each random coefficient has a distribution that the analyst names.

    v = mu + shift @ z + L @ e        beta = v, exp(v) or -exp(v)

e is standard normal, or uniform or triangular on [-1, 1]. L is diagonal unless coefficients are correlated.
"""

import math
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from ..errors import Problem
from ..spec.options.base import Names
from ..spec.options.parametric import LOGNORMAL_SIGNS, MixedLogitOptions
from ..stored.noise import NoiseKind
from ..training.prepare import Training
from .base import Baseline, Coefficients, constant, for_each, positions, selection, signed
from .mnl import SMALLEST_START, Mnl


class MixedLogit(Mnl):
    def __init__(self, options: MixedLogitOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        self.distributions, self.entries = options.distributions(names), options.cholesky(names)
        random, shapes = list(self.distributions), np.array(list(self.distributions.values()))
        pairs = [(row, column) for row in random for column in random]
        self.cholesky_parameters = positions([self.entries.get(pair, self.names[0]) for pair in pairs], self.names)
        self.cholesky_mask = constant([pair in self.entries for pair in pairs])
        self.random = positions(random, names.coefficients)
        self.selection = constant(selection(random, names.coefficients).T[None])  # [1,K,F]
        self.is_random = constant([name in random for name in names.coefficients], torch.bool)
        self.is_uniform = constant((shapes == "uniform")[:, None], torch.bool)
        self.is_triangular = constant((shapes == "triangular")[:, None], torch.bool)
        self.log_sign = constant([[LOGNORMAL_SIGNS.get(shape, 0.0)] for shape in shapes])  # 0 if not lognormal
        self.identity = constant(np.eye(len(names.coefficients))[None])
        self.nonrandom -= set(random)
        self.linked = [name for name in random if f"{name}.sigma" not in self.names]
        self.correlations = {f"{pair[1]}.corr.{pair[0]}": pair for pair in combinations(self.linked, 2)}
        self.draw_width = 3 * len(random) * bool(self.log_sign.any() or self.cost)
        for name, shape in self.distributions.items():
            self._start_spread(name, shape)

    def _start_spread(self, name: str, shape: str) -> None:
        mean, unit = self.start[f"{name}.mu"], self.units[f"{name}.mu"]
        spread = max(abs(mean), unit) / 2
        if shape in LOGNORMAL_SIGNS:
            if mean * LOGNORMAL_SIGNS[shape] < 0:
                other = next(other for other in LOGNORMAL_SIGNS if other != shape)
                detail = f"{name} is {shape}, but its multinomial logit estimate has the other sign. Try '{other}'."
                self.warnings.append(Problem("wrong_sign", detail))
            self.safe_denominators.add(name)
            self.place(name, math.log(max(abs(mean), SMALLEST_START * unit)), 1.0)
            spread, unit = 0.5, 1.0
        self.start[self.entries[name, name]] = spread
        self.units |= {parameter: unit for (row, _), parameter in self.entries.items() if row == name}

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return tuple("normal" if shape.endswith("normal") else "uniform" for shape in self.distributions.values())

    def cholesky(self, theta: Tensor) -> Tensor:
        size = len(self.distributions)
        return (theta[:, self.cholesky_parameters] * self.cholesky_mask).reshape(-1, size, size)

    def tastes(self, location: Tensor, noise: Tensor) -> Coefficients:
        if "uniform" in self.noise:
            centred = 2 * noise - 1
            peaked = centred.sign() * (1 - (1 - centred.abs()).clamp(min=0).sqrt())
            noise = torch.where(self.is_uniform, centred, torch.where(self.is_triangular, peaked, noise))
        cholesky = self.cholesky(self.theta)
        if not LOGNORMAL_SIGNS.keys() & self.distributions.values():
            return Coefficients(location, self.selection @ cholesky, noise)  # so no draw needs a gradient
        draws = signed(_affine(location[:, self.random], cholesky, noise), self.log_sign.to(noise.dtype))
        return Coefficients(torch.where(self.is_random, 0.0, location), self.selection, draws)

    def from_wtp(self, tastes: Coefficients) -> Coefficients:
        if self.cost not in self.distributions:
            return super().from_wtp(tastes)
        centre, spread, draws, _ = tastes
        values = _affine(centre, spread, draws)
        return Coefficients(centre.new_zeros(1, centre.shape[1]), self.identity, values * self.cost_scale(values))

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """The noise is symmetric, so a column of L can change sign. Make each diagonal entry positive."""
        signs = np.ones_like(theta)
        for name in self.distributions:
            column = [parameter for (_, other), parameter in self.entries.items() if other == name]
            if theta[self.names.index(self.entries[name, name])] < 0 and not any(map(self.fixed.get, column)):
                signs[[self.names.index(parameter) for parameter in column]] = -1
        return signs

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """The spread and the correlations of v, for correlated coefficients."""
        rows = dict(zip(self.distributions, self.cholesky(theta[None])[0], strict=True))
        derived = {f"{name}.sigma": rows[name].norm() for name in self.linked}
        for name, (first, second) in self.correlations.items():
            derived[name] = torch.cosine_similarity(rows[first], rows[second], dim=0, eps=1e-300)
        return derived


def _affine(centre: Tensor, spread: Tensor, draws: Tensor) -> Tensor:
    """centre + spread @ draws, in the precision of the draws."""
    return centre.unsqueeze(2).to(draws.dtype) + for_each(spread.to(draws.dtype), draws) @ draws
