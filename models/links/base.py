"""What a link must say. The exported graph holds all its answers, so that no query needs to know the link."""

from typing import NamedTuple, Protocol

from torch import Tensor


class Substitutes(NamedTuple):
    """-dP_i/dV_j = sum_c sign_c a_ic a_jc, for any two alternatives i and j."""

    channels: Tensor  # a, [N,J,C,R]
    signs: Tensor  # [1,C]; all are 1 in a model that is consistent with utility maximisation


class Link(Protocol):
    """The link of some tasks. Utilities are [N,J,R], and -inf where an alternative is unavailable."""

    def adjusted(self, utilities: Tensor) -> Tensor:
        """Return W [N,J,R], such that the probabilities are softmax(W) and the logsum is logsumexp(W).

        Every nested or cross-nested model is a logit on such adjusted utilities.
        """
        ...

    def substitutes(self, utilities: Tensor, probabilities: Tensor) -> Substitutes: ...

    def errors(self, uniforms: Tensor, nest_uniforms: Tensor) -> Tensor:
        """Turn independent uniform numbers, [N,J,L] for the leaves and [N,C,2] for the nests, into errors [N,J].

        People choose the highest utility plus error.
        """
        ...
