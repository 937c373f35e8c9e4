"""The marginal utility of money, which turns utility into a value of time or a change in welfare."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.slopes import find_attribute, own_slopes
from ...spec.section import Section

NEAR_ZERO = 0.05  # of the training population's median |dV/dx|

Scale = Annotated[float, Field(gt=0, le=1e12)]


class Money(Section):
    cost: str = "cost"
    cost_of: str | None = None
    """Take dV/dcost from this alternative, which gives a free mode a value too."""
    threshold: Annotated[float, Field(ge=0)] | None = None
    """Money has a value where dV/dcost is below minus this. Left out, it comes with the model."""


class CostSlope:
    def __init__(self, engine: Engine, choices: Choices, asked: Money) -> None:
        self.attribute, self._choices = find_attribute(engine, choices, asked.cost), choices
        self._lender = None if asked.cost_of is None else choices.grid.code_of(asked.cost_of, "cost_of")
        sensitivity = engine.capabilities.sensitivities[self.attribute.name]
        self.safe, self.typical = sensitivity.safe_denominator, sensitivity.typical_slope
        usual = 0.0 if self.safe else NEAR_ZERO * self.typical
        self.threshold = usual if asked.threshold is None else asked.threshold
        self.mean_exists = self.safe or self.threshold > 0

    def slopes(self, engine: Engine) -> np.ndarray:
        """[N,J,F+1]. With `cost_of` it is [N,1,F+1], and 0 in tasks where that alternative is unavailable."""
        slopes = own_slopes(engine, self._choices, np.arange(len(self._choices)), self.attribute)
        if self._lender is None:
            return slopes
        lends = self._choices.grid.alternative == self._lender
        return np.where(lends[..., None], slopes, 0.0).sum(axis=1, keepdims=True)


def why_undefined(cost: np.ndarray, threshold: float, known: np.ndarray) -> dict[str, np.ndarray]:
    """Where each reason holds, given values of dV/dcost."""
    return {
        "cost_does_not_enter": known & (cost == 0),
        "cost_near_zero": known & (cost != 0) & (np.abs(cost) <= threshold),
        "cost_positive": known & (cost > threshold),
        "no_derivative": ~known,
    }
