"""Runs a model's graph on checked tasks, in chunks that stay in the processor's cache."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..errors import InputError
from ..manifest import Manifest
from ..noise import serving_counts, serving_noise
from ..runtime import Runtime

_CHUNK_ELEMENTS = 2**17
_SMALLEST_ITEM = 32  # elements; a task is never much cheaper than this
_ALL = slice(None)
_MEMBERS_PER_PART = 256
_MOST_PARTS = 32
_THREADS = min(os.cpu_count() or 1, 8)

T = TypeVar("T")


class Engine:
    def __init__(self, manifest: Manifest, graph: bytes, training_table: Callable[[], Any] | None) -> None:
        self.manifest, self.inputs, self.can = manifest, manifest.inputs, manifest.capabilities
        self.design = Design(manifest.spec, manifest.inputs)
        self.training_table = training_table
        self.prediction_draws, self.summary_draws = serving_counts(self.can.noise, self.can.equal_weights)
        self._runtime = Runtime(graph)

    def run(
        self, outputs: tuple[str, ...], choices: Choices, tasks: np.ndarray, **given: np.ndarray
    ) -> list[np.ndarray]:
        """The outputs for some tasks, each with one row per task."""
        given |= {name: getattr(choices, name)[tasks] for name in ("attributes", "context", "available", "codes")}
        return self._run(outputs, len(tasks), given)

    def tastes(self, outputs: tuple[str, ...], context: np.ndarray, draws: slice = _ALL) -> list[np.ndarray]:
        """Outputs that depend on the characteristics alone, on the draws that summaries use."""
        noise = serving_noise(self.can.noise, self.summary_draws)
        return self._run(outputs, len(context), {"context": context, "draws": np.ascontiguousarray(noise[:, draws])})

    def in_turns(self, work: Callable[..., T], members: np.ndarray, size: int = 1) -> Iterator[T]:
        """`work` on chunks of a summary's members, each with the draws it is to use.

        A few members each take all the draws. Thousands take turns with balanced parts of them, which gives
        their summary the same accuracy at a fraction of the cost.
        """
        parts = 1
        if self.can.noise and self.can.equal_weights:
            parts = min(_MOST_PARTS, 1 << max(len(members) // _MEMBERS_PER_PART, 1).bit_length() - 1)
        count = self.summary_draws // parts
        for part in range(parts):
            draws = slice(part * count, (part + 1) * count)
            yield from in_chunks(partial(work, draws=draws), members[part::parts], count * size)

    def _run(self, outputs: tuple[str, ...], rows: int, given: dict[str, np.ndarray]) -> list[np.ndarray]:
        found = self._runtime.run(outputs, given).values()
        return [array if len(array) == rows else np.broadcast_to(array, (rows, *array.shape[1:])) for array in found]

    def check_finite(self, choices: Choices, tasks: np.ndarray, values: np.ndarray, terms: bool = True) -> None:
        """Refuse tasks with no finite answer, naming the term at fault where there is one."""
        if np.isfinite(values).all():
            return
        if terms:
            self.design.checked_terms(choices)
            choices.tasks.table.raise_problems()
        broken = np.zeros(len(choices), dtype=bool)
        broken[tasks] = ~np.isfinite(values).reshape(len(tasks), -1).all(axis=1)
        raise InputError("not_finite", f"The model has no finite answer in {choices.tasks.name(broken)}.")


def in_chunks(work: Callable[[np.ndarray], T], items: np.ndarray, elements_each: int) -> Iterator[T]:
    """`work` on consecutive chunks of `items`, in order, a few at a time in parallel."""
    size = max(1, _CHUNK_ELEMENTS // max(elements_each, _SMALLEST_ITEM))
    if len(items) <= size:
        yield work(items)
        return
    wave = size * _THREADS * 8
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(0, len(items), wave):  # so that finished chunks do not pile up
            starts = range(first, min(first + wave, len(items)), size)
            yield from pool.map(work, [items[start : start + size] for start in starts])


def joined(work: Callable[[np.ndarray], list[np.ndarray]], items: np.ndarray, elements_each: int) -> list[np.ndarray]:
    return [np.concatenate(parts) for parts in zip(*in_chunks(work, items, elements_each), strict=True)]
