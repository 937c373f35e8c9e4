"""Options of the families that are fitted by maximum likelihood."""

import math
from typing import Annotated, ClassVar, Literal

from ...errors import InputError
from ..section import Section
from .base import Names, NamesOrMapping, Options, varying

LOGNORMAL_SIGNS = {"lognormal": 1.0, "negative_lognormal": -1.0}


class MnlOptions(Options):
    family: Literal["mnl"]
    shifted: bool | list[str] | dict[str, list[str]] = False
    """Coefficients whose mean is linear in the characteristics: all, a list, or each with its own list."""
    wtp_space: str | None = None
    """The cost coefficient. The others are then estimated as willingness to pay."""

    def shifts(self, names: Names) -> dict[str, list[str]]:
        if isinstance(self.shifted, dict):
            return {
                one: names.traits_of("shifted", traits)
                for name, traits in self.shifted.items()
                for one in names.coefficients_of("shifted", [name])
            }
        if self.shifted and not names.traits:
            raise InputError(
                "invalid_field", "model.shifted: list the characteristics that shift coefficients."
            )
        shifted = (
            names.unfixed if self.shifted is True else names.coefficients_of("shifted", self.shifted or [])
        )
        return dict.fromkeys(shifted, names.traits)

    def locations(self, names: Names) -> list[str]:
        """The parameter that places each coefficient."""
        return names.coefficients

    def parameters(self, names: Names) -> list[str]:
        if self.wtp_space and names.coefficients_of("wtp_space", [self.wtp_space]) != [self.wtp_space]:
            raise InputError("invalid_field", "model.wtp_space: name one cost coefficient, not a category.")
        shifts = [f"{name}.{trait}" for name, traits in self.shifts(names).items() for trait in traits]
        return self.locations(names) + shifts

    def characteristics_used(self, listed: list[str]) -> list[str]:
        if not isinstance(self.shifted, dict):
            return listed if self.shifted else []
        named = {trait.partition("[")[0] for traits in self.shifted.values() for trait in traits}
        return [name for name in listed if name in named] if named <= set(listed) else listed


class RandomCoefficient(Section):
    distribution: Literal["normal", "lognormal", "negative_lognormal", "uniform", "triangular"] = "normal"


class MixedLogitOptions(MnlOptions):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 1024

    family: Literal["mixed_logit"]  # pyright: ignore[reportIncompatibleVariableOverride]
    random: Annotated[dict[str, RandomCoefficient] | None, NamesOrMapping] = None
    """The coefficients that vary between people. Left out, all that are not fixed."""
    correlated: bool | list[str] = False
    """Correlate the normal and lognormal coefficients: all of them, or those listed."""

    def distributions(self, names: Names) -> dict[str, str]:
        return {
            name: how.distribution for name, how in varying(self.random, RandomCoefficient(), names).items()
        }

    def cholesky(self, names: Names) -> dict[tuple[str, str], str]:
        """(coefficient, the coefficient whose draw it loads on) to the parameter's name."""
        distributions = self.distributions(names)
        gaussian = [name for name, shape in distributions.items() if shape.endswith("normal")]
        linked = (
            gaussian
            if self.correlated is True
            else names.coefficients_of("correlated", self.correlated or [])
        )
        if others := [name for name in linked if name not in gaussian]:
            raise InputError(
                "invalid_field", f"model.correlated: '{others[0]}' is not a normal or lognormal coefficient."
            )
        entries = {}
        for position, name in enumerate(distributions):
            if name not in linked:
                entries[name, name] = f"{name}.sigma"
            for other in list(distributions)[: position + 1]:
                if name in linked and other in linked:
                    entries[name, other] = f"{name}.chol.{other}"
        return entries

    def locations(self, names: Names) -> list[str]:
        random = self.distributions(names)
        return [f"{name}.mu" if name in random else name for name in names.coefficients]

    def parameters(self, names: Names) -> list[str]:
        return super().parameters(names) + list(self.cholesky(names).values())

    def pinned(self, names: Names) -> dict[str, float]:
        pinned = super().pinned(names)
        for name, shape in self.distributions(names).items():
            if (mu := names.fixed.get(f"{name}.mu")) is not None:
                pinned[name] = (
                    LOGNORMAL_SIGNS[shape] * math.exp(min(mu, 700)) if shape in LOGNORMAL_SIGNS else mu
                )
        return pinned
