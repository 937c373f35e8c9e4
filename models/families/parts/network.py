"""The perceptrons that the neural families are built from."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .tensors import column_scale, constant

NUMBERS_PER_NEURON = 3  # A network holds about this many numbers at once for each neuron of its widest layer.


class Perceptron(nn.Module):
    """A multilayer perceptron whose output starts at zero. It has no bias there: its owner holds the level."""

    def __init__(
        self,
        inputs: int,
        hidden: list[int],
        outputs: int,
        *,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        dropout: float = 0.0,
        penalty: float = 1.0,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.dropout = dropout
        self.penalty = penalty  # The multiplier of L1 and L2 for these weights.
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(before, after, dtype=torch.float64) for before, after in pairwise(sizes))
        self.output = nn.Linear(sizes[-1], outputs, bias=False, dtype=torch.float64)
        nn.init.zeros_(self.output.weight)

    def forward(self, values: Tensor) -> Tensor:
        for layer in self.hidden:
            values = self.activation(layer(values))
            if self.training and self.dropout:
                values = nn.functional.dropout(values, self.dropout)
        return self.output(values)


class Standardiser(nn.Module):
    """Centre each column on its training mean, and divide all but indicators by their spread."""

    def __init__(self, training_values: np.ndarray) -> None:
        super().__init__()
        is_constant = np.ptp(training_values, axis=0) == 0
        scale = column_scale(training_values, is_constant)
        self.mean = constant(training_values.mean(axis=0))
        self.multiplier = constant(np.where(is_constant, 0, 1 / scale))  # An effect that was never seen is no effect.

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.multiplier


class CovariateNetwork(nn.Module):
    """Map covariates to outputs of the shape of `start`, which is where everybody begins.

    With no covariates, everybody stays alike.
    """

    def __init__(self, training_covariates: np.ndarray, hidden: list[int], start: np.ndarray) -> None:
        super().__init__()
        covariate_count = training_covariates.shape[1]
        self.level = nn.Parameter(torch.as_tensor(start[None], dtype=torch.float64))
        self.standardise = Standardiser(training_covariates)
        self.perceptron = Perceptron(covariate_count, hidden, outputs=start.size) if covariate_count else None

    def forward(self, covariates: Tensor) -> Tensor:
        if self.perceptron is None:
            return self.level
        deviations = self.perceptron(self.standardise(covariates))
        return self.level + deviations.reshape(-1, *self.level.shape[1:])
