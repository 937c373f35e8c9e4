"""A lease is a worker's hold on a job. Every write is fenced: it counts only while that attempt is the running one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, func, select, update
from sqlalchemy.orm import Session

from ...models.errors import Problem
from ..database import Database, Now
from ..tables import Job


class LeaseLostError(Exception):
    """The job was cancelled, or another worker has it."""


@dataclass(frozen=True)
class Lease:
    database: Database
    job: str
    attempt: int

    @classmethod
    def claim(cls, database: Database, job: str, seconds: float) -> Lease | None:
        """Of all who try, one gets a queued job."""
        taken = update(Job).where(Job.id == job, Job.status == "queued")
        taken = taken.values(
            status="running",
            attempt=Job.attempt + 1,
            lease_until=Now() + seconds,
            started_at=func.coalesce(Job.started_at, Now()),
        )
        with database.write() as session:
            attempt = session.scalar(taken.returning(Job.attempt))
        return None if attempt is None else cls(database, job, attempt)

    @property
    def folder(self) -> str:
        """This attempt writes its files here, apart from any other's."""
        return f"jobs/{self.job}/{self.attempt}"

    @property
    def _held(self) -> ColumnElement[bool]:
        return and_(Job.id == self.job, Job.attempt == self.attempt, Job.status == "running")

    @contextmanager
    def holding(self) -> Iterator[tuple[Session, Job]]:
        """Open a transaction with the job's row locked, so that nobody takes or cancels it part-way."""
        with self.database.write() as session:
            job = session.scalar(select(Job).where(self._held).with_for_update())
            if job is None:
                raise LeaseLostError
            yield session, job

    def _set(self, **values: Any) -> bool:
        """Update the job, and say whether this attempt still held it."""
        with self.database.write() as session:
            return session.scalar(update(Job).where(self._held).values(values).returning(Job.id)) is not None

    def renew(self, seconds: float) -> bool:
        return self._set(lease_until=Now() + seconds)

    def report(self, progress: float, stage: str) -> bool:
        return self._set(progress=progress, stage=stage)

    def fail(self, code: str, detail: str) -> bool:
        return self._set(**failed(code, detail))

    def release(self) -> bool:
        """Hand the job back, through no fault of its own."""
        return self._set(**requeued())

    def give_up(self, max_attempts: int, cause: Problem | None = None) -> None:
        """The process that ran the job died, or is about to."""
        lose(self.database, self._held, max_attempts, cause)

    @contextmanager
    def succeeding(self) -> Iterator[tuple[Session, Job]]:
        """What the block writes and the job's success are one transaction."""
        with self.holding() as (session, job):
            yield session, job
            job.status = "succeeded"
            job.progress = 1.0
            job.stage = None
            job.finished_at = Now()


def failed(code: str, detail: str) -> dict[str, Any]:
    return {"status": "failed", "error": {"code": code, "detail": detail}, "stage": None, "finished_at": Now()}


def cancelled() -> dict[str, Any]:
    return {"status": "cancelled", "stage": None, "finished_at": Now()}


def requeued() -> dict[str, Any]:
    return {"status": "queued", "progress": 0.0, "stage": None, "publish_at": Now(), "publications": 0}


def lose(database: Database, which: ColumnElement[bool], max_attempts: int, cause: Problem | None = None) -> None:
    """Requeue running jobs whose attempt is lost, or fail those that have lost too many."""
    if cause is None:
        detail = f"The job's process died or fell silent {max_attempts} times. The usual cause is too little memory."
        cause = Problem("worker_lost", detail)
    lost = update(Job).where(which).values(losses=Job.losses + 1)
    with database.write() as session:
        session.execute(lost.where(Job.losses + 1 >= max_attempts).values(failed(cause.code, cause.detail)))
        session.execute(lost.values(requeued()))
