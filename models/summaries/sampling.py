"""An interval for a figure, from its values under other parameters that the data could have given.

With u for the parameters' errors in standard units, a figure that is a ratio moves by

    change = (a @ u) / (1 + b @ u)

where b is the relative slope of its denominator, and is 0 for any other figure. The ends of the interval are the
largest changes with |u| within the critical value, which is Fieller's (1954) interval. Where the numerator is curved,
each end is then stretched or shrunk as it would be for an exponential with that curvature.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy
from pydantic import Field

LEVEL = 0.9
Level = Annotated[float, Field(ge=0.5, le=0.9999)]

_MOST_BEND = 1.5  # In the exponent. A figure at a kink seems to be curved without limit.


class Sampling(NamedTuple):
    """How to read a figure's values, which stand along the first axis."""

    has_centre: bool  # Whether the first value is at the estimates. Otherwise the mean of them all stands for it.
    divisor: float  # The variance is the sum of the squared changes over this.
    degrees_of_freedom: float
    level: float

    @property
    def critical_value(self) -> float:
        return float(scipy.special.stdtrit(self.degrees_of_freedom, (1 + self.level) / 2))

    def changes(self, values: Any) -> np.ndarray:
        values = np.asarray(values, dtype=float)
        return values[1:] - values[0] if self.has_centre else values - values.mean(axis=0)

    def standard_error(self, values: Any) -> np.ndarray:
        return np.sqrt(np.square(self.changes(values)).sum(axis=0) / self.divisor)

    def may_be_zero(self, estimate: float, values: Any) -> bool:
        return bool(abs(estimate) <= self.critical_value * self.standard_error(values))

    def reach(self, values: Any, denominators: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the interval goes below and above the estimate. The denominator may not be near zero."""
        critical = self.critical_value
        changes = self.changes(values)
        b = np.zeros(1)
        if denominators is not None:
            b = self.changes(denominators) / (denominators[0] if self.has_centre else np.mean(denominators))
            changes = changes * (1 + b)

        a = changes * critical / np.sqrt(self.divisor)
        b = b * critical / np.sqrt(self.divisor)
        aa = np.square(a).sum(axis=0)
        bb = np.square(b).sum()
        ab = 0.0 if denominators is None else a @ b
        root = np.sqrt(ab**2 + aa * (1 - bb))

        # The changes at mirrored steps cancel, but for the curvature.
        curvature = 2 * changes.sum(axis=0) / self.divisor if self.has_centre else 0.0
        bend = np.clip(curvature * critical**2 / np.maximum(np.sqrt(aa), np.finfo(float).tiny), -_MOST_BEND, _MOST_BEND)
        below = (root + ab) / (1 - bb) * scipy.special.exprel(-bend)
        above = (root - ab) / (1 - bb) * scipy.special.exprel(bend)
        return below, above
