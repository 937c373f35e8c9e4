"""Claim a job, hand it to a child process, and keep its lease while the child works."""

import logging
import select
import subprocess
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from sqlalchemy.exc import OperationalError

from ..services.jobs.leases import Lease
from ..services.jobs.sweep import publish_due
from ..services.wiring import Services
from .processes import spawn

_RENEWAL_SECONDS = 0.5  # also how soon a cancel is seen

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, services: Services) -> None:
        self._database, self._settings, self._wake = services.database, services.settings, services.broker.wake
        self.stopping = threading.Event()
        self._idle: SimpleQueue[subprocess.Popen[str]] = SimpleQueue()
        for _ in range(self._settings.concurrency):
            self._idle.put(self._new_child())

    def _new_child(self) -> subprocess.Popen[str]:
        return spawn("tastemix.worker.child", self._settings, stdout=subprocess.PIPE)

    def run(self, job: str) -> None:
        if self.stopping.is_set() or not (lease := Lease.claim(self._database, job, self._settings.lease_seconds)):
            return
        logger.info("Job %s started, attempt %d.", job, lease.attempt)
        child, reusable = self._idle.get(), False
        try:
            if child.poll() is not None:
                child = self._new_child()
            reusable = self._supervise(child, lease)
        finally:
            if not reusable:
                _end(child)
            self._idle.put(child if reusable or self.stopping.is_set() else self._new_child())
        logger.info("Job %s left this worker.", job)
        publish_due(self._database, self._wake)  # its new children or its parent, sooner than the sweeper would

    def _supervise(self, child: subprocess.Popen[str], lease: Lease) -> bool:
        """Returns whether the child finished by itself, and so can take another job."""
        assert child.stdin and child.stdout
        settings, started = self._settings, time.monotonic()
        with suppress(BrokenPipeError):  # a dead child shows below
            child.stdin.write(f"{lease.job} {lease.attempt}\n")
        held = True
        while not select.select([child.stdout], [], [], _RENEWAL_SECONDS)[0]:
            if not held:  # it has had a moment to finish or to notice by itself
                return False
            if self.stopping.is_set():
                lease.release()
                return False
            if time.monotonic() - started > settings.job_deadline_seconds:
                lease.fail("deadline", f"The job ran for over {settings.job_deadline_seconds:g} seconds.")
                return False
            with suppress(OperationalError):  # the lease outlasts a short outage
                held = lease.renew(settings.lease_seconds)
        if child.stdout.readline():
            return True
        lease.give_up(settings.max_attempts)
        return False

    def close(self) -> None:
        while not self._idle.empty():
            _end(self._idle.get())


def _end(child: subprocess.Popen[str]) -> None:
    child.kill()
    child.wait()
