"""How demand moves between groups of alternatives when utilities change.

The graph gives `substitutes` a [N,J,C,R] and `channel_signs` s [C], such that

    -dP_i/dV_j = sum_c s_c a_ic a_jc        for two alternatives i and j.

When the utilities in a group g change by dV, another group h therefore loses

    sum_c s_c pull_gc reach_hc,        where pull_gc = sum_(j in g) a_jc dV_j and reach_hc = sum_(i in h) a_ic.

Probabilities sum to 1, so g gains what the others lose. No array ever has a number for each pair of alternatives,
unless each alternative is a group.

Shapes: N tasks, J slots, C channels, R draws, F factors, S places, G groups.
"""

from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.slopes import per_draw
from .groups import Groups
from .places import Places, can_share_places

_OUTPUTS = ("probabilities", "substitutes", "channel_signs", "factors", "log_weights")


def substitution_elements(engine: Engine, choices: Choices, groups: Groups, draws: int | None = None) -> int:
    """Estimate how many numbers one task holds, on the way to `summed_responses`."""
    slots = choices.available.shape[1]
    pairs = 0 if can_share_places(groups.rest + 1, slots) else slots**2
    return 2 * engine.elements(slots * engine.capabilities.channels, draws) + pairs


class Sums(NamedTuple):
    """Weighted sums over some tasks, by place. B is 1 where the tasks share their places, and otherwise N."""

    groups: np.ndarray  # [B,S]
    demand: np.ndarray  # [B,S]
    responses: np.ndarray  # [B, changed S, affected S]


class Substitution:
    """The demand for each group in some tasks, and how it responds. `given` adds inputs to the graph."""

    def __init__(
        self, engine: Engine, choices: Choices, tasks: np.ndarray, groups: Groups, **given: np.ndarray
    ) -> None:
        probabilities, substitutes, signs, factors, log_weights = engine.run(_OUTPUTS, choices, tasks, **given)
        self._substitutes = substitutes
        self._factors = factors
        self._signed_weights = signs[:, None, :, None] * np.exp(log_weights)[:, None, None]  # [N,1,C,R]
        self._task_weights = choices.weight[tasks]
        self.places = Places.of(groups.of_cell[tasks], groups.rest)
        self.demand = self.places.sums(probabilities)  # [N,S]
        self.reach = self.places.sums(substitutes)  # [N,S,C,R], which is also the pull when every dV is 1.
        engine.check_finite(choices, tasks, self.demand + self.reach.sum(axis=(2, 3)))

    def pull(self, utility_changes: np.ndarray) -> np.ndarray:
        """Return each place's pull [N,S,C,R], for changes dV that are given as slopes [N,J,F+1]."""
        slots = np.flatnonzero(utility_changes.any(axis=(0, 2)))  # The others add nothing.
        by_cell = self._substitutes.take(slots, axis=1)
        by_cell *= per_draw(utility_changes[:, slots], self._factors)[:, :, None]
        return self.places.at_slots(slots).sums(by_cell)

    def response_to_all(self, pull: np.ndarray) -> np.ndarray:
        """Return the change in each place's demand [N,S] when all the utilities change at once."""
        gains = pull * self.reach.sum(axis=1, keepdims=True)
        losses = self.reach * pull.sum(axis=1, keepdims=True)
        return (self._signed_weights * (gains - losses)).sum(axis=(2, 3))

    def responses(self, pull: np.ndarray) -> np.ndarray:
        """Return the change in demand [N, changed S, affected S] when one place's utilities change at a time."""
        return _with_own_gains(_products(pull * self._signed_weights, self.reach))

    def summed(self, responses: np.ndarray) -> Sums:
        """Sum the demand and these responses [N,S,S] over the tasks."""
        return self._sums(self._weighted(responses))

    def summed_responses(self, pull: np.ndarray) -> Sums:
        """Return the same as `summed(responses(pull))`. With shared places, one matrix product does the sum."""
        if not self.places.are_shared:
            return self.summed(self.responses(pull))
        weights = self._signed_weights * self._task_weights[:, None, None, None]
        weighted_pull = np.multiply(pull.swapaxes(0, 1), weights.swapaxes(0, 1), order="C")  # [S,N,C,R]
        losses = _products(weighted_pull[None], self.reach.swapaxes(0, 1)[None])
        return self._sums(_with_own_gains(losses))

    def _sums(self, responses: np.ndarray) -> Sums:
        return Sums(self.places.groups, self._weighted(self.demand), responses)

    def _weighted(self, by_task: np.ndarray) -> np.ndarray:
        """Weigh values [N,...] by their tasks, and sum the tasks if they share their places."""
        weighted = (by_task.T * self._task_weights).T
        return weighted.sum(axis=0, keepdims=True) if self.places.are_shared else weighted


def _products(pull: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Multiply each pair of places in two arrays [B,S,...], and sum over the later axes, which gives [B,S,S]."""
    flat = (*pull.shape[:2], -1)
    return pull.reshape(flat) @ reach.reshape(flat).mT


def _with_own_gains(losses: np.ndarray) -> np.ndarray:
    """Turn what each place takes from each other one [B,S,S] into changes in demand, in the same array."""
    own = np.arange(losses.shape[1])
    losses[:, own, own] = 0
    losses[:, own, own] = -losses.sum(axis=2)
    return np.subtract(0.0, losses, out=losses)  # Unlike a minus sign, this makes no -0.


class Totals:
    """The weighted demand [G+1] and responses [changed G+1, affected G+1] of many tasks. The last is the rest's."""

    def __init__(self, groups: Groups) -> None:
        size = groups.rest + 1
        self.demand = np.zeros(size)
        self.responses = np.zeros((size, size))

    def add(self, sums: Sums) -> None:
        pairs = sums.groups[:, :, None] * len(self.demand) + sums.groups[:, None, :]
        np.add.at(self.demand, sums.groups, sums.demand)
        np.add.at(self.responses.ravel(), pairs.ravel(), sums.responses.ravel())
