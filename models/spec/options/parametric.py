"""Options of the families that are fitted by maximum likelihood."""

import math
from dataclasses import replace
from itertools import chain, combinations, product
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ... import limits
from ...errors import InputError
from ..section import Section
from .base import Names, NamesOrMapping, Options, varying

LOGNORMAL_SIGNS = {"lognormal": 1.0, "negative_lognormal": -1.0}
_LARGEST_EXPONENT = 700  # The exponential of a float overflows a little above this.
_RANDOM_SUFFIXES = [".mu", ".sigma"]  # An uncorrelated random coefficient has these parameters.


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
        if not self.shifted:
            return {}
        if isinstance(self.shifted, dict):
            shifts = {}
            for name, characteristics in self.shifted.items():
                for coefficient in names.coefficients_of("shifted", [name]):
                    shifts[coefficient] = names.covariates_of("shifted", characteristics)
            return shifts
        if not names.covariates:
            raise InputError("invalid_field", "model.shifted: list the characteristics that shift coefficients.")
        shifted = names.unfixed if self.shifted is True else names.coefficients_of("shifted", self.shifted)
        return dict.fromkeys(shifted, names.covariates)

    def locations(self, names: Names) -> list[str]:
        """Name the parameter that places each coefficient."""
        return names.coefficients

    def parameters(self, names: Names) -> list[str]:
        if self.wtp_space and names.coefficients_of("wtp_space", [self.wtp_space]) != [self.wtp_space]:
            raise InputError("invalid_field", "model.wtp_space: name one cost coefficient, not a category.")
        shifts = [f"{name}.{covariate}" for name, covariates in self.shifts(names).items() for covariate in covariates]
        return self.locations(names) + shifts

    def pinned(self, names: Names) -> dict[str, float]:
        """A fixed willingness to pay gives no level until the cost coefficient is known, so it counts as 0."""
        levels = self._fixed_levels(names)
        if self.wtp_space is None:
            return levels
        return {name: level if name == self.wtp_space else 0.0 for name, level in levels.items()}

    def _fixed_levels(self, names: Names) -> dict[str, float]:
        return super().pinned(names)

    def characteristics_used(self, listed: list[str]) -> list[str]:
        if not isinstance(self.shifted, dict):
            return listed if self.shifted else []
        covariates = chain.from_iterable(self.shifted.values())
        named = {covariate.partition("[")[0] for covariate in covariates}  # `age[2]` is a level of `age`.
        if not named <= set(listed):
            return listed  # `shifts` will refuse the unknown name, and suggest one of these.
        return [name for name in listed if name in named]


class RandomCoefficient(Section):
    distribution: Literal["normal", "lognormal", "negative_lognormal", "uniform", "triangular"] = "normal"


class MixedLogitOptions(MnlOptions):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 128

    family: Literal["mixed_logit"]  # pyright: ignore[reportIncompatibleVariableOverride]
    random: Annotated[dict[str, RandomCoefficient] | None, NamesOrMapping] = None
    """The coefficients that vary between people. Left out, all that are not fixed."""
    correlated: bool | list[str] = False
    """Correlate the normal and lognormal coefficients: all of them, or those listed."""

    def distributions(self, names: Names) -> dict[str, str]:
        random = varying(self.random, RandomCoefficient(), names)
        return {name: coefficient.distribution for name, coefficient in random.items()}

    def cholesky(self, names: Names) -> dict[tuple[str, str], str]:
        """Name the free entries of the Cholesky factor, by (coefficient, the coefficient whose noise it loads on)."""
        random = list(self.distributions(names))
        correlated = self._correlated_coefficients(names)
        entries = {}
        for position, row in enumerate(random):
            if row in correlated:
                for column in random[: position + 1]:
                    if column in correlated:
                        entries[row, column] = f"{row}.chol.{column}"
            else:
                entries[row, row] = f"{row}.sigma"
        return entries

    def _correlated_coefficients(self, names: Names) -> list[str]:
        if not self.correlated:
            return []
        distributions = self.distributions(names)
        gaussian = [name for name, distribution in distributions.items() if distribution.endswith("normal")]
        if self.correlated is True:
            return gaussian
        listed = names.coefficients_of("correlated", self.correlated)
        for name in listed:
            if name not in gaussian:
                raise InputError(
                    "invalid_field", f"model.correlated: '{name}' is not a normal or lognormal coefficient."
                )
        return listed

    def locations(self, names: Names) -> list[str]:
        random = self.distributions(names)
        return [f"{name}.mu" if name in random else name for name in names.coefficients]

    def parameters(self, names: Names) -> list[str]:
        return super().parameters(names) + list(self.cholesky(names).values())

    def _fixed_levels(self, names: Names) -> dict[str, float]:
        """A random coefficient with a fixed `mu` is pinned at its median."""
        levels = super()._fixed_levels(names)
        for name, distribution in self.distributions(names).items():
            mu = names.fixed.get(f"{name}.mu")
            if mu is None:
                continue
            if distribution in LOGNORMAL_SIGNS:
                levels[name] = LOGNORMAL_SIGNS[distribution] * math.exp(min(mu, _LARGEST_EXPONENT))
            else:
                levels[name] = mu
        return levels


