"""Group observations into the units that share their tastes, or that are independent of each other."""

from typing import NamedTuple

import numpy as np

from ..data.choices import Choices
from ..data.counting import ranks
from ..data.tasks import check_array_size
from ..spec.spec import Spec


class Units(NamedTuple):
    """Where no column names the units, a response that was given n times stands for n units, which are copies.

    Where a column does, it is n repeats within one unit.
    """

    number: np.ndarray  # Each observation's unit, numbered from 0, [O].
    are_copied: bool

    def copies(self, frequency: np.ndarray) -> np.ndarray:
        """Return how many units each number stands for, given the observations' frequencies [O] in some part."""
        is_there = frequency > 0
        copies = np.zeros(self.number.max() + 1, dtype=np.int64)
        copies[self.number[is_there]] = frequency[is_there] if self.are_copied else 1
        return copies

    def total(self, frequency: np.ndarray) -> int:
        return int(self.copies(frequency).sum())


def find_people(choices: Choices, person: np.ndarray) -> Units:
    """`person` is each task's, [N]. With no person column, every counted choice is by somebody else."""
    data = choices.tasks.data
    observations = choices.observations
    key = person[observations.task]
    if data.response == "count" and not data.person:
        key = key * choices.available.shape[1] + observations.chosen
    return Units(ranks(key), are_copied=not data.person)


def find_clusters(choices: Choices, cluster: np.ndarray, people: Units) -> Units:
    """`cluster` is each task's, [N]. With no cluster column, each person is a cluster."""
    if not choices.tasks.data.cluster:
        return people
    return Units(ranks(cluster[choices.observations.task]), are_copied=False)


def check_size(spec: Spec, choices: Choices, people: Units, term_count: int) -> None:
    """Refuse observations that are too many to lay out. A person with random tastes has every repeat written out."""
    observations = choices.observations
    rows = len(observations)
    if spec.model.has_random_tastes and not people.are_copied:
        observations.check_repeats(people.number)
        rows = int(observations.frequency.sum())
    check_array_size(rows * choices.available.shape[1] * term_count)
