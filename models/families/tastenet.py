"""TasteNet (Han, Pereira, Ben-Akiva and Zegras, 2022): a network maps characteristics to coefficients.

    beta_f = network_f(z), or +-softplus(network_f(z)) where it has a sign
    V      = x @ beta

With exp in place of softplus, a rare characteristic can give somebody a huge coefficient, and fits differ by seed.
"""

import numpy as np
from torch import Tensor
from torch.nn.functional import softplus

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import TastenetOptions
from ..training.prepare import Training
from .base import Baseline
from .parts.alternative_network import NetworkInputs
from .parts.network import CovariateNetwork
from .parts.residual import Residual
from .parts.tensors import with_sign
from .parts.utility import Utility
from .taste_network import TasteNetwork


class Tastenet(TasteNetwork):
    def __init__(self, options: TastenetOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training.term_scale, baseline)
        self.safe_denominators = {name for name, constraint in self.constraints.items() if constraint}
        covariates = training.covariates[training.parts["train"]]
        self.network = CovariateNetwork(covariates, options.hidden, start=self.start_outputs(_inverse_softplus))
        self.residual = None
        if options.residual:
            inputs = NetworkInputs.of(training).terms_only()
            self.residual = Residual(options, inputs, self.factor_count, scaling=True)
            self.is_linear = False
            self.numbers_per_cell = self.residual.numbers_per_cell

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        factors = with_sign(self.network(batch.covariates), self.sign, softplus)  # [B,F,1], a single draw
        linear = self.coefficients(factors).utility(batch.terms)
        if self.residual is None:
            return linear
        return self.residual(linear, batch)


def _inverse_softplus(size: np.ndarray) -> np.ndarray:
    return size + np.log(-np.expm1(-size))
