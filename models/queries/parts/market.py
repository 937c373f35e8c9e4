"""The shares of some alternatives under given offsets, and how they move with the offsets.

The graph takes an offset for each of the model's alternatives, and a last one for the code -1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine, in_chunks
from .groups import Groups
from .substitution import Substitution, Sums, Totals, substitution_elements
from .turns import in_turns, turn_count

SMALLEST_SHARE = np.finfo(float).tiny

# The Jacobian costs a product for each pair of free alternatives, in each draw. With twice this many alternatives, a
# task takes only half of the draws, and so on, which keeps the cost in proportion to the alternatives.
_FREE_WITH_EVERY_DRAW = 32


class Market(NamedTuple):
    """A model and the tasks whose shares count."""

    engine: Engine
    choices: Choices
    tasks: np.ndarray
    free: list[int]  # The codes of the alternatives whose offsets may move.

    def shares(self, offsets: np.ndarray) -> np.ndarray:
        """Return the free alternatives' shares."""
        choices = self.choices
        size = len(offsets)

        def demands(tasks: np.ndarray) -> np.ndarray:
            (probabilities,) = self.engine.run(("probabilities",), choices, tasks, offsets=offsets)
            self.engine.check_finite(choices, tasks, probabilities)
            codes = choices.codes[tasks] % size  # The code -1 becomes the last.
            return np.bincount(codes.ravel(), (probabilities * choices.weight[tasks, None]).ravel(), minlength=size)

        by_chunk = in_chunks(demands, self.tasks, self.engine.elements(choices.available.shape[1]))
        return sum(by_chunk, np.zeros(size))[self.free] / choices.weight[self.tasks].sum()

    def turns(self) -> int:
        """Say into how many parts the draws may be cut for a rough Jacobian. With few alternatives it is 1."""
        free_per_task = min(len(self.free), self.choices.available.shape[1])
        return turn_count(self.engine, self.tasks, wanted=free_per_task / _FREE_WITH_EVERY_DRAW)

    def log_jacobian(self, offsets: np.ndarray, turns: int) -> np.ndarray:
        """Return the slopes [free,free] of the log shares in the offsets.

        The tasks take turns with that many balanced parts of the draws. With one turn, the slopes are exact.
        """
        groups = self._free_as_groups(len(offsets))
        draws_each = self.engine.prediction_draws // turns
        elements_each = substitution_elements(self.engine, self.choices, groups, draws_each)

        def sums(given: dict[str, np.ndarray], tasks: np.ndarray) -> Sums:
            substitution = Substitution(self.engine, self.choices, tasks, groups, offsets=offsets, **given)
            return substitution.summed_responses(substitution.reach)

        totals = Totals(groups)
        for tasks, given in in_turns(self.engine, self.tasks, turns):
            for chunk in in_chunks(partial(sums, given), tasks, elements_each):
                totals.add(chunk)
        return totals.responses[:-1, :-1].T / np.maximum(totals.demand[:-1, None], SMALLEST_SHARE)

    def _free_as_groups(self, offset_count: int) -> Groups:
        group_of_code = np.full(offset_count, len(self.free))
        group_of_code[self.free] = range(len(self.free))
        names = [self.choices.inputs.alternatives[code] for code in self.free]
        return Groups(names, group_of_code[self.choices.codes])
