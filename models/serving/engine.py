"""Runs a model's graph on checked tasks, in chunks that stay in the processor's cache."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any, TypeVar

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..errors import InputError
from ..stored.manifest import Manifest
from ..stored.noise import serving_counts, serving_noise
from ..stored.upgrade import upgraded
from .outputs import Outputs
from .runtime import cores

_CHUNK_ELEMENTS = 2**19
_SMALLEST_ITEM = 32  # elements; a task is never much cheaper than this
_REPLICATE_SAVING = 4  # in draws; replicates share theirs, so simulation error cancels from their spread
_THREADS = min(cores(), 8)

T = TypeVar("T")


class Engine:
    def __init__(
        self, manifest: Manifest, graph: bytes, replicates: np.ndarray | None, training_table: Callable[[], Any] | None
    ) -> None:
        self.manifest, self.inputs, self.capabilities = manifest, manifest.inputs, manifest.capabilities
        self.design = Design(manifest.spec, manifest.inputs)
        self.replicates, self.training_table = replicates, training_table
        self.degrees_of_freedom = manifest.uncertainty.degrees_of_freedom if manifest.uncertainty else 0
        self.shaping = np.array([column.characteristic for column in self.inputs.context], dtype=bool)
        self._own_factors = len(self.capabilities.noise) // 2 * bool(self.shaping.any())
        self.prediction_draws, self.summary_draws = serving_counts(
            self.capabilities.noise, self.capabilities.equal_weights
        )
        self.graph = upgraded(graph, manifest.format_version)
        self._outputs = Outputs(self.graph, self.capabilities.link, self.capabilities.equal_weights)
        self._given = {}

    def replicate(self, number: int) -> "Engine":
        """With one of the stored replicates in place of the estimates."""
        assert self.replicates is not None
        other = copy(self)
        other.prediction_draws = max(self.prediction_draws // _REPLICATE_SAVING, 1)
        other._given = {"parameters": self.replicates[number], "draws": self.noise(other.prediction_draws)}
        if (calibration := self.manifest.calibration) and calibration.replicate_offsets:
            other._given["offsets"] = np.array(calibration.replicate_offsets[number])
        return other

    def noise(self, count: int) -> np.ndarray:
        return serving_noise(self.capabilities.noise, count if self.capabilities.noise else 1)

    def stored_noise(self) -> np.ndarray:
        """Return the noise [S,R] behind predictions. It is the graph's own, so no later SciPy can change it."""
        return self._outputs.runtime.default("draws")

    def elements(self, slots: int, draws: int | None = None) -> int:
        """About how many numbers the prediction of one task holds. Tasks may share their factors."""
        return (slots + self._own_factors) * (draws or self.prediction_draws)

    def run(
        self, outputs: tuple[str, ...], choices: Choices, tasks: np.ndarray, **given: np.ndarray
    ) -> list[np.ndarray]:
        """The outputs for some tasks, each with one row per task."""
        arrays = {name: getattr(choices, name)[tasks] for name in ("attributes", "context", "available", "codes")}
        return self.of_people(outputs, **arrays | given)

    def of_people(self, outputs: tuple[str, ...], context: np.ndarray, **given: np.ndarray) -> list[np.ndarray]:
        """Outputs that need no more than the characteristics and what else is given."""
        given, rows = {"context": context} | self._given | given, len(context)
        found = self._outputs.run(outputs, given)
        arrays = (found[name] for name in outputs)
        return [array if len(array) == rows else np.broadcast_to(array, (rows, *array.shape[1:])) for array in arrays]

    def check_finite(self, choices: Choices, tasks: np.ndarray, values: np.ndarray, terms: bool = True) -> None:
        """Refuse tasks with no finite answer, naming the term at fault where there is one."""
        if np.isfinite(values).all():
            return
        if terms:
            self.design.checked_terms(choices)
        broken = np.zeros(len(choices), dtype=bool)
        broken[tasks] = ~np.isfinite(values).reshape(len(tasks), -1).all(axis=1)
        raise InputError("not_finite", f"The model has no finite answer in {choices.tasks.name(broken)}.")


def chunk_size(elements_each: int) -> int:
    return max(1, _CHUNK_ELEMENTS // max(elements_each, _SMALLEST_ITEM))


def in_chunks(work: Callable[[np.ndarray], T], items: np.ndarray, elements_each: int) -> Iterator[T]:
    """`work` on consecutive chunks of `items`, in order, a few at a time in parallel."""
    size = chunk_size(elements_each)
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
