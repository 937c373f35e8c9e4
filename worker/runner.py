"""Claim a job, hand it to a child process, and keep its lease while the child works."""

import logging
import select
import subprocess
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

import psutil

from ..services.database import DatabaseDown
from ..services.jobs.leases import Lease
from ..services.jobs.sweep import publish_due
from ..services.logs import job_id
from ..services.wiring import Services
from .processes import HAS_GPU, NO_GPU, OVER, spawn

_RENEWAL_SECONDS = 0.5  # also how soon a cancel is seen
_USABLE_MEMORY = 0.9

Child = subprocess.Popen[bytes]

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, services: Services) -> None:
        settings = self._settings = services.settings
        self._database, self._wake = services.database, services.queues.wake
        share = _USABLE_MEMORY * psutil.virtual_memory().total / 2**20 / settings.concurrency
        self._megabytes = settings.job_megabytes or share
        self.stopping = threading.Event()
        self._idle: SimpleQueue[Child] = SimpleQueue()
        children = [self._new_child() for _ in range(settings.concurrency)]
        self.has_gpu = _reply(children[0], None) == HAS_GPU
        for child in children:
            self._idle.put(child)

    def _new_child(self) -> Child:
        return spawn("tastemix.worker.child", self._settings, stdout=subprocess.PIPE)

    def run(self, job: str) -> None:
        job_id.set(job)
        try:
            if not self.stopping.is_set() and (lease := Lease.claim(self._database, job, self._settings.lease_seconds)):
                self._attempt(lease)
                publish_due(self._database, self._wake)  # its children or its parent, sooner than the sweeper would
        except DatabaseDown as error:
            logger.warning("Job %s is left to the sweeper, since the database failed: %s", job, error)

    def _attempt(self, lease: Lease) -> None:
        logger.info("Job %s started, attempt %d.", lease.job, lease.attempt)
        child, reusable = self._idle.get(), False
        try:
            if child.poll() is not None:
                child = self._new_child()
            reusable = self._supervise(child, lease)
        finally:
            if not reusable:
                _end(child)
            self._idle.put(child if reusable or self.stopping.is_set() else self._new_child())
        logger.info("Job %s left this worker.", lease.job)

    def _supervise(self, child: Child, lease: Lease) -> bool:
        """Returns whether the child finished by itself, and so can take another job."""
        assert child.stdin
        settings, started = self._settings, time.monotonic()
        with suppress(BrokenPipeError):  # a dead child shows below
            child.stdin.write(f"{lease.job} {lease.attempt}\n".encode())
        held = True
        while (reply := _reply(child, _RENEWAL_SECONDS)) in (None, HAS_GPU, NO_GPU):
            if not held:  # it has had a moment to finish or to notice by itself
                return False
            if self.stopping.is_set():
                lease.release()
                return False
            if time.monotonic() - started > settings.job_deadline_seconds:
                lease.fail("deadline", f"The job ran for over {settings.job_deadline_seconds:g} seconds.")
                return False
            if _megabytes(child) > self._megabytes:
                detail = f"The job needed over {self._megabytes:,.0f} MiB of memory. Use fewer rows, terms or draws."
                lease.fail("out_of_memory", detail)
                return False
            with suppress(*DatabaseDown):  # the lease outlasts a short outage
                held = lease.renew(settings.lease_seconds)
        if reply != OVER:
            lease.give_up(settings.max_attempts)
        return reply == OVER

    def close(self) -> None:
        while not self._idle.empty():
            _end(self._idle.get())


def _reply(child: Child, seconds: float | None) -> bytes | None:
    """None if the time runs out, and empty if the child has died."""
    assert child.stdout
    return child.stdout.read(1) if select.select([child.stdout], [], [], seconds)[0] else None


def _megabytes(child: Child) -> float:
    return psutil.Process(child.pid).memory_info().rss / 2**20


def _end(child: Child) -> None:
    child.kill()
    child.wait()
