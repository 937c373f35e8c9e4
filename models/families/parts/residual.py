"""Two small networks that add non-linearity to a linear utility. Both start at zero and are penalised.

    V = x @ beta + sum_f beta_f h_f(x) + r(x, z)

r can only shift the distribution of a marginal utility. h lets it stretch as well.
"""

from torch import nn

from ...kernel.panel import Batch
from ...spec.options.neural import ResidualOptions
from .alternative_network import AlternativeNetwork, NetworkInputs
from .network import NUMBERS_PER_NEURON
from .utility import Utility


class Residual(nn.Module):
    """r sees all of `inputs`, and h only the terms. Without `scaling`, there is no h."""

    def __init__(self, options: ResidualOptions, inputs: NetworkInputs, factor_count: int, *, scaling: bool) -> None:
        super().__init__()
        hidden = options.residual_hidden
        penalty = options.residual_penalty
        self.numbers_per_cell = 2 * NUMBERS_PER_NEURON * max(hidden, default=1)  # There may be two networks.
        self.additive = AlternativeNetwork(inputs, hidden, outputs=1, penalty=penalty)  # r
        self.scaling = None  # h
        if scaling:
            self.scaling = AlternativeNetwork(inputs.terms_only(), hidden, outputs=factor_count, penalty=penalty)

    def forward(self, linear: Utility, batch: Batch) -> Utility:
        loadings = linear.loadings
        if self.scaling is not None:
            loadings = loadings + self.scaling(batch)
        base = linear.base + self.additive(batch).squeeze(2)
        return Utility(base, loadings, linear.factors, linear.log_weights)
