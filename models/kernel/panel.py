"""Tasks gathered by person into tensors. People with like numbers of tasks share a bucket, so padding is slight."""

import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.counting import ranked
from ..training.prepare import Training

_MOST_PADDING = 1.25
_CHUNK_ELEMENTS = {"cpu": 2**21, "cuda": 2**26}


class Batch(NamedTuple):
    """What a family sees of some people."""

    terms: Tensor  # [P,M,K]
    covariates: Tensor  # [P,Z]
    codes: Tensor  # [P,M], which alternative each is
    available: Tensor  # [P,M]
    tasks: int  # T


class Block(NamedTuple):
    """Some people's choices. In each task the chosen alternative comes first."""

    batch: Batch
    people: Tensor  # [P], their numbers
    weight: Tensor  # [P]
    task_index: Tensor  # [P,T], into the training tasks; -1 for padding
    slots: Tensor  # [P,T,J], where each alternative stood before the chosen one moved

    def double(self) -> "Block":
        return self._replace(
            batch=self.batch._replace(terms=self.batch.terms.double(), covariates=self.batch.covariates.double())
        )

    def take(self, which: slice | Tensor) -> "Block":
        *tensors, tasks = self.batch
        batch = Batch(*(tensor[which] for tensor in tensors), tasks)  # pyright: ignore
        return Block(batch, *(tensor[which] for tensor in self[1:]))


class Panel:
    def __init__(
        self, training: Training, tasks: np.ndarray, by_person: bool, device: torch.device, dtype: torch.dtype
    ) -> None:
        """Without `by_person`, each task stands alone. Weights are rescaled to average 1."""
        self.device = device
        self.weight_scale = float(training.choices.weight[tasks].mean())
        unit = training.person if by_person else np.arange(len(training.person))
        self.units = int(unit.max()) + 1
        tasks = tasks[np.argsort(unit[tasks], kind="stable")]
        people, of_task = ranked(unit[tasks])
        counts = np.bincount(of_task)
        starts = np.cumsum(counts) - counts
        self.buckets: list[Block] = []
        for members in _buckets(counts):
            position = np.arange(counts[members].max())
            real = position < counts[members, None]
            index = np.where(real, tasks[np.where(real, starts[members, None] + position, 0)], -1)
            self.buckets.append(self._gather(training, people[members], index, dtype))
        self._count()

    def _count(self) -> None:
        self.first_tasks = torch.cat([bucket.task_index[:, 0] for bucket in self.buckets]).cpu().numpy()
        self.people = len(self.first_tasks)
        self.choices = sum(int((bucket.task_index >= 0).sum()) for bucket in self.buckets)
        self.cells = sum(bucket.batch.available.numel() for bucket in self.buckets)

    def _gather(self, training: Training, people: np.ndarray, index: np.ndarray, dtype: torch.dtype) -> Block:
        choices = training.choices
        available = choices.available[index]
        is_chosen = np.arange(available.shape[-1]) == training.chosen[index][..., None]
        available = is_chosen | (available & (index >= 0)[..., None])  # padding has one option, so probability 1
        offered = available.sum(axis=-1)
        width = max(2, offered.max())
        slots = np.argsort(-(available.astype(np.int8) + is_chosen), axis=-1, kind="stable")[..., :width]

        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, device=self.device, dtype=dtype if values.dtype.kind == "f" else None)

        def by_cell(values: np.ndarray) -> Tensor:
            return tensor(values.reshape(choices.available.size, *values.shape[2:]).take(cells, axis=0)).flatten(1, 2)

        cells = index[..., None] * available.shape[-1] + slots
        batch = Batch(
            by_cell(training.terms),
            tensor(training.covariates[index[:, 0]]),
            by_cell(choices.codes),
            tensor(np.arange(width) < offered[..., None]).flatten(1, 2),
            index.shape[1],
        )
        weight = torch.as_tensor(choices.weight[index[:, 0]] / self.weight_scale, device=self.device)
        return Block(batch, tensor(people), weight, tensor(index), tensor(slots))

    def reweighted(self, by_task: np.ndarray) -> "Panel":
        """With each person's weight multiplied by that of their first task."""
        factors, panel = torch.as_tensor(by_task / by_task[self.first_tasks].mean(), device=self.device), copy(self)
        panel.buckets = [one._replace(weight=one.weight * factors[one.task_index[:, 0]]) for one in self.buckets]
        return panel

    def sample(self, choices: int, seed: int) -> "Panel":
        """Some of the people, with about this many choices. Where that would save little, all of them."""
        if self.choices <= 2 * choices:
            return self
        lots = torch.as_tensor(np.random.default_rng(seed).random(self.units), device=self.device)
        own = torch.cat([lots[bucket.people] for bucket in self.buckets])
        last, panel = own.kthvalue(math.ceil(self.people * choices / self.choices)).values, copy(self)
        taken = (bucket.take(lots[bucket.people] <= last) for bucket in self.buckets)
        panel.buckets = [bucket for bucket in taken if len(bucket.people)]
        panel._count()
        return panel

    def enough_draws(self, for_long_histories: int) -> int:
        """A person with one choice needs far fewer draws than one with many."""
        saving = 4 if self.choices < 2 * self.people else 2 if self.choices < 4 * self.people else 1
        return max(for_long_histories // saving, 1)

    def chunks(self, per_person: int, per_cell: int) -> Iterator[Block]:
        """Blocks that stay small when each person and each alternative of a task takes this many numbers."""
        for bucket in self.buckets:
            people, cells = bucket.batch.available.shape
            size = max(1, _CHUNK_ELEMENTS[self.device.type] // (per_person + cells * per_cell))
            for start in range(0, people, size):
                yield bucket.take(slice(start, start + size))


def _buckets(counts: np.ndarray) -> Iterator[np.ndarray]:
    order = np.argsort(-counts, kind="stable")
    while len(order):
        padded = counts[order[0]] * np.arange(1, len(order) + 1)
        size = np.count_nonzero(padded <= _MOST_PADDING * np.cumsum(counts[order]))
        yield order[:size]
        order = order[size:]