class WithinClass(NamedTuple):
    """One latent class, as the multinomial or mixed logit that it would be alone."""

    options: MnlOptions
    names: Names
    parameters: dict[str, str]  # What the whole model calls each parameter of this one.


class LatentClassOptions(Options):
    has_random_tastes: ClassVar[bool] = True
    default_starts: ClassVar[int] = 10

    family: Literal["latent_class"]
    classes: Annotated[int, Field(ge=2, le=limits.COMPONENTS)] = 2
    shared: list[str] = []
    """Coefficients common to all classes, or just a random one's `name.mu` or `name.sigma`.
    Fixing `name.class1` takes that class out of the sharing."""
    random: Annotated[dict[str, RandomCoefficient] | None, NamesOrMapping] = None
    """The coefficients that also vary within a class. Left out, none does.
    Fixing `name.class1` gives everybody in that class the one value."""

    @property
    def latent_classes(self) -> int:
        return self.classes

    @property
    def default_draws(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return MixedLogitOptions.default_draws if self.random else 1

    @property
    def drawn_classes(self) -> int:
        return self.classes if self.random else 0

    def within_classes(self, names: Names) -> list[WithinClass]:
        return [self._within_class(f"class{number}", names) for number in range(1, self.classes + 1)]

    def _within_class(self, label: str, names: Names) -> WithinClass:
        random = {name: how for name, how in self._random(names).items() if f"{name}.{label}" not in names.fixed}
        options = MixedLogitOptions(family="mixed_logit", random=random) if random else MnlOptions(family="mnl")

        shared = self._shared(names)
        parameters = {}
        for coefficient in names.coefficients:
            for suffix in _RANDOM_SUFFIXES if coefficient in random else [""]:
                common = f"{coefficient}{suffix}"
                own = f"{coefficient}.{label}{suffix}"
                is_shared = coefficient in shared or common in shared
                parameters[common] = common if is_shared and own not in names.fixed else own

        fixed = {alone: names.fixed[name] for alone, name in parameters.items() if name in names.fixed}
        return WithinClass(options, replace(names, fixed=fixed), parameters)

    def _random(self, names: Names) -> dict[str, RandomCoefficient]:
        return varying(self.random, RandomCoefficient(), names) if self.random else {}

    def _shared(self, names: Names) -> set[str]:
        """Name the coefficients and the parameters that are common to the classes. A fixed one is."""
        of_random = {f"{name}{suffix}" for name in self._random(names) for suffix in _RANDOM_SUFFIXES}
        whole_coefficients = [name for name in self.shared if name not in of_random]
        return {*names.coefficients_of("shared", whole_coefficients), *self.shared, *names.fixed}

    def random_in_some_class(self, names: Names) -> list[str]:
        classes = self.within_classes(names)
        return [name for name in self._random(names) if any(name not in one.parameters for one in classes)]

    def membership(self, names: Names) -> list[list[str]]:
        """Name a constant and a parameter per covariate, with a row for each class but the first."""
        columns = ["constant", *names.covariates]
        return [[f"class{number}.{column}" for column in columns] for number in range(2, self.classes + 1)]

    def parameters(self, names: Names) -> list[str]:
        classes = self.within_classes(names)
        of_tastes = []
        for coefficient, suffix in product(names.coefficients, ["", *_RANDOM_SUFFIXES]):
            alone = f"{coefficient}{suffix}"
            of_tastes += [one.parameters[alone] for one in classes if alone in one.parameters]
        return list(dict.fromkeys(chain(of_tastes, *self.membership(names))))

    def spread_needed(self, names: Names) -> list[str]:
        return [name for name in self._random(names) if name not in names.fixed]

    def pinned(self, names: Names) -> dict[str, float]:
        """A coefficient that is pinned in every class is pinned at its level in the first."""
        first, *others = (one.options.pinned(one.names) for one in self.within_classes(names))
        return {name: level for name, level in first.items() if all(name in other for other in others)}


class Support(Section):
    sign: Literal["negative", "positive"] | None = None
    bounds: tuple[float, float] | None = None
    """Left out: three spreads either side of a mixed logit's mean, cut at 0 by `sign`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds is None:
            return self
        low, high = self.bounds
        if self.sign or low >= high:
            raise ValueError("give either a sign, or bounds as [low, high].")
        return self


class LogitMixedOptions(Options):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 512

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
        random = self.supports(names)
        marginal = [f"{name}.shape{number}" for number in range(1, self.order + 1) for name in random]
        joint = [f"{second}.with.{first}" for first, second in self.pairs(names)]
        return marginal + joint

    def parameters(self, names: Names) -> list[str]:
        random = self.supports(names)
        return [name for name in names.coefficients if name not in random] + self.shape_parameters(names)

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return []

    def spread_needed(self, names: Names) -> list[str]:
        return list(self.supports(names))
