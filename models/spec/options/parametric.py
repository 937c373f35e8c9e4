"""Options of the families that are fitted by maximum likelihood."""

import math
from itertools import combinations
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ... import limits
from ...errors import InputError
from ..section import Section
from .base import Names, NamesOrMapping, Options, varying

LOGNORMAL_SIGNS = {"lognormal": 1.0, "negative_lognormal": -1.0}


class MnlOptions(Options):
    family: Literal["mnl"]
    shifted: bool | list[str] | dict[str, list[str]] | None = None
    """Coefficients whose mean is linear in the characteristics: all, a list, or each with its own list.
    Left out: none, but in a comparison those that vary."""
    wtp_space: str | None = None
    """The cost coefficient. The others are then estimated as willingness to pay."""

    @property
    def is_plain_logit(self) -> bool:
        return not (self.wtp_space or self.has_random_tastes)

    def shifts(self, names: Names) -> dict[str, list[str]]:
        if isinstance(self.shifted, dict):
            return {
                one: names.covariates_of("shifted", covariates)
                for name, covariates in self.shifted.items()
                for one in names.coefficients_of("shifted", [name])
            }
        if self.shifted and not names.covariates:
            raise InputError("invalid_field", "model.shifted: list the characteristics that shift coefficients.")
        shifted = names.unfixed if self.shifted is True else names.coefficients_of("shifted", self.shifted or [])
        return dict.fromkeys(shifted, names.covariates)

    def locations(self, names: Names) -> list[str]:
        """The parameter that places each coefficient."""
        return names.coefficients

    def parameters(self, names: Names) -> list[str]:
        if self.wtp_space and names.coefficients_of("wtp_space", [self.wtp_space]) != [self.wtp_space]:
            raise InputError("invalid_field", "model.wtp_space: name one cost coefficient, not a category.")
        shifts = [f"{name}.{covariate}" for name, covariates in self.shifts(names).items() for covariate in covariates]
        return self.locations(names) + shifts

    def pinned(self, names: Names) -> dict[str, float]:
        """A fixed willingness to pay gives no level until the cost coefficient is known, so it counts as 0."""
        levels = self._fixed_levels(names)
        return {name: level * (self.wtp_space in (None, name)) for name, level in levels.items()}

    def _fixed_levels(self, names: Names) -> dict[str, float]:
        return super().pinned(names)

    def characteristics_used(self, listed: list[str]) -> list[str]:
        if not isinstance(self.shifted, dict):
            return listed if self.shifted else []
        named = {covariate.partition("[")[0] for covariates in self.shifted.values() for covariate in covariates}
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
        return {name: how.distribution for name, how in varying(self.random, RandomCoefficient(), names).items()}

    def cholesky(self, names: Names) -> dict[tuple[str, str], str]:
        """(coefficient, the coefficient whose draw it loads on) to the parameter's name."""
        distributions = self.distributions(names)
        gaussian = [name for name, shape in distributions.items() if shape.endswith("normal")]
        linked = gaussian if self.correlated is True else names.coefficients_of("correlated", self.correlated or [])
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

    def _fixed_levels(self, names: Names) -> dict[str, float]:
        pinned = super()._fixed_levels(names)
        for name, shape in self.distributions(names).items():
            if (mu := names.fixed.get(f"{name}.mu")) is not None:
                pinned[name] = LOGNORMAL_SIGNS[shape] * math.exp(min(mu, 700)) if shape in LOGNORMAL_SIGNS else mu
        return pinned


class LatentClassOptions(Options):
    has_random_tastes: ClassVar[bool] = True
    default_starts: ClassVar[int] = 10

    family: Literal["latent_class"]
    classes: Annotated[int, Field(ge=2, le=limits.COMPONENTS)] = 2
    shared: list[str] = []
    """Coefficients common to all classes. Fixing `name.class1` takes that class out of the sharing."""

    def class_parameters(self, names: Names) -> list[list[str]]:
        """For each coefficient, its parameter in each class."""
        shared = {*names.coefficients_of("shared", self.shared), *names.fixed}
        own = {name: [f"{name}.class{n}" for n in range(1, self.classes + 1)] for name in names.coefficients}
        return [
            [name if name in shared and one not in names.fixed else one for one in row] for name, row in own.items()
        ]

    def membership(self, names: Names) -> list[list[str]]:
        """For each class but the first, its constant and a parameter per covariate."""
        return [[f"class{n}.{name}" for name in ["constant", *names.covariates]] for n in range(2, self.classes + 1)]

    def parameters(self, names: Names) -> list[str]:
        rows = self.class_parameters(names) + self.membership(names)
        return list(dict.fromkeys(name for row in rows for name in row))

    def pinned(self, names: Names) -> dict[str, float]:
        rows = zip(names.coefficients, self.class_parameters(names), strict=True)
        return {name: names.fixed[row[0]] for name, row in rows if set(row) <= set(names.fixed)}


class Support(Section):
    sign: Literal["negative", "positive"] | None = None
    bounds: tuple[float, float] | None = None
    """Left out: three spreads either side of a mixed logit's mean, cut at 0 by `sign`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds and (self.sign or self.bounds[0] >= self.bounds[1]):
            raise ValueError("give either a sign, or bounds as [low, high].")
        return self


class LogitMixedOptions(Options):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 2048

    family: Literal["logit_mixed"]
    random: Annotated[dict[str, Support] | None, NamesOrMapping] = None
    """The coefficients that vary between people. Left out, all that are not fixed."""
    basis: Literal["polynomial", "step", "spline"] = "polynomial"
    order: Annotated[int, Field(ge=1, le=limits.COMPONENTS)] = 4
    """Shape parameters per coefficient: the polynomial's degree, or one less than the steps or knots."""
    grid: Annotated[int, Field(ge=2, le=10**6)] = 1000
    """Points between each coefficient's bounds."""
    correlated: bool = False

    def supports(self, names: Names) -> dict[str, Support]:
        return varying(self.random, Support(), names)

    def pairs(self, names: Names) -> list[tuple[str, str]]:
        return list(combinations(self.supports(names), 2)) if self.correlated else []

    def shape_parameters(self, names: Names) -> list[str]:
        own = [f"{name}.shape{n}" for n in range(1, self.order + 1) for name in self.supports(names)]
        return own + [f"{second}.with.{first}" for first, second in self.pairs(names)]

    def parameters(self, names: Names) -> list[str]:
        random = self.supports(names)
        return [name for name in names.coefficients if name not in random] + self.shape_parameters(names)

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return []

    def spread_needed(self, names: Names) -> list[str]:
        return list(self.supports(names))
