"""Keep models ready to answer, with no word from the database. `refresh` keeps refs in step with it."""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from ..models.errors import TastemixError
from ..models.model import Model
from .database import DatabaseDown
from .datasets import Datasets
from .registry import DEFAULT, LATEST, Registry
from .tables import Version


@dataclass
class Served:
    ref: str  # The exact version, such as `name:3`.
    model: Model
    training_rows: int
    last_used: float = 0.0

    @property
    def megabytes(self) -> float:
        replicates = self.model.engine.replicates
        replicate_bytes = 0 if replicates is None else replicates.nbytes
        return (len(self.model.graph) + replicate_bytes) / 2**20


class _Entry(NamedTuple):
    """An entry says what a ref meant at one revision of the registry."""

    served: Served
    revision: int


class ModelCache:
    def __init__(self, registry: Registry, datasets: Datasets, most_models: int, most_megabytes: float) -> None:
        self._registry = registry
        self._datasets = datasets
        self._most_models = most_models
        self._most_megabytes = most_megabytes
        self._refs: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def ready(self, ref: str) -> Served | None:
        """Return a loaded model, but never for `@latest`: a caller who saw a job succeed expects its version."""
        entry = self._refs.get(ref)
        if entry is None or ref.endswith(f"@{LATEST}"):
            return None
        entry.served.last_used = time.monotonic()
        return entry.served

    def get(self, ref: str) -> Served:
        if served := self.ready(ref):
            return served
        try:
            return self._resolve(ref)
        except DatabaseDown:
            if ref not in self._refs:
                raise
            return self._refs[ref].served

    def loaded(self) -> list[Served]:
        """List the models in memory, the least recently used first."""
        entries = list(self._refs.values())  # Another thread may change the dictionary.
        by_version = {entry.served.ref: entry.served for entry in entries}
        return sorted(by_version.values(), key=lambda served: served.last_used)

    def refresh(self) -> None:
        """A ref answers with its old version until the new one has loaded."""
        revision = self._registry.revision()
        for ref in list(self._refs):
            entry = self._refs.get(ref)
            if entry is not None and entry.revision != revision:
                try:
                    self._resolve(ref)
                except TastemixError:
                    self._refs.pop(ref, None)

    def _resolve(self, ref: str) -> Served:
        """Look a ref up in the registry, and note its model under every ref that means the same version."""
        revision = self._registry.revision()
        version = self._registry.resolve(ref)
        refs = [ref, version.ref]
        for alias in version.aliases:
            refs.append(f"{version.name}@{alias.alias}")
            if alias.alias == DEFAULT:
                refs.append(version.name)
        with self._lock:
            entry = self._refs.get(version.ref)
            served = self._load(version) if entry is None else entry.served
            self._refs = self._refs | dict.fromkeys(refs, _Entry(served, revision))
            self._make_room()
        return served

    def _load(self, version: Version) -> Served:
        dataset = self._datasets.stored(version.dataset)
        model = self._registry.load(version, lambda: self._datasets.read(dataset))
        return Served(version.ref, model, training_rows=dataset.rows, last_used=time.monotonic())

    def _make_room(self) -> None:
        kept = self.loaded()
        while len(kept) > 1 and self._is_too_much(kept):
            oldest = kept.pop(0)
            self._refs = {ref: entry for ref, entry in self._refs.copy().items() if entry.served is not oldest}

    def _is_too_much(self, models: list[Served]) -> bool:
        megabytes = sum(served.megabytes for served in models)
        return len(models) > self._most_models or megabytes > self._most_megabytes
