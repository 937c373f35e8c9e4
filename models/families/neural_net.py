"""A black-box utility with no random part: the prediction baseline of the MDN-Logit and MAPL papers.

    V = x @ beta + network(x, z)

The linear part starts at the multinomial logit, and the network at zero.
"""

from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import NeuralNetOptions
from ..training.prepare import Training
from .base import Baseline
from .neural import NeuralFamily
from .parts.alternative_network import AlternativeNetwork, LinearScores, NetworkInputs
from .parts.network import NUMBERS_PER_NEURON
from .parts.utility import Utility


class NeuralNet(NeuralFamily):
    is_linear = False

    def __init__(self, options: NeuralNetOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__()
        self.numbers_per_cell = NUMBERS_PER_NEURON * max(options.hidden, default=1)
        self.linear = LinearScores(training.term_scale, start=baseline.mean[:, None])
        inputs = NetworkInputs.of(training)
        self.network = AlternativeNetwork(inputs, options.hidden, outputs=1, dropout=options.dropout)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        scores = self.linear(batch) + self.network(batch)  # [P,M,1]
        return Utility(base=scores.squeeze(2), loadings=0 * scores, factors=scores.new_zeros(1, 1, 1))
