"""A black-box utility with no random part: the prediction baseline of both papers.

V = x @ beta + network(x, z)
"""

from torch import Tensor

from ..kernel.panel import Batch
from ..spec.options.base import Names
from ..spec.options.neural import NeuralNetOptions
from ..training.prepare import Training
from .base import Baseline, Utility
from .parts.alternative_network import AlternativeNetwork, LinearScores
from .parts.network import NeuralFamily


class NeuralNet(NeuralFamily):
    is_linear = False

    def __init__(self, options: NeuralNetOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__()
        self.width = 3 * max(options.hidden, default=1)
        self.linear = LinearScores(training, baseline.mean[:, None])
        self.network = AlternativeNetwork(training, options.hidden, 1, dropout=options.dropout)

    def forward(self, batch: Batch, noise: Tensor) -> Utility:
        scores = self.linear(batch) + self.network(batch)
        return Utility(scores.squeeze(2), 0 * scores, scores.new_zeros(1, 1, 1))
