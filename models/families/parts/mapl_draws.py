"""MAPL's distributions. Each turns noise into a person's draws [B,F,R] and their log-weights."""

import numpy as np
import torch
from torch import Tensor, nn

from ...spec.options.neural import MaplOptions
from ...stored.noise import NoiseKind
from ..base import constant, legendre
from .mixture import Mixture, fan

_MOST_DEFAULT_FACTORS = 6
_NODES_PER_TERM = 6


class PersonDraws(nn.Module):
    size = 1  # F
    learns_shape = False
    starting_order: tuple[int, ...] = (0,)  # the draws that terms first load on

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return ("normal",)


class Normal(PersonDraws):
    def forward(self, noise: Tensor) -> tuple[Tensor, None]:
        return noise, None


class Lognormal(PersonDraws):
    """With one learned shape, centred and scaled so that a small shape leaves a normal."""

    def __init__(self) -> None:
        super().__init__()
        self.log_shape = nn.Parameter(torch.tensor([-1.0], dtype=torch.float64))

    def forward(self, noise: Tensor) -> tuple[Tensor, None]:
        shape = self.log_shape.exp()
        return ((shape * noise - shape * shape / 2).exp() - 1) / shape, None


class Triangular(PersonDraws):
    """With one learned mode, and a spread near 1."""

    def __init__(self) -> None:
        super().__init__()
        self.mode_logit = nn.Parameter(torch.zeros(1, dtype=torch.float64))

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return ("uniform",)

    def forward(self, noise: Tensor) -> tuple[Tensor, None]:
        mode = 1 / (1 + (-self.mode_logit).exp())
        unit = torch.where(noise < mode, (noise * mode).sqrt(), 1 - ((1 - noise) * (1 - mode)).sqrt())
        return 5 * (unit - (1 + mode) / 3), None


class Factors(PersonDraws):
    """Independent learned mixtures of normals, the same for everybody."""

    def __init__(self, factors: int, components: int) -> None:
        super().__init__()
        self.size, self.starting_order = factors, tuple(range(factors))
        self.learns_shape = components > 1
        means, sds = fan(factors, components)
        self.outputs = nn.Parameter(torch.as_tensor(np.concatenate([0 * means, means, np.log(sds)])[None]))

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return ("uniform",) * self.size + ("normal",) * self.size

    def forward(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        mixture = Mixture.from_outputs(self.outputs, self.size)
        return (mixture.weighted_sample if self.training else mixture.sample)(*noise.split(self.size, dim=1))


class FosgerauMabit(PersonDraws):
    """A polynomial in one uniform draw (Fosgerau and Mabit, 2013), in a Legendre basis.

    Training integrates it on Gauss-Legendre nodes. Terms start on degrees far apart, so that the polynomial
    winds through the space of tastes.
    """

    def __init__(self, terms: int) -> None:
        super().__init__()
        self.size = terms - 1  # the constant term is the location
        self.starting_order = tuple(dict.fromkeys([0, self.size * 2 // 3, self.size // 3, *range(self.size)]))
        self.learns_shape = terms > 2
        nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_TERM * terms)
        self.at_nodes = constant(torch.cat(legendre(torch.as_tensor(nodes)[None, None], self.size), dim=1).numpy())
        self.node_log_weights = constant(np.log(weights / 2)[None])

    @property
    def noise(self) -> tuple[NoiseKind, ...]:
        return () if self.training else ("uniform",)

    def forward(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.training:
            return self.at_nodes, self.node_log_weights
        return torch.cat(legendre(2 * noise - 1, self.size), dim=1), None


def person_draws(options: MaplOptions, inputs: int) -> PersonDraws:
    match options.distribution:
        case "factors":
            return Factors(options.factors or min(inputs, _MOST_DEFAULT_FACTORS), options.components)
        case "normal_mixture":
            return Factors(1, options.components)
        case "fosgerau_mabit":
            return FosgerauMabit(options.terms)
        case one_shape:
            return {"normal": Normal, "lognormal": Lognormal, "triangular": Triangular}[one_shape]()
