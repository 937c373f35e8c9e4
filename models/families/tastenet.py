"""TasteNet (Han, Pereira, Ben-Akiva and Zegras, 2022): a network maps characteristics to coefficients.

    beta_f = network_f(z), or +-softplus(network_f(z)) where it has a sign

With exp in its place, a rare characteristic can give somebody a huge coefficient, and fits differ by seed.
"""

import numpy as np
from torch import Tensor
from torch.nn.functional import softplus

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import TastenetOptions
from ..training.prepare import Training
from .base import Baseline, Coefficients, Utility, signed
from .parts.network import CovariateNetwork
from .parts.residual import Residual
from .parts.taste_network import TasteNetwork


class Tastenet(TasteNetwork):
    def __init__(self, options: TastenetOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__(options, names, training, baseline)
        self.safe_denominators = {name for name, sign in self.signs.items() if sign}
        start = self.start_before(lambda size: size + np.log(-np.expm1(-size)))
        self.network = CovariateNetwork(training, options.hidden, start)
        self.residual = None
        if options.residual:
            self.residual = Residual(options, training, len(self.signs), scaling=True, personal=False)
            self.is_linear, self.width = False, self.residual.width

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        values = signed(self.network(batch.covariates), self.direction, softplus)
        linear = Coefficients(self.centre(), self.selection, values).of(batch.terms)
        return self.residual(linear, batch) if self.residual else linear
