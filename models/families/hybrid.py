"""MDN-Logit for heterogeneity, with residual networks for non-linearity and interactions."""

from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import HybridOptions
from ..training.prepare import Training
from .base import Baseline, Utility
from .mdn_logit import MdnLogit
from .parts.residual import Residual


class Hybrid(MdnLogit):
    is_linear = False

    def __init__(self, options: HybridOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        self.residual = Residual(options, training, self.varying, options.residual == "scaling", personal=True)
        self.width, self.mixture_shapes = self.residual.width, {}

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        return self.residual(self.tastes(self.mixture(batch.covariates), noise).of(batch.terms), batch)
