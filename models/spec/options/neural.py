"""Options of the families that are trained on minibatches."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ... import limits
from ...errors import InputError
from ..section import Section
from .base import Names, NamesOrMapping, Options, varying

Layers = Annotated[list[Annotated[int, Field(ge=1, le=limits.LAYER_WIDTH)]], Field(max_length=limits.LAYERS)]
Components = Annotated[int, Field(ge=1, le=limits.COMPONENTS)]
Penalty = Annotated[float, Field(ge=0)]


class NeuralOptions(Options):
    neural: ClassVar[bool] = True

    hidden: Layers = [32]
    """The width of each hidden layer."""
    l1: Penalty = 0.0
    """Times the sum of absolute weights, added to the negative log-likelihood of all training choices."""
    l2: Penalty = 1.0
    """The same for the sum of squared weights."""
    steps: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """Optimiser steps. Left out, they follow the size of the data."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.02
    """The peak of the one-cycle schedule."""


class SignedCoefficient(Section):
    sign: Literal["negative", "positive", "negative_mean", "positive_mean"] | None = None
    """`negative` holds for everybody; `negative_mean` only for each component's mean."""


class TasteNetworkOptions(NeuralOptions):
    random: Annotated[dict[str, SignedCoefficient] | None, NamesOrMapping] = None
    """The coefficients that vary between people. Left out, all that are not fixed."""

    def signs(self, names: Names) -> dict[str, str | None]:
        return {name: how.sign for name, how in varying(self.random, SignedCoefficient(), names).items()}

    def parameters(self, names: Names) -> list[str]:
        if both := [name for name in self.signs(names) if name in names.fixed]:
            raise InputError(
                "invalid_field", f"fixed: '{both[0]}' is also in model.random. Drop it from one."
            )
        return names.coefficients


class MdnLogitOptions(TasteNetworkOptions):
    has_random_tastes: ClassVar[bool] = True
    default_draws: ClassVar[int] = 128

    family: Literal["mdn_logit"]
    components: Components = 3
    mixture: Literal["independent", "joint"] = "independent"
    """`joint` shares the component across coefficients, so that tastes can correlate."""
    sampler: Literal["importance", "gumbel_softmax"] = "importance"
    """`gumbel_softmax` is the paper's estimator. It blends components, which biases the mixture."""
    temperature: Annotated[float, Field(gt=0)] = 0.5
    """Of `gumbel_softmax`."""

    def spread_needed(self, names: Names) -> list[str]:
        return list(self.signs(names))
