"""Two small networks that add non-linearity to a linear utility. Both start at zero and are penalised.

    V = sum_k beta_k x_k + sum_f beta_f h_f(x) + r(x, z)

r can only shift the distribution of a marginal utility. h lets it stretch as well.
"""

from torch import nn

from ...kernel.panel import Batch
from ...spec.options.neural import ResidualOptions
from ...training.prepare import Training
from ..base import Utility
from .alternative_network import AlternativeNetwork


class Residual(nn.Module):
    def __init__(
        self, options: ResidualOptions, training: Training, varying: int, scaling: bool, personal: bool
    ) -> None:
        """Without `personal`, r does not see z."""
        super().__init__()
        hidden, penalty = options.residual_hidden, options.residual_penalty
        self.width = 6 * max(hidden, default=1)
        self.added = AlternativeNetwork(training, hidden, 1, personal, penalty=penalty)
        self.bends = AlternativeNetwork(training, hidden, varying, personal=False, penalty=penalty) if scaling else None

    def forward(self, linear: Utility, batch: Batch) -> Utility:
        loadings = linear.loadings + self.bends(batch) if self.bends else linear.loadings
        return Utility(linear.base + self.added(batch).squeeze(2), loadings, linear.factors, linear.log_weights)
