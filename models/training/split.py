"""Split choices into training, validation and test parts. The same seed and shares give every family the same split."""

import numpy as np

from ..data.choices import Choices
from ..errors import InputError
from ..spec.estimation import HELD_OUT_SHARE
from ..spec.spec import Spec
from .units import Units

_MOST_FOR_EXACT_COUNT = 10**9  # NumPy draws without replacement only from fewer than this many.


def split_observations(spec: Spec, choices: Choices, clusters: Units) -> dict[str, np.ndarray]:
    """Return the observations' frequencies [O] in each part that has any, in the order train, validation, test.

    A held-out part's rule is a condition on tasks, or a share of the clusters. The test part takes its choices first.
    Tasks that weigh nothing are in no part.
    """
    split = spec.estimation.split
    tasks = choices.tasks
    observations = choices.observations
    default_share = HELD_OUT_SHARE if spec.model.neural else 0.0
    lottery = _Lottery(clusters, observations.frequency, spec.estimation.seed)

    parts = {}
    remaining = observations.frequency * (choices.weight[observations.task] > 0)  # [O]
    for name, given_rule in (("test", split.test), ("validation", split.validation)):
        field = f"estimation.split.{name}"
        rule = default_share if given_rule is None else given_rule
        if rule == 0:
            continue
        if isinstance(rule, str):
            is_selected = tasks.one_per_task(tasks.table.flags(rule, field), field)
            parts[name] = remaining * is_selected[observations.task]
        else:
            parts[name] = np.minimum(lottery.draw(rule), remaining)
        if not parts[name].any():
            raise InputError("empty_split", f"{field} ({rule}) selects no task.")
        remaining = remaining - parts[name]

    if not remaining.any():
        raise InputError("empty_split", f"estimation.split leaves none of the {lottery.size:,} people to train on.")
    parts["train"] = remaining
    return {name: parts[name] for name in ("train", "validation", "test") if name in parts}


class _Lottery:
    """Draw clusters at random, without replacement. The copies of one are drawn singly, so they can end up apart."""

    def __init__(self, clusters: Units, frequency: np.ndarray, seed: int) -> None:
        self._cluster = clusters.number
        self._frequency = frequency
        self._random = np.random.default_rng(seed)
        self._left = clusters.copies(frequency)
        self.size = int(self._left.sum())
        self._has_copies = self.size > len(self._left)
        self._turn = self._random.permutation(len(self._left))  # Clusters that have no copies go in this order.

    def draw(self, share: float) -> np.ndarray:
        """Draw this share of all the clusters, and return the observations' frequencies [O] among those drawn."""
        left = int(self._left.sum())
        count = min(max(round(share * self.size), 1), left)
        if not self._has_copies:
            drawn = self._left * (self._turn < self.size - left + count)
        elif left < _MOST_FOR_EXACT_COUNT:
            drawn = self._random.multivariate_hypergeometric(self._left, count)
        else:
            drawn = self._random.binomial(self._left, count / left)
        self._left = self._left - drawn
        return drawn[self._cluster] * (1 if self._has_copies else self._frequency)
