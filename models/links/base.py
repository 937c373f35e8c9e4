"""What a link must say. The exported graph holds all three answers, so that no query needs to know the link."""

from typing import ClassVar

from torch import Tensor, nn


class Link(nn.Module):
    """Utilities are [N,J,R], and -inf where an alternative is unavailable. `codes` [N,J] says which each one is."""

    name: ClassVar[str]
    is_logit: ClassVar[bool] = False  # Only the logit has kernels and Hessians in closed form.

    def adjusted(self, utilities: Tensor, codes: Tensor) -> Tensor:
        """Return W [N,J,R], such that the probabilities are softmax(W) and the logsum is logsumexp(W).

        Every nested or cross-nested model is a logit on such adjusted utilities.
        """
        raise NotImplementedError

    def substitutes(self, utilities: Tensor, probabilities: Tensor, codes: Tensor) -> Tensor:
        """Return a [N,J,C,R], such that -dP_i/dV_j = sum_c a_ic a_jc for any two alternatives i and j."""
        raise NotImplementedError

    def errors(self, uniforms: Tensor, codes: Tensor) -> Tensor:
        """Turn independent uniform numbers [N,J] into errors [N,J]. People choose the highest utility plus error."""
        raise NotImplementedError
