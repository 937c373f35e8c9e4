"""The marginal utility of money, which turns utility into a value of time or a change in welfare."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.slopes import find_attribute, own_slopes
from ...spec.section import Section

NEAR_ZERO = 0.05  # A slope is near zero below this share of the training population's median |dV/dx|.

Scale = Annotated[float, Field(gt=0, le=1e12)]


class Money(Section):
    cost: str = "cost"
    cost_of: str | None = None
    """Take dV/dcost from this alternative, which gives a free mode a value too."""
    threshold: Annotated[float, Field(ge=0)] | None = None
    """Money has a value where dV/dcost is below minus this. Left out, it comes with the model."""

    def divisor_in_words(self) -> str:
        slope = f"dV/d{self.cost}"
        return f"{slope} of {self.cost_of}" if self.cost_of else slope


class CostSlope:
    """dV/dcost in some tasks, and how far below zero it must be for money to have a value."""

    def __init__(self, engine: Engine, choices: Choices, asked: Money) -> None:
        self._choices = choices
        self._asked = asked
        self.attribute = find_attribute(engine, choices, asked.cost)
        self._cost_of = None if asked.cost_of is None else choices.grid.code_of(asked.cost_of, "cost_of")

        sensitivity = engine.capabilities.sensitivities[self.attribute.name]
        self.avoids_zero = sensitivity.safe_denominator
        self.typical = sensitivity.typical_slope
        if asked.threshold is not None:
            self.threshold = asked.threshold
        elif self.avoids_zero:
            self.threshold = 0.0
        else:
            self.threshold = NEAR_ZERO * self.typical
        self.mean_exists = self.avoids_zero or self.threshold > 0

    def of(self, engine: Engine, other: Choices) -> CostSlope:
        """Return the same slope in other tasks."""
        return CostSlope(engine, other, self._asked)

    def slopes(self, engine: Engine, tasks: np.ndarray | None = None) -> np.ndarray:
        """Return dV/dcost [N,J,F+1] in some tasks, or in all.

        With `cost_of` it is [N,1,F+1], and 0 where that alternative is unavailable.
        """
        if tasks is None:
            tasks = np.arange(len(self._choices))
        slopes = own_slopes(engine, self._choices, tasks, self.attribute)
        if self._cost_of is None:
            return slopes
        its_cells = self._choices.grid.alternative[tasks] == self._cost_of
        return np.where(its_cells[..., None], slopes, 0.0).sum(axis=1, keepdims=True)

    def limit_in_words(self) -> str:
        """Write the value that the slope must lie below, with no sign on a zero."""
        return f"{-self.threshold:.4g}" if self.threshold else "0"


def why_undefined(
    cost_slopes: np.ndarray, threshold: float, has_derivative: np.ndarray, is_apart: np.ndarray
) -> dict[str, np.ndarray]:
    """For each reason why money can have no value, mark the values of dV/dcost that it holds for."""
    is_judged = has_derivative & ~is_apart
    return {
        "cost_does_not_enter": is_judged & (cost_slopes == 0),
        "cost_near_zero": is_judged & (cost_slopes != 0) & (np.abs(cost_slopes) <= threshold),
        "cost_positive": is_judged & (cost_slopes > threshold),
        "no_derivative": ~has_derivative,
        "class_apart": has_derivative & is_apart,
    }
