"""Models ready to answer. Versions never change, so only what a ref points to can go stale."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from ..models.model import Model
from .datasets import Datasets
from .registry import LATEST, Registry

_REF_SECONDS = 1.0


class Served(NamedTuple):
    ref: str  # the exact version
    model: Model


class ModelCache:
    def __init__(self, registry: Registry, datasets: Datasets, size: int) -> None:
        self._registry, self._datasets, self._size = registry, datasets, size
        self._models: OrderedDict[str, Served] = OrderedDict()  # the least recently resolved first
        self._refs: dict[str, tuple[str, float]] = {}  # ref to the version, and until when to believe it
        self._lock = threading.Lock()

    def ready(self, ref: str) -> Served | None:
        """The model, if it can be had without the database."""
        version, until = self._refs.get(ref, ("", 0))
        return self._models.get(version) if time.monotonic() < until else None

    def get(self, ref: str) -> Served:
        if served := self.ready(ref):
            return served
        refs, until = self._refs, time.monotonic() + _REF_SECONDS  # `forget_refs` may replace them meanwhile
        version = self._registry.resolve(ref)
        if not (served := self._models.get(version.ref)):
            served = Served(version.ref, self._registry.load(version, lambda: self._datasets.table(version.dataset)))
        with self._lock:
            self._models[version.ref] = served
            self._models.move_to_end(version.ref)
            if len(self._models) > self._size:
                self._models.popitem(last=False)
                self.forget_refs()
        if not ref.endswith(f"@{LATEST}"):  # a caller who saw a job succeed expects its version at once
            refs[ref] = version.ref, until
        return served

    def forget_refs(self) -> None:
        """Follow a change made through this process at once. Other processes follow within a second."""
        self._refs = {}
