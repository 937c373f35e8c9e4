"""Models ready to answer, with no word from the database. `refresh` keeps refs in step with it."""

import threading
import time
from dataclasses import dataclass

from ..models.errors import TastemixError
from ..models.model import Model
from .database import DatabaseDown
from .datasets import Datasets
from .registry import DEFAULT, LATEST, Registry
from .tables import Version


@dataclass
class Served:
    ref: str  # the exact version
    model: Model
    training_rows: int
    used: float = 0.0

    @property
    def megabytes(self) -> float:
        replicates = self.model.engine.replicates
        return (len(self.model.graph) + (0 if replicates is None else replicates.nbytes)) / 2**20


class ModelCache:
    def __init__(self, registry: Registry, datasets: Datasets, most_models: int, most_megabytes: float) -> None:
        self._registry, self._datasets = registry, datasets
        self._most_models, self._most_megabytes = most_models, most_megabytes
        self._refs: dict[str, tuple[Served, int]] = {}  # with the registry's revision at which that was true
        self._lock = threading.Lock()

    def ready(self, ref: str) -> Served | None:
        """Never `@latest`: a caller who saw a job succeed expects its version at once."""
        if (known := self._refs.get(ref)) is None or ref.endswith(f"@{LATEST}"):
            return None
        known[0].used = time.monotonic()
        return known[0]

    def get(self, ref: str) -> Served:
        try:
            return self.ready(ref) or self._resolve(ref)
        except DatabaseDown:
            if ref not in self._refs:
                raise
            return self._refs[ref][0]

    def loaded(self) -> list[Served]:
        """The least recently used first."""
        return sorted(
            {served.ref: served for served, _ in list(self._refs.values())}.values(), key=lambda one: one.used
        )

    def refresh(self) -> None:
        """A ref answers with its old version until the new one has loaded."""
        revision = self._registry.revision()
        for ref in list(self._refs):
            if self._refs.get(ref, (None, revision))[1] != revision:
                try:
                    self._resolve(ref)
                except TastemixError:
                    self._refs.pop(ref, None)

    def _resolve(self, ref: str) -> Served:
        revision, version = self._registry.revision(), self._registry.resolve(ref)
        aliases = [alias.alias for alias in version.aliases]
        refs = [
            ref,
            version.ref,
            *(f"{version.name}@{alias}" for alias in aliases),
            *[version.name] * (DEFAULT in aliases),
        ]
        with self._lock:
            served = known[0] if (known := self._refs.get(version.ref)) else self._load(version)
            self._refs = self._refs | dict.fromkeys(refs, (served, revision))
            self._make_room()
        return served

    def _load(self, version: Version) -> Served:
        dataset = self._datasets.stored(version.dataset)
        model = self._registry.load(version, lambda: self._datasets.read(dataset))
        return Served(version.ref, model, dataset.rows, time.monotonic())

    def _make_room(self) -> None:
        kept = self.loaded()
        while len(kept) > 1 and (
            len(kept) > self._most_models or sum(one.megabytes for one in kept) > self._most_megabytes
        ):
            oldest = kept.pop(0)
            self._refs = {ref: known for ref, known in self._refs.copy().items() if known[0] is not oldest}
