"""The way from a scenario's base to its end, along which welfare is added up.

First come the changes that have no halfway: availability, new alternatives and categories. Then every number moves
along a straight line, as s goes from 0 to 1.
"""

from dataclasses import replace

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.slopes import find_attribute
from ...spec.expressions import quote, uses_through

_ROUNDING = 1e-9


class Path:
    start: Choices  # At s = 0.
    has_jump: bool  # Whether that differs from the base.
    price_changes: np.ndarray  # [N,J], over the straight part
    moves_other_numbers: bool

    def __init__(self, engine: Engine, before: Choices, after: Choices, cost: str) -> None:
        self.before = before
        self.after = after
        slots = before.available.shape[1]
        is_number = np.array([column.levels is None for column in after.inputs.attributes], dtype=bool)

        # An alternative that only one state has keeps its values there all the way.
        is_in_both = before.available & after.available[:, :slots]
        changes = (after.attributes[:, :slots] - before.attributes) * is_in_both[..., None]
        self._changes = np.zeros_like(after.attributes)  # [N,J,A]
        self._changes[:, :slots] = changes * is_number
        self.start = replace(after, attributes=after.attributes - self._changes)
        self.has_jump = not np.array_equal(before.available, after.available) or bool(changes[..., ~is_number].any())

        self._is_price = _price_columns(engine, cost)  # [A]
        first, middle, last = (find_attribute(engine, self.at(s, others=0), cost).values for s in (0, 0.5, 1))
        self.price_changes = last - first
        if not np.allclose(middle - first, self.price_changes / 2, atol=_ROUNDING * np.abs(last).max()):
            # The price is a curve in what moves, so those changes are valued as any other.
            self._is_price[:] = False
            self.price_changes[:] = 0
        self.moves_other_numbers = bool(self._changes[..., ~self._is_price].any())

    @property
    def moves_only_prices(self) -> bool:
        return not (self.has_jump or self.moves_other_numbers)

    def at(self, prices: float, others: float) -> Choices:
        """Return the state in which prices and the other numbers have each come this share of their way."""
        shares = np.where(self._is_price, prices, others)
        return replace(self.after, attributes=self.after.attributes - (1 - shares) * self._changes)

    def attributes_at(self, tasks: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return the attributes [N,J,A] of some tasks, each at its own s [N]."""
        return self.after.attributes[tasks] - (1 - shares[:, None, None]) * self._changes[tasks]


def _price_columns(engine: Engine, cost: str) -> np.ndarray:
    """Mark the attributes [A] that the cost is made of, but for any that utilities also read in another way."""
    design = engine.design
    made_of = {use.name for use in uses_through(quote(cost), design.definitions) if use.kind == "smooth"}
    readers = set(design.readers(cost))
    return np.array(
        [
            column.levels is None and column.name in made_of and set(design.readers(column.name)) <= readers
            for column in engine.inputs.attributes
        ],
        dtype=bool,
    )
