"""A worker's job processes, one for each job that it may run at once. One that ends is replaced in the background."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from ..services.settings import Settings
from .processes import Message
from .starting import Started, Starter, StartError

_POLL_SECONDS = 0.2

logger = logging.getLogger(__name__)


class Pool:
    """The first process that starts decides whether the worker has a GPU. Each later one must then have it too."""

    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._needs_gpu = settings.queue == "gpu"
        self._starter = Starter("A job's process", "tastemix.worker.child", settings, stopping, self._check_gpu)
        self._starts = ThreadPoolExecutor(settings.concurrency)
        self._live: list[Started] = []
        self._idle: SimpleQueue[Started] = SimpleQueue()
        self._gpu_refusal: str | None = None
        self.has_gpu: bool | None = None
        for _ in range(settings.concurrency):
            self._starts.submit(self._add_process)

    @property
    def fault(self) -> str | None:
        """Say why no job can run, if none can."""
        return None if self._live else self._starter.fault

    def wait_for_start(self) -> None:
        """Wait for the first process, or for a fault. A worker for GPU jobs alone has no use without a GPU."""
        while not (self._live or self.fault):
            if self._gpu_refusal:
                raise StartError(self._gpu_refusal)
            time.sleep(_POLL_SECONDS / 10)

    def take(self) -> Started | None:
        """Wait for an idle process. Return None if there is a fault, or the worker is stopping."""
        while not (self.fault or self._stopping.is_set()):
            with suppress(Empty):
                process = self._idle.get(timeout=_POLL_SECONDS)
                if process.child.exit_code is None:
                    return process
                self.replace(process)
        return None

    def give_back(self, process: Started) -> None:
        self._idle.put(process)

    def replace(self, process: Started) -> None:
        process.child.stop()
        self._live.remove(process)
        if not self._stopping.is_set():
            self._starts.submit(self._add_process)

    def close(self) -> None:
        self._stopping.set()
        self._starts.shutdown()
        for process in list(self._live):
            process.child.stop()

    def _add_process(self) -> None:
        if process := self._starter.start():
            self._live.append(process)
            self._idle.put(process)

    def _check_gpu(self, greeting: Message) -> None:
        if (self._needs_gpu or self.has_gpu) and not greeting["has_gpu"]:
            self._gpu_refusal = f"This worker takes jobs for a GPU. {greeting['gpu_report']}"
            raise StartError(self._gpu_refusal)
        if self.has_gpu is None:
            self.has_gpu = greeting["has_gpu"]
            if greeting["gpu_report"]:
                logger.info(greeting["gpu_report"])
