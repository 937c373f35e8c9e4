"""Run a model's graph on checked tasks, in chunks that stay in the processor's cache."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..errors import InputError
from ..stored.manifest import Manifest
from ..stored.noise import serving_counts, serving_noise
from ..stored.upgrade import upgraded
from .outputs import Outputs

_CHUNK_ELEMENTS = 2**19
_FEWEST_ELEMENTS = 32  # A task is never much cheaper than this.
_THREADS = min(os.process_cpu_count() or 1, 8)
_CHUNKS_PER_WAVE = 8 * _THREADS

# Replicates take this many times fewer draws. They share them, so simulation error cancels from their spread.
_REPLICATE_SAVING = 4


class Engine:
    """A stored model that is ready to run: its graph, with what its manifest says about it."""

    def __init__(
        self, manifest: Manifest, graph: bytes, replicates: np.ndarray | None, training_table: Callable[[], Any] | None
    ) -> None:
        capabilities = manifest.capabilities
        self.manifest = manifest
        self.inputs = manifest.inputs
        self.capabilities = capabilities
        declared = {name: manifest.parameters[name].estimate for name in manifest.spec.parameters}
        self.design = Design(manifest.spec, manifest.inputs, declared)
        self.replicates = replicates
        self.classes = manifest.spec.model.latent_classes
        self.training_table = training_table
        self.prediction_draws, self.summary_draws = serving_counts(capabilities.noise, capabilities.equal_weights)

        # Which context columns [C] are characteristics. Without any, all tasks share their factors.
        self.is_characteristic = np.array([column.characteristic for column in self.inputs.context], dtype=bool)
        rough_factor_count = len(capabilities.noise) // 2
        self._factors_per_task = rough_factor_count if self.is_characteristic.any() else 0

        self.graph = upgraded(graph, manifest.format_version)
        self._outputs = Outputs(self.graph, capabilities.link, capabilities.equal_weights)
        self._replicate_inputs: dict[str, np.ndarray] = {}

    def replicated_inputs(self) -> dict[str, np.ndarray]:
        """Return the graph's inputs that differ between the stored replicates, with a row for each."""
        assert self.replicates is not None
        calibration = self.manifest.calibration
        if calibration and calibration.replicate_offsets:
            return {"parameters": self.replicates, "offsets": np.array(calibration.replicate_offsets)}
        return {"parameters": self.replicates}

    def replicate(self, number: int) -> Engine:
        """Return a copy that has one of the stored replicates in place of the estimates."""
        return self.varied({name: rows[number] for name, rows in self.replicated_inputs().items()})

    def varied(self, inputs: dict[str, np.ndarray]) -> Engine:
        """Return a copy that gives the graph these inputs, and takes fewer draws."""
        varied = copy(self)
        varied.prediction_draws = max(self.prediction_draws // _REPLICATE_SAVING, 1)
        varied._replicate_inputs = inputs | {"draws": self.noise(varied.prediction_draws)}
        return varied

    def default(self, name: str) -> np.ndarray:
        """Return the value that one of the graph's inputs takes when it is left out."""
        return self._outputs.runtime.default(name)

    def noise(self, count: int) -> np.ndarray:
        """Return the noise [S,R] of `count` draws, or of a single draw for a model that takes no noise."""
        return serving_noise(self.capabilities.noise, count if self.capabilities.noise else 1)

    def stored_noise(self) -> np.ndarray:
        """Return the noise [S,R] behind predictions. It is the graph's own, so no later SciPy can change it."""
        return self.default("draws")

    def prediction_noise(self) -> np.ndarray:
        """Return the noise [S,R] that this engine runs on when it is given none."""
        return self._replicate_inputs["draws"] if self._replicate_inputs else self.stored_noise()

    def classes_of(self, noise: np.ndarray) -> np.ndarray:
        """Return the latent class [R] of each draw that this noise gives, or [1] for a model that has no classes."""
        if self.classes > 1 and len(noise):
            return (noise[0] * self.classes).astype(int)
        return np.arange(self.classes)

    def elements(self, slots: int, draws: int | None = None) -> int:
        """Estimate how many numbers the prediction of one task holds."""
        if draws is None:
            draws = self.prediction_draws
        nests = self.capabilities.channels - 1
        return (slots * self.capabilities.leaves + nests + self._factors_per_task) * draws

    def run(
        self, outputs: tuple[str, ...], choices: Choices, tasks: np.ndarray, **given: np.ndarray
    ) -> list[np.ndarray]:
        """Return the outputs for some tasks, each with one row per task. `given` adds or replaces inputs."""
        inputs = {
            "attributes": choices.attributes[tasks],
            "context": choices.context[tasks],
            "available": choices.available[tasks],
            "codes": choices.codes[tasks],
            **given,
        }
        if choices.memberships is not None:
            inputs["added_nests"] = choices.memberships.nests[tasks]
            inputs["added_allocations"] = choices.memberships.allocations[tasks]
        return self.run_on_arrays(outputs, **inputs)

    def run_on_arrays(self, outputs: tuple[str, ...], context: np.ndarray, **given: np.ndarray) -> list[np.ndarray]:
        """Run the graph on the context [N,C] and the `given` inputs. Each output has N rows."""
        by_name = self._outputs.run(outputs, {"context": context, **self._replicate_inputs, **given})
        rows = len(context)
        arrays = []
        for name in outputs:
            array = by_name[name]
            if len(array) != rows:  # An output that is the same for every task may have one row.
                array = np.broadcast_to(array, (rows, *array.shape[1:]))
            arrays.append(array)
        return arrays

    def check_finite(self, choices: Choices, tasks: np.ndarray, values: np.ndarray, terms: bool = True) -> None:
        """Refuse tasks with no finite answer. With `terms`, name the term at fault where there is one."""
        if np.isfinite(values).all():
            return
        if terms:
            self.design.check(choices)
        broken = np.zeros(len(choices), dtype=bool)
        broken[tasks] = ~np.isfinite(values).reshape(len(tasks), -1).all(axis=1)
        raise InputError("not_finite", f"The model has no finite answer in {choices.tasks.name(broken)}.")


def chunk_size(elements_each: int) -> int:
    """Return how many items make a chunk, if each holds this many numbers."""
    return max(1, _CHUNK_ELEMENTS // max(elements_each, _FEWEST_ELEMENTS))


def in_chunks[T](work: Callable[[np.ndarray], T], items: np.ndarray, elements_each: int) -> Iterator[T]:
    """Yield the results of `work` on consecutive chunks of `items`, in order.

    Chunks run in parallel, one wave at a time, so that finished ones do not pile up.
    """
    size = chunk_size(elements_each)
    if len(items) <= size:
        yield work(items)
        return
    starts = range(0, len(items), size)
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(0, len(starts), _CHUNKS_PER_WAVE):
            wave = [items[start : start + size] for start in starts[first : first + _CHUNKS_PER_WAVE]]
            yield from pool.map(work, wave)


def joined(work: Callable[[np.ndarray], list[np.ndarray]], items: np.ndarray, elements_each: int) -> list[np.ndarray]:
    """Run `work` in chunks, and concatenate each of the arrays that it returns."""
    by_chunk = in_chunks(work, items, elements_each)
    return [np.concatenate(parts) for parts in zip(*by_chunk, strict=True)]
