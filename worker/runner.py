"""Claim a job, hand it to a job process, and keep its lease while that works."""

import logging
import threading
import time
from contextlib import suppress

import psutil

from ..services.database import DatabaseDown
from ..services.jobs.leases import Lease
from ..services.jobs.sweep import publish_due
from ..services.logs import job_id
from ..services.wiring import Services
from .pool import Pool
from .processes import ChildEndedError
from .starting import Started

_RENEWAL_SECONDS = 0.5  # A cancel is seen at the next renewal.
_USABLE_MEMORY = 0.9

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, services: Services, pool: Pool, stopping: threading.Event) -> None:
        self._settings = services.settings
        self._database = services.database
        self._wake = services.queues.wake
        self._pool = pool
        self._stopping = stopping
        share = _USABLE_MEMORY * psutil.virtual_memory().total / 2**20 / self._settings.concurrency
        self._megabytes = self._settings.job_megabytes or share

    def run(self, job: str) -> None:
        """A job is claimed only once a process is ready for it. If none can be, it stays queued for other workers."""
        job_id.set(job)
        if not (process := self._pool.take()):
            return
        reusable = True
        try:
            if lease := Lease.claim(self._database, job, self._settings.lease_seconds):
                logger.info("Job %s started, attempt %d.", job, lease.attempt)
                reusable = False  # If supervising raises, the process may still be working on the job.
                reusable = self._supervise(process, lease)
                logger.info("Job %s left this worker.", job)
        except DatabaseDown as error:
            logger.warning("Job %s is left to the sweeper, since the database failed: %s", job, error)
        finally:
            if reusable:
                self._pool.give_back(process)
            else:
                self._pool.replace(process)
        with suppress(*DatabaseDown):
            publish_due(self._database, self._wake)  # Its children or its parent need not wait for the sweeper.

    def _supervise(self, process: Started, lease: Lease) -> bool:
        """Return whether the process finished by itself, and so can take another job."""
        deadline = time.monotonic() + self._settings.job_deadline_seconds
        process.child.send(job=lease.job, attempt=lease.attempt)
        held = True
        try:
            while not process.child.receive(_RENEWAL_SECONDS):
                # A process whose lease is lost has had a moment to finish, or to notice by itself.
                if not held or self._interrupt(process, lease, deadline):
                    return False
                with suppress(*DatabaseDown):  # The lease outlasts a short outage.
                    held = lease.renew(self._settings.lease_seconds)
        except ChildEndedError, psutil.NoSuchProcess:
            lease.give_up(self._settings.max_attempts)
            return False
        return True

    def _interrupt(self, process: Started, lease: Lease, deadline: float) -> bool:
        """End the attempt if it must not go on, and return whether it was ended."""
        if self._stopping.is_set():
            lease.release()
        elif time.monotonic() > deadline:
            lease.fail("deadline", f"The job ran for over {self._settings.job_deadline_seconds:g} seconds.")
        elif psutil.Process(process.greeting["pid"]).memory_info().rss > self._megabytes * 2**20:
            detail = f"The job needed over {self._megabytes:,.0f} MiB of memory. Use fewer rows, terms or draws."
            lease.fail("out_of_memory", detail)
        else:
            return False
        return True
