"""What every family returns: a utility that is linear in some random factors."""

from typing import NamedTuple

from torch import Tensor


class Utility(NamedTuple):
    """V[P,M,R] = base + loadings @ factors."""

    base: Tensor  # [P,M]
    loadings: Tensor  # [P,M,F]
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None  # [B,R]; None where draws weigh the same
    extra_outputs: dict[str, Tensor] | None = None  # Further outputs of the exported graph.


class Coefficients(NamedTuple):
    """beta[B,K,R] = centre + spread @ factors."""

    centre: Tensor  # [B,K]
    spread: Tensor  # [B,K,F]
    factors: Tensor  # [B,F,R]
    log_weights: Tensor | None = None  # [B,R]

    @staticmethod
    def certain(centre: Tensor) -> Coefficients:
        """Return coefficients with no random part: one draw of one factor, which is 0."""
        return Coefficients(centre, spread=centre.new_zeros(1, centre.shape[1], 1), factors=centre.new_zeros(1, 1, 1))

    @staticmethod
    def behind(utility: Utility) -> Coefficients:
        """Return the coefficients that a utility was made from."""
        outputs = utility.extra_outputs
        assert outputs is not None
        spread = outputs["coefficient_loadings"]
        return Coefficients(outputs["coefficient_base"], spread, utility.factors, utility.log_weights)

    def utility(self, terms: Tensor) -> Utility:
        """Return V = terms @ beta, for terms [P,M,K]."""
        return Utility(
            base=(terms @ self.centre.unsqueeze(2)).squeeze(2),
            loadings=terms @ self.spread,
            factors=self.factors,
            log_weights=self.log_weights,
            extra_outputs={"coefficient_base": self.centre, "coefficient_loadings": self.spread},
        )
