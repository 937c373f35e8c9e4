"""The logit (McFadden, 1974): errors are independent and Gumbel, so P_j = exp(V_j) / sum_i exp(V_i)."""

from typing import final

from torch import Tensor

from .base import Link


@final
class Logit(Link):
    name = "logit"
    is_logit = True

    def adjusted(self, utilities: Tensor, codes: Tensor) -> Tensor:
        return utilities

    def substitutes(self, utilities: Tensor, probabilities: Tensor, codes: Tensor) -> Tensor:
        return probabilities.unsqueeze(2)

    def errors(self, uniforms: Tensor, codes: Tensor) -> Tensor:
        exponential = -uniforms.log()
        return -exponential.log()
