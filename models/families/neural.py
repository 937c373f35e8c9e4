"""The base of the families that are trained on minibatches."""

from torch import Tensor

from .base import Family
from .parts.network import Perceptron


class NeuralFamily(Family):
    trains_on_its_own_draws = False  # It trains on an approximation to its tastes, which adapted draws cannot follow.

    def penalised(self) -> list[tuple[Tensor, float]]:
        """List the weights that L1 and L2 act on, each with its multiplier. Biases go free."""
        penalised = []
        for module in self.modules():
            if isinstance(module, Perceptron):
                penalised += [(weight, module.penalty) for weight in module.parameters() if weight.dim() > 1]
        return penalised

    def estimates(self) -> dict[str, float]:
        """Return the parameters that mean something on their own."""
        return {}
