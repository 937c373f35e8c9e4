"""Tasks gathered by person into tensors. People with like numbers of tasks share a bucket, so padding is slight.

Each observation is a task here, so a ranking is one for each stage. Where a response was given several times, it
stands for as many copies of its person or, if a column names the people, is written out as that person's repeats.
"""

import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.counting import ranked
from ..data.observations import Observations
from ..training.prepare import Training
from ..training.units import Units

_PADDING = -1  # What `observations` holds after a person's last task.
_MOST_PADDING = 1.25  # A bucket has room for at most this many times its real tasks.
_FEWEST_SLOTS = 2  # A kernel needs a rival, even an unavailable one.
_BY_CELL = ("terms", "codes", "available", "attributes", "correction")
_CHUNK_ELEMENTS = {"cpu": 2**21, "cuda": 2**26}


class Batch(NamedTuple):
    """What a family sees of some people."""

    terms: Tensor  # [P,M,K]
    covariates: Tensor  # [P,Z]
    codes: Tensor  # [P,M], which alternative each is
    available: Tensor  # [P,M]
    tasks: int  # T

    # Only a model with a structure needs its inputs, and they stay in float64.
    attributes: Tensor | None = None  # [P,M,A]
    context: Tensor | None = None  # [P,T,C]
    correction: Tensor | None = None  # [P,M], for sampled alternatives

    def take(self, which: slice | Tensor) -> Batch:
        return Batch(*(field[which] if isinstance(field, Tensor) else field for field in self))  # pyright: ignore

    def first_task(self) -> Batch:
        cells = slice(self.available.shape[1] // self.tasks)
        by_cell = {name: values[:, cells] for name in _BY_CELL if (values := getattr(self, name)) is not None}
        return self._replace(**by_cell, context=None if self.context is None else self.context[:, :1], tasks=1)


class Block(NamedTuple):
    """Some people's choices. In each task the chosen alternative comes first."""

    batch: Batch
    people: Tensor  # [P], their numbers
    weight: Tensor  # [P], of all a person's copies together
    copies: Tensor  # [P], how many independent people each stands for
    observations: Tensor  # [P,T], into the training observations; -1 for padding
    slots: Tensor  # [P,T,J], where each alternative stood before the chosen one moved

    def double(self) -> Block:
        batch = self.batch._replace(terms=self.batch.terms.double(), covariates=self.batch.covariates.double())
        return self._replace(batch=batch)

    def take(self, which: slice | Tensor) -> Block:
        return Block(
            batch=self.batch.take(which),
            people=self.people[which],
            weight=self.weight[which],
            copies=self.copies[which],
            observations=self.observations[which],
            slots=self.slots[which],
        )


class Panel:
    """Some of the training tasks, on a device. The weights of their choices are rescaled to average 1."""

    weight_scale: float  # The mean weight, by which the weights were divided.
    people_in_table: int  # The people of all parts together, so every person's number is below it.
    first_observations: np.ndarray  # [P], in the order of the buckets
    people: int  # P
    task_count: int  # Without the padding.
    cells: int  # With the padding.
    counted_people: int  # With their copies.
    counted_choices: int  # Those of all the copies.

    def __init__(
        self,
        training: Training,
        tasks: np.ndarray,
        by_person: bool,
        device: torch.device,
        dtype: torch.dtype,
        frequency: np.ndarray | None = None,
    ) -> None:
        """Without `by_person`, each response counts as a person of its own.

        `frequency` [O] is for a part that has only some of its tasks' copies.
        """
        self.device = device
        observations = training.choices.observations
        if frequency is None:
            frequency = observations.frequency * np.isin(observations.task, tasks)
        units = training.people if by_person else Units(observations.response, are_copied=True)
        person = units.number  # [O]
        self.people_in_table = int(person.max()) + 1

        observed = np.flatnonzero(frequency)
        weight = training.choices.copy_weight[observations.task[observed]]
        self.weight_scale = float(np.average(weight, weights=frequency[observed]))
        if not units.are_copied:
            observed = observed.repeat(frequency[observed])
        copies = units.copies(frequency)

        observed = observed[np.argsort(person[observed], kind="stable")]
        people, person_rank = ranked(person[observed])
        task_counts = np.bincount(person_rank)  # [P]
        starts = np.cumsum(task_counts) - task_counts  # [P], into `observed`
        self.buckets: list[Block] = []
        for members in _group_by_task_count(task_counts):
            padded = _padded_tasks(observed, starts[members], task_counts[members])
            self.buckets.append(self._gather(training, people[members], copies[people[members]], padded, dtype))
        self._take_stock()

    def _take_stock(self) -> None:
        self.first_observations = torch.cat([bucket.observations[:, 0] for bucket in self.buckets]).cpu().numpy()
        task_counts = torch.cat([(bucket.observations >= 0).sum(dim=1) for bucket in self.buckets]).cpu().numpy()
        self.people = len(task_counts)
        self.task_count = int(task_counts.sum())
        self.cells = sum(bucket.batch.available.numel() for bucket in self.buckets)
        copies = self.copies()
        self.counted_people = int(copies.sum())
        self.counted_choices = int(copies @ task_counts)

    def _with(self, buckets: list[Block]) -> Panel:
        panel = copy(self)
        panel.buckets = buckets
        panel._take_stock()
        return panel

    def _gather(
        self, training: Training, people: np.ndarray, copies: np.ndarray, observed: np.ndarray, dtype: torch.dtype
    ) -> Block:
        choices = training.choices
        slots, available = _chosen_first(choices.observations, observed)
        tasks = choices.observations.task[observed]  # [P,T]
        cells = tasks[..., None] * choices.available.shape[-1] + slots  # [P,T,J], into all the cells in a row
        first_tasks = tasks[:, 0]

        def on_device(values: np.ndarray, dtype: torch.dtype = dtype) -> Tensor:
            is_float = values.dtype.kind == "f"
            return torch.as_tensor(values, device=self.device, dtype=dtype if is_float else None)

        def take_cells(values: np.ndarray, dtype: torch.dtype = dtype) -> Tensor:
            """Turn values [N,J,...] into [P,M,...]."""
            by_cell = values.reshape(choices.available.size, *values.shape[2:])
            return on_device(by_cell.take(cells, axis=0), dtype).flatten(1, 2)

        batch = Batch(
            terms=take_cells(training.terms),
            covariates=on_device(training.covariates[first_tasks]),
            codes=take_cells(choices.codes),
            available=on_device(available).flatten(1, 2),
            tasks=tasks.shape[1],
            correction=None if training.correction is None else take_cells(training.correction),
        )
        if training.spec.has_structure:
            batch = batch._replace(
                attributes=take_cells(choices.attributes, torch.float64),
                context=on_device(choices.context[tasks], torch.float64),
            )
        return Block(
            batch=batch,
            people=on_device(people),
            weight=torch.as_tensor(choices.copy_weight[first_tasks] / self.weight_scale * copies, device=self.device),
            copies=on_device(copies),
            observations=on_device(observed),
            slots=on_device(slots),
        )

    def double(self) -> Panel:
        panel = copy(self)
        panel.buckets = [bucket.double() for bucket in self.buckets]
        return panel

    def reweighted(self, by_observation: np.ndarray) -> Panel:
        """Return a panel whose people are weighted also by the value of their first observation, over its mean."""
        mean = np.average(by_observation[self.first_observations], weights=self.copies())
        multipliers = torch.as_tensor(by_observation / mean, device=self.device)
        weights = [bucket.weight * multipliers[bucket.observations[:, 0]] for bucket in self.buckets]
        return self._with(
            [bucket._replace(weight=weight) for bucket, weight in zip(self.buckets, weights, strict=True)]
        )

    def sample(self, choices: int, seed: int) -> Panel:
        """Return random people with about this many choices, or this very panel where that would save little."""
        if self.task_count <= 2 * choices:
            return self
        sample_size = math.ceil(self.people * choices / self.task_count)
        lots = torch.as_tensor(np.random.default_rng(seed).random(self.people_in_table), device=self.device)
        highest_lot = lots[self.numbers()].kthvalue(sample_size).values
        sampled = [bucket.take(lots[bucket.people] <= highest_lot) for bucket in self.buckets]

        return self._with([bucket for bucket in sampled if len(bucket.people)])

    def evened(self) -> Panel:
        """Return a panel in which whoever has more copies than the mean is cut into pieces that have no more.

        That at most doubles its size, and keeps a few large counts from ruling the minibatches that they fall in.
        """
        if self.counted_people == self.people:
            return self
        most_copies = math.ceil(self.counted_people / self.people)
        buckets = []
        for bucket in self.buckets:
            pieces = (bucket.copies + most_copies - 1) // most_copies  # [P]
            owner = torch.repeat_interleave(pieces)
            place = torch.arange(len(owner), device=self.device) - (pieces.cumsum(dim=0) - pieces)[owner]
            whole = bucket.take(owner)
            copies = (whole.copies + place) // pieces[owner]  # These sum to the owner's, and differ by at most 1.
            buckets.append(whole._replace(copies=copies, weight=whole.weight * copies / whole.copies))
        return self._with(buckets)

    def numbers(self) -> Tensor:
        """Return each person's number [P], in the order of the buckets."""
        return torch.cat([bucket.people for bucket in self.buckets])

    def weights(self) -> np.ndarray:
        """Return each person's weight [P], in the order of the buckets."""
        return torch.cat([bucket.weight for bucket in self.buckets]).cpu().numpy()

    def copies(self) -> np.ndarray:
        """Return how many people each stands for [P], in the order of the buckets."""
        return torch.cat([bucket.copies for bucket in self.buckets]).cpu().numpy()

    def enough_draws(self, for_long_histories: int) -> int:
        """Scale down a number of draws: a person with one choice needs far fewer than one with many."""
        choices_per_person = self.task_count / self.people
        if choices_per_person < 2:
            saving = 4
        elif choices_per_person < 4:
            saving = 2
        else:
            saving = 1
        return max(for_long_histories // saving, 1)

    def chunks(self, per_person: int, per_cell: int) -> Iterator[Block]:
        """Yield blocks that stay small when each person and each cell takes this many numbers."""
        for bucket in self.buckets:
            people, cells = bucket.batch.available.shape
            numbers_per_person = per_person + cells * per_cell
            chunk_size = max(1, _CHUNK_ELEMENTS[self.device.type] // numbers_per_person)
            for start in range(0, people, chunk_size):
                yield bucket.take(slice(start, start + chunk_size))


def _group_by_task_count(task_counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the members of each bucket. It takes the longest histories left, for as long as padding stays slight."""
    waiting = np.argsort(-task_counts, kind="stable")
    while len(waiting):
        longest = task_counts[waiting[0]]
        padded_tasks = longest * np.arange(1, len(waiting) + 1)
        real_tasks = np.cumsum(task_counts[waiting])
        size = np.count_nonzero(padded_tasks <= _MOST_PADDING * real_tasks)
        yield waiting[:size]
        waiting = waiting[size:]


def _padded_tasks(tasks: np.ndarray, starts: np.ndarray, task_counts: np.ndarray) -> np.ndarray:
    """Lay out each person's run of `tasks` as a row of [P,T]."""
    position = np.arange(task_counts.max())
    is_real = position < task_counts[:, None]
    places = np.where(is_real, starts[:, None] + position, 0)
    return np.where(is_real, tasks[places], _PADDING)


def _chosen_first(observations: Observations, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order each task's slots as chosen, available and unavailable, and drop the last ones where no task needs them.

    Return the slots [P,T,J], and whether each is available. Padding offers one alternative, whose probability is 1.
    """
    available = observations.available[observed]
    is_chosen = np.arange(available.shape[-1]) == observations.chosen[observed][..., None]
    is_real = observed != _PADDING
    available = is_chosen | (available & is_real[..., None])
    offered = available.sum(axis=-1)  # [P,T]
    slots_needed = max(_FEWEST_SLOTS, offered.max())
    priority = available.astype(np.int8) + is_chosen
    slots = np.argsort(-priority, axis=-1, kind="stable")[..., :slots_needed]
    return slots, np.arange(slots_needed) < offered[..., None]
