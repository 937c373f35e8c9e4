"""MDN-Logit for heterogeneity, with residual networks for non-linearity and interactions.

    V = x @ beta + sum_f beta_f h_f(x) + r(x, z)

beta is MDN-Logit's, and h and r are the networks. An additive residual has no h.
"""

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import HybridOptions
from ..training.prepare import Training
from .base import Baseline
from .mdn_logit import MdnLogit
from .parts.alternative_network import NetworkInputs
from .parts.mixture import Sample
from .parts.residual import Residual
from .parts.utility import Utility


class Hybrid(MdnLogit):
    is_linear = False

    def __init__(self, options: HybridOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        inputs = NetworkInputs.of(training)
        self.residual = Residual(options, inputs, self.factor_count, scaling=options.residual == "scaling")
        self.numbers_per_cell = self.residual.numbers_per_cell
        self.mixture_shapes = {}  # Its coefficients are not its marginal utilities, so their mixtures are not shown.

    def at(self, batch: Batch, drawn: Sample) -> Utility:
        return self.residual(super().at(batch, drawn), batch)
