"""Submit, look up and cancel jobs, as users see them."""

import logging
import posixpath
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BaseModel, BeforeValidator, ConfigDict
from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from ...models.errors import InputError
from ...models.stored.manifest import Notice
from .. import datasets, registry
from ..database import Database, Now, Page
from ..errors import BusyError, ConflictError, NotFoundError
from ..orphans import Orphans
from ..tables import UNFINISHED, Job
from .leases import cancelled
from .queues import Queues
from .requests import AnyRequest, Stored
from .retries import is_a_retry
from .sweep import FIRST_RETRY_SECONDS

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

logger = logging.getLogger(__name__)


def _shown_status(status: str) -> str:
    """To a user, a job that waits for its children is running."""
    return "running" if status == "waiting" else status


class JobView(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)

    id: str
    kind: str
    name: str | None
    parent: str | None
    """The search, comparison or batch that this job is a part of."""
    status: Annotated[Status, BeforeValidator(_shown_status)]
    progress: float
    """From 0 to 1."""
    stage: str | None
    """What it is doing, or that no worker is alive to do it."""
    error: Notice | None
    result: dict[str, Any] | None
    model: str | None
    """The version that it registered."""
    dataset: str | None
    attempt: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Jobs:
    def __init__(self, database: Database, stored: Stored, queues: Queues, orphans: Orphans, most_queued: int) -> None:
        self._database = database
        self._stored = stored
        self._queues = queues
        self._orphans = orphans
        self._most_queued = most_queued

    def submit(self, request: AnyRequest, idempotency_key: str | None = None) -> JobView:
        """Check the request against its data, and commit it. The caller then wakes a worker."""
        job = None
        with self._database.read() as session:
            if idempotency_key:
                job = session.scalar(_with_key(idempotency_key))
            if job is None:
                self._check_room(session)
        if job is None:
            job = self._accept(request, idempotency_key)
        if idempotency_key and not is_a_retry(job, request):
            detail = f"This Idempotency-Key belongs to job {job.id}, whose request differs."
            raise ConflictError("idempotency_key_reused", detail)
        return self._view(job)

    def _accept(self, request: AnyRequest, idempotency_key: str | None) -> Job:
        document = request.model_dump(mode="json")
        as_written = request.model_dump(mode="json", exclude_unset=True)
        needs = request.check(self._stored)
        if needs.device == "cuda" and not self._queues.workers()["gpu"]:
            detail = "estimation.device is 'cuda', but no GPU worker is alive. Start one, or use 'auto'."
            raise InputError("no_gpu", detail)
        insert = self._database.insert(Job).values(
            id=uuid4().hex,
            kind=request.kind,
            request=document,
            written_request=as_written,
            dataset=request.dataset,
            version=needs.version,
            device=needs.device,
            idempotency_key=idempotency_key,
            publish_at=Now() + FIRST_RETRY_SECONDS,
        )
        with self._database.write() as session:
            # Both are locked, so that neither is deleted before the job shows that it needs them.
            if needs.version:
                registry.find(session, needs.version, lock=True)
            if request.dataset:
                datasets.find(session, request.dataset, lock=True)
            job = session.scalar(insert.on_conflict_do_nothing().returning(Job))
            if job is None:  # A request with the same key came in between.
                job = session.scalars(_with_key(idempotency_key)).one()
        logger.info("Job %s was accepted.", job.id, extra={"fields": {"job_id": job.id, "kind": job.kind}})
        return job

    def _check_room(self, session: Session) -> None:
        unfinished = select(func.count()).where(Job.status.in_(UNFINISHED), Job.parent.is_(None))
        if (session.scalar(unfinished) or 0) >= self._most_queued:
            detail = f"{self._most_queued:,} jobs are waiting, which is the limit. Try again later, or cancel some."
            raise BusyError("queue_full", detail)

    def _view(self, job: Job) -> JobView:
        view = JobView.model_validate(job)
        if job.status in ("queued", "waiting"):
            queue = self._queues.queue_for(job.device)
            if not self._queues.workers()[queue]:
                view.stage = f"waiting: no {queue.upper()} worker is alive"
        return view

    def _row(self, key: str) -> Job:
        with self._database.read() as session:
            return _find(session, key)

    def get(self, key: str) -> JobView:
        return self._view(self._row(key))

    def succeeded(self, key: str) -> Job:
        job = self._row(key)
        if job.status != "succeeded":
            detail = f"The job's status is {_shown_status(job.status)}. Only one that succeeded has an output."
            raise ConflictError("not_succeeded", detail)
        return job

    def page(self, offset: int, limit: int, status: Status | None, parent: str | None = None) -> Page[JobView]:
        query = select(Job).where(Job.parent == parent).order_by(Job.created_at.desc(), Job.id)
        if status == "running":
            query = query.where(Job.status.in_(["running", "waiting"]))
        elif status:
            query = query.where(Job.status == status)
        return self._database.page(query, offset, limit, self._view)

    def counts(self) -> list[tuple[str, str, int]]:
        """Count the jobs of each kind and status."""
        query = select(Job.kind, Job.status, func.count()).group_by(Job.kind, Job.status)
        with self._database.read() as session:
            return [(kind, status, count) for kind, status, count in session.execute(query)]

    def cancel(self, key: str) -> JobView:
        """A running job's worker sees this when it next renews its lease, and can write nothing meanwhile."""
        with self._database.write() as session:
            cancel = update(Job).where(Job.status.in_(UNFINISHED)).values(cancelled())
            session.execute(cancel.where(Job.id == key))
            session.execute(cancel.where(Job.parent == key))  # Children go second, to catch any added meanwhile.
            job = _find(session, key)
        if job.status != "cancelled":
            raise ConflictError("job_finished", f"The job has already {job.status}.")
        return self._view(job)

    def delete_output(self, key: str) -> None:
        with self._database.write() as session:
            job = _find(session, key, lock=True)
            folder = posixpath.dirname(output_path(job))
            job.output = None
            self._orphans.abandon(session, folder)
        self._orphans.remove(folder)


def _with_key(idempotency_key: str | None) -> Select[Any]:
    return select(Job).where(Job.idempotency_key == idempotency_key)


def output_path(job: Job) -> str:
    if job.output is None:
        raise NotFoundError("output_not_found", "The job has no file. Only a batch has one, until it is deleted.")
    return job.output


def _find(session: Session, key: str, lock: bool = False) -> Job:
    if job := session.get(Job, key, with_for_update=lock or None):
        return job
    raise NotFoundError("job_not_found", f"There is no job '{key}'. GET /jobs lists them.")
