"""MDN-Logit with two small networks for non-linearity. Both start at zero and are penalised.

    V = sum_k beta_k x_k + sum_f beta_f h_f(x) + r(x, z)

r can only shift the distribution of a marginal utility. h lets it stretch as well.
"""

from torch import Tensor

from ..data.training import Training
from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import HybridOptions
from .alternative_network import AlternativeNetwork
from .base import Baseline, Utility
from .mdn_logit import MdnLogit


class Hybrid(MdnLogit):
    is_linear = False

    def __init__(self, options: HybridOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        hidden, penalty = options.residual_hidden, options.residual_penalty
        self.width, self.mixture_shapes = 6 * max(hidden, default=1), {}
        self.residual = AlternativeNetwork(training, hidden, 1, penalty=penalty)
        self.bends = None
        if options.residual == "scaling":
            self.bends = AlternativeNetwork(training, hidden, self.varying, personal=False, penalty=penalty)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        base, loadings, draws, log_weights, _ = self.tastes(self.mixture(batch.traits), noise).of(batch.terms)
        if self.bends:
            loadings = loadings + self.bends(batch)
        return Utility(base + self.residual(batch).squeeze(2), loadings, draws, log_weights)
