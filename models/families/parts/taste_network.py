"""The base of families in which a network shapes some coefficients and the rest are plain parameters."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import Problem
from ...spec.options.base import Names
from ...spec.options.neural import TasteNetworkOptions
from ...training.prepare import Training
from ..base import Baseline, constant, selection
from .network import NeuralFamily

_SMALLEST_SIGNED = 0.1  # in a coefficient's own unit


class TasteNetwork(NeuralFamily):
    """The network works in each coefficient's own unit, so that the scale of a column changes nothing."""

    def __init__(self, options: TasteNetworkOptions, names: Names, training: Training, baseline: Baseline) -> None:
        super().__init__()
        self.coefficients, self.signs = names.coefficients, options.signs(names)
        self.nonrandom = set(names.coefficients) - set(self.signs)
        varying = [names.coefficients.index(name) for name in self.signs]
        learned = [name in self.nonrandom and name not in names.fixed for name in names.coefficients]
        unit = 1 / training.term_scale
        unit[varying] = np.maximum(unit, baseline.sd)[varying]

        self.plain = nn.Parameter(torch.as_tensor(baseline.mean / unit * learned)[None])
        self.plain_unit = constant(unit * learned)
        self.given = constant([names.fixed.get(name, 0.0) for name in names.coefficients])
        self.unit = constant(unit[varying, None])  # [F,1]
        self.selection = constant((selection(self.signs, names.coefficients) * self.unit).T[None])  # [1,K,F]
        direction = np.array([{"n": -1.0, "p": 1.0}[sign[0]] if sign else 0.0 for sign in self.signs.values()])
        self.direction = constant(direction[:, None])  # [F,1]; 0 where the sign is free

        self.start_mean, self.start_sd = (baseline.mean / unit)[varying], (baseline.sd / unit)[varying]
        for name, against in zip(self.signs, self.start_mean * direction < 0, strict=True):
            if against:
                detail = f"{name} must be {self.signs[name]}, but a model with no constraint gives it the other sign."
                self.warnings.append(Problem("wrong_sign", detail))

    def start_before(self, inverse: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """[F,1]: where each varying coefficient starts. One with a sign starts at `inverse` of its size."""
        mean, direction = self.start_mean[:, None], self.direction.numpy()
        return np.where(direction == 0, mean, inverse(np.maximum(mean * direction, _SMALLEST_SIGNED)))

    def centre(self) -> Tensor:
        """[1,K]: the plain and the fixed coefficients, and 0 for those that vary."""
        return self.plain * self.plain_unit + self.given

    def estimates(self) -> dict[str, float]:
        values = zip(self.coefficients, self.centre()[0].tolist(), strict=True)
        return {name: value for name, value in values if name in self.nonrandom}
