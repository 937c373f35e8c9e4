"""The parts that neural families are built from."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ...training.prepare import Training
from ..base import Family, constant, is_indicator


class NeuralFamily(Family):
    def penalised(self) -> list[tuple[Tensor, float]]:
        """The weights that L1 and L2 act on, each with a multiplier."""
        networks = [module for module in self.modules() if isinstance(module, Network)]
        return [
            (weight, network.penalty) for network in networks for weight in network.parameters() if weight.dim() > 1
        ]

    def estimates(self) -> dict[str, float]:
        """The parameters that mean something on their own."""
        return {}


class Network(nn.Module):
    """A multilayer perceptron whose output starts at zero. It has no bias there: its owner holds the level."""

    def __init__(
        self,
        inputs: int,
        hidden: list[int],
        outputs: int,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        dropout: float = 0.0,
        penalty: float = 1.0,
    ) -> None:
        super().__init__()
        self.activation, self.dropout, self.penalty = activation, dropout, penalty
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(*pair, dtype=torch.float64) for pair in pairwise(sizes))
        self.output = nn.Linear(sizes[-1], outputs, bias=False, dtype=torch.float64)
        nn.init.zeros_(self.output.weight)

    def forward(self, values: Tensor) -> Tensor:
        for layer in self.hidden:
            values = self.activation(layer(values))
            if self.training and self.dropout:
                values = nn.functional.dropout(values, self.dropout)
        return self.output(values)


class Standardised(nn.Module):
    """Centres each column on its training mean, and divides all but indicators by their spread."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__()
        spread, indicator = values.std(axis=0), is_indicator(values)
        varies = np.ptp(values, axis=0) > 0
        self.mean = constant(values.mean(axis=0))
        self.factor = constant(varies / np.where(indicator | ~varies, 1, spread))  # an unseen effect is no effect

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.factor


class CovariateNetwork(nn.Module):
    """Characteristics to `start`'s shape. Everybody begins at `start`; with no characteristics, all stay alike."""

    def __init__(self, training: Training, hidden: list[int], start: np.ndarray) -> None:
        super().__init__()
        covariates = training.covariates[training.parts["train"]]
        self.level = nn.Parameter(torch.as_tensor(start[None], dtype=torch.float64))
        self.standardised = Standardised(covariates)
        self.network = Network(covariates.shape[1], hidden, start.size) if covariates.shape[1] else None

    def forward(self, covariates: Tensor) -> Tensor:
        if self.network is None:
            return self.level
        return self.level + self.network(self.standardised(covariates)).reshape(-1, *self.level.shape[1:])
