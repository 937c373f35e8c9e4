"""The logit (McFadden, 1974): errors are independent and Gumbel, so P_j = exp(V_j) / sum_i exp(V_i)."""

from torch import Tensor

from .base import Substitutes


class Logit:
    def adjusted(self, utilities: Tensor) -> Tensor:
        return utilities

    def substitutes(self, utilities: Tensor, probabilities: Tensor) -> Substitutes:
        return Substitutes(probabilities.unsqueeze(2), signs=probabilities.new_ones(1, 1))

    def errors(self, uniforms: Tensor, nest_uniforms: Tensor) -> Tensor:
        return gumbel(uniforms[:, :, 0])


def gumbel(uniforms: Tensor) -> Tensor:
    exponential = -uniforms.log()
    return -exponential.log()
