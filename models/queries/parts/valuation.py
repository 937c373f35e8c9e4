"""What a scenario is worth in money, for each task and draw.

The logsum gives it at once where utility is linear in cost, with one slope. Otherwise it is an integral along the
scenario's path: the area under demand for the prices, and short steps by the logsum for all else.
"""

import math
from itertools import pairwise

import numpy as np

from ...serving.engine import Engine
from ...serving.slopes import linear_utilities
from .area import areas
from .legs import Leg, Outputs, Value
from .money import CostSlope
from .path import Path

_MOST_STEPS = 4
_DRIFT_PER_STEP = 0.05  # The error of a step grows as the square of this.
_LINEAR = 1e-6  # Utility is linear in cost if its change is within this share of what the slope gives.
_SMALLEST_DIVISOR = 1e-6  # As a share of the typical slope. Rounding would swamp a logsum that was divided by less.


class Valuation:
    def __init__(self, engine: Engine, path: Path, cost: CostSlope) -> None:
        self._engine = engine
        self._path = path
        self._cost = cost
        self._whole = Leg(engine, path.before, path.after, cost)
        self._logsum_is_exact = self._whole.has_one_slope and self._is_linear_in_prices()
        self._legs = [] if self._logsum_is_exact else self._legs_of_other_changes()

    def _is_linear_in_prices(self) -> bool:
        """Equal slopes at both ends are not enough, since a term such as `cost > 0` may jump between them."""
        path = self._path
        if not path.price_changes.any():
            return True
        at_old_prices = path.at(prices=0, others=1)
        with np.errstate(invalid="ignore"):
            change = linear_utilities(self._engine, path.after) - linear_utilities(self._engine, at_old_prices)
        expected = self._whole.slopes * path.price_changes[..., None]
        return np.allclose(change, expected, rtol=0, atol=_LINEAR * np.abs(expected).max(axis=(1, 2), keepdims=True))

    def _legs_of_other_changes(self) -> list[Leg]:
        """Within a step, prices stand at its middle."""
        path = self._path
        ends = [(path.before, path.start)] if path.has_jump else []
        if path.moves_other_numbers:
            drift = np.inf if path.price_changes.any() else self._whole.drift
            steps = math.ceil(np.clip(drift / _DRIFT_PER_STEP, 1, _MOST_STEPS))
            for first, last in pairwise(np.linspace(0, 1, steps + 1)):
                middle = (first + last) / 2
                ends.append((path.at(prices=middle, others=first), path.at(prices=middle, others=last)))
        return [Leg(self._engine, before, after, self._cost) for before, after in ends]

    def value(self, tasks: np.ndarray, before: Outputs, after: Outputs) -> Value:
        """`before` and `after` are the outputs of the path's ends. Where nothing needs a slope, that is -inf."""
        no_slope = np.full_like(after["logsums_by_draw"], -np.inf)
        if self._logsum_is_exact:
            whole = self._whole.value_of_whole(tasks, before, after)
            if not self._path.moves_only_prices:
                return whole
            if (np.abs(whole.cost_slope) > _SMALLEST_DIVISOR * self._cost.typical).all():
                return Value(whole.change, no_slope)

        total = Value(areas(self._engine, self._path, tasks) + np.zeros_like(no_slope), no_slope)
        for leg in self._legs:
            change, cost_slope = leg.value(tasks)
            with np.errstate(invalid="ignore"):
                total = Value(total.change + change, np.maximum(total.cost_slope, cost_slope))
        return total
