"""What was observed in the tasks, as single choices. Only estimation, scoring and histories read it.

A response is one answer to a task: a choice, a whole ranking, or one alternative of a row of counts. A ranking is
several observations, one for each stage, and any other response is one. O is the axis of the observations.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import limits
from ..errors import TooLargeError
from .counting import firsts, ranks


@dataclass(frozen=True)
class Observations:
    task: np.ndarray  # [O], in rising order
    chosen: np.ndarray  # The chosen slot, [O].
    available: np.ndarray  # What it was chosen from, [O,J].
    response: np.ndarray  # The response that it belongs to, numbered from 0, [O].
    frequency: np.ndarray  # How many times that response was given, [O]. It is a whole number above 0.

    def __len__(self) -> int:
        return len(self.task)

    @classmethod
    def of_choices(cls, chosen: np.ndarray, available: np.ndarray) -> Self:
        tasks = np.arange(len(chosen))
        return cls(tasks, chosen, available, response=tasks, frequency=np.ones(len(tasks), dtype=np.int64))

    @classmethod
    def of_counts(cls, counts: np.ndarray, available: np.ndarray) -> Self:
        """Observe each alternative that has a count [N,J] once, with that count as its frequency."""
        task, chosen = np.nonzero(counts)
        return cls(task, chosen, available[task], response=np.arange(len(task)), frequency=counts[task, chosen])

    @classmethod
    def of_rankings(cls, order: np.ndarray, stages: np.ndarray, available: np.ndarray) -> Self:
        """Observe a number of `stages` [N] of each ranking. `order` [N,J] lists each task's slots from the best.

        Each stage is a choice among the alternatives that no earlier stage took (Beggs, Cardell and Hausman, 1981).
        """
        task, stage = np.nonzero(np.arange(order.shape[1]) < stages[:, None])
        place = np.argsort(order, axis=1).astype(np.int16)  # [N,J], where each slot stands in the order
        remaining = available[task] & (place[task] >= stage[:, None])
        return cls(task, order[task, stage], remaining, response=task, frequency=np.ones(len(task), dtype=np.int64))

    def repeated(self, by_task: np.ndarray) -> Observations:
        """Multiply the frequencies by those of the tasks [N], and drop the observations that are left with none."""
        frequency = self.frequency * by_task[self.task]
        kept = frequency > 0
        return Observations(
            task=self.task[kept],
            chosen=self.chosen[kept],
            available=self.available[kept],
            response=ranks(self.response[kept]),
            frequency=frequency[kept],
        )

    def check_repeats(self, person: np.ndarray) -> None:
        """Refuse a person [O] who has too many repeats to write out."""
        most = np.bincount(person, weights=self.frequency - 1).max()
        if most > limits.REPEATS:
            raise TooLargeError(
                "too_large",
                f"Counts or frequencies repeat one person's choices {most:,.0f} times; with random tastes, the limit "
                f"is {limits.REPEATS:,}. If different people made those choices, leave out 'person', or make it "
                "the 'cluster'.",
            )

    def first_stages(self) -> np.ndarray:
        """Return the position of each response's first observation, which for a ranking is the choice of its best."""
        return firsts(self.response)

    def tasks_with(self, frequency: np.ndarray) -> np.ndarray:
        """Return the tasks that have an observation whose `frequency` [O] is above 0."""
        return np.flatnonzero(np.bincount(self.task, weights=frequency))

    def responses_by_task(self, task_count: int) -> np.ndarray:
        """Count the responses to each task, [N]."""
        first = self.first_stages()
        return np.bincount(self.task[first], weights=self.frequency[first], minlength=task_count)
