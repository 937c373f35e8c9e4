"""Options of the families that are trained on minibatches."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ... import limits
from ...errors import InputError
from ..section import Section
from .base import Names, NamesOrMapping, Options, varying

Layers = Annotated[list[Annotated[int, Field(ge=1, le=limits.LAYER_WIDTH)]], Field(max_length=limits.LAYERS)]
Components = Annotated[int, Field(ge=1, le=limits.COMPONENTS)]
Penalty = Annotated[float, Field(ge=0, le=1e9)]
Rate = Annotated[float, Field(gt=0, le=1)]
MaplDistribution = Literal["factors", "normal", "lognormal", "triangular", "normal_mixture", "fosgerau_mabit"]

_MOST_SPREADS = 30  # MAPL asks the quick mixed logit for at most this many.


class NeuralOptions(Options):
    neural: ClassVar[bool] = True

    hidden: Layers
    """The width of each hidden layer."""
    l1: Penalty
    """Times the sum of absolute weights, added to the negative log-likelihood of all training choices."""
    l2: Penalty
    """The same for the sum of squared weights."""
    steps: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """Optimiser steps. Left out, they follow the size of the data."""
    learning_rate: Rate
    """The peak of the one-cycle schedule."""


class SignedCoefficient(Section):
    sign: Literal["negative", "positive", "negative_mean", "positive_mean"] | None = None
    """`negative` holds for everybody; `negative_mean` only for each component's mean."""


class TasteNetworkOptions(NeuralOptions):
    hidden: Layers = [32]
    l1: Penalty = 2.5
    l2: Penalty = 0.0
    learning_rate: Rate = 0.04
    random: Annotated[dict[str, SignedCoefficient] | None, NamesOrMapping] = None
    """The coefficients that vary between people. Left out, all that are not fixed."""

    def signs(self, names: Names) -> dict[str, str | None]:
        """Map each coefficient that varies to its sign, or to None if it may have either."""
        random = varying(self.random, SignedCoefficient(), names)
        return {name: coefficient.sign for name, coefficient in random.items()}

    def parameters(self, names: Names) -> list[str]:
        for name in self.signs(names):
            if name in names.fixed:
                raise InputError("invalid_field", f"fixed: '{name}' is also in model.random. Drop it from one.")
        return names.coefficients


class ResidualOptions(Section):
    residual_hidden: Layers = [16, 16]
    residual_penalty: Penalty = 0.5
    """Multiplies `l1` and `l2` for the residual networks."""


class TastenetOptions(ResidualOptions, TasteNetworkOptions):
    family: Literal["tastenet"]
    residual: bool = False
    """Add the hybrid's networks for non-linearity. Signs then no longer bind the marginal utilities."""


class MdnLogitOptions(TasteNetworkOptions):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 32

    family: Literal["mdn_logit"]
    l1: Penalty = 4.0
    components: Components = 3
    mixture: Literal["independent", "joint"] = "independent"
    """`joint` shares the component across coefficients, so that tastes can correlate."""
    sampler: Literal["importance", "gumbel_softmax"] = "importance"
    """`gumbel_softmax` is the paper's estimator. It blends components, which biases the mixture."""
    temperature: Annotated[float, Field(gt=0)] = 0.5
    """Of `gumbel_softmax`."""

    def spread_needed(self, names: Names) -> list[str]:
        return list(self.signs(names))


class HybridOptions(ResidualOptions, MdnLogitOptions):
    family: Literal["hybrid"]  # pyright: ignore[reportIncompatibleVariableOverride]
    residual_penalty: Penalty = 0.3
    residual: Literal["scaling", "additive"] = "scaling"
    """`scaling` also lets each random coefficient multiply a learned bend of its term."""

    @model_validator(mode="after")
    def _refuse_signs(self) -> Self:
        if self.random and any(coefficient.sign for coefficient in self.random.values()):
            raise ValueError("the hybrid takes no signs, since its coefficients are not its marginal utilities.")
        return self


class UtilityNetworkOptions(NeuralOptions):
    """The terms of `utilities` are the network's inputs."""

    has_coefficients: ClassVar[bool] = False

    hidden: Layers = [32, 32]
    """The width of each hidden layer. With none, the estimator is linear."""
    l1: Penalty = 0.0
    l2: Penalty = 0.7
    learning_rate: Rate = 0.02
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def parameters(self, names: Names) -> list[str]:
        return names.coefficients  # These only steer the start, so that one spec serves every family.


class NeuralNetOptions(UtilityNetworkOptions):
    family: Literal["neural_net"]
    personal: bool = True
    """Whether the network sees the characteristics."""

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return listed if self.personal else []


class MaplOptions(UtilityNetworkOptions):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 32

    family: Literal["mapl"]
    distribution: MaplDistribution = "factors"
    factors: Components | None = None
    """Left out: one per term, at most 6."""
    components: Components = 3
    """Of each factor's mixture, and of `normal_mixture`."""
    terms: Annotated[int, Field(ge=2, le=40)] = 12
    """Of the `fosgerau_mabit` polynomial."""
    framework: Literal["utility", "regret"] = "utility"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.factors and self.distribution != "factors":
            raise ValueError(f"'factors' does not apply to the distribution '{self.distribution}'.")
        if self.framework == "regret" and not self.hidden:
            raise ValueError("regret needs a hidden layer: a linear regret is a utility.")
        return self

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return listed if self.hidden else []

    def spread_needed(self, names: Names) -> list[str]:
        return names.unfixed[:_MOST_SPREADS]
