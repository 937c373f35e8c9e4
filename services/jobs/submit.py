"""Jobs as users see them: submit, look up, cancel."""

import json
from uuid import uuid4

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from .. import datasets
from ..database import Database, Now, Page
from ..errors import ConflictError, NotFoundError
from ..tables import UNFINISHED, Job
from .requests import AnyRequest, JobView, Status
from .sweep import FIRST_RETRY_SECONDS


class Jobs:
    def __init__(self, database: Database, tables: datasets.Datasets) -> None:
        self._database, self._datasets = database, tables

    def submit(self, request: AnyRequest, idempotency_key: str | None = None) -> JobView:
        """Check the request against its data, and commit it. The caller then wakes a worker."""
        document = request.model_dump(mode="json")
        same_key = select(Job).where(Job.idempotency_key == idempotency_key)
        with self._database.read() as session:
            job = session.scalar(same_key) if idempotency_key else None
        if job is None:
            request.check(self._datasets.table(request.dataset))
            row = {"id": uuid4().hex, "kind": request.kind, "request": document, "dataset": request.dataset}
            row |= {"idempotency_key": idempotency_key, "publish_at": Now() + FIRST_RETRY_SECONDS}
            with self._database.write() as session:
                datasets.find(session, request.dataset, lock=True)
                inserted = self._database.insert(Job).values(row).on_conflict_do_nothing().returning(Job)
                job = session.scalar(inserted) or session.scalars(same_key).one()
        if json.dumps(job.request) != json.dumps(document):
            raise ConflictError(
                "idempotency_key_reused", f"This Idempotency-Key belongs to job {job.id}, whose request differs."
            )
        return JobView.model_validate(job)

    def get(self, key: str) -> JobView:
        with self._database.read() as session:
            return JobView.model_validate(_find(session, key))

    def succeeded(self, key: str) -> JobView:
        if (job := self.get(key)).status != "succeeded":
            raise ConflictError("not_succeeded", f"The job is {job.status}. Only one that succeeded has an output.")
        return job

    def page(self, offset: int, limit: int, status: Status | None, parent: str | None = None) -> Page[JobView]:
        query = select(Job).where(Job.parent == parent).order_by(Job.created_at.desc(), Job.id)
        if status:
            query = query.where(Job.status.in_([status, "waiting"] if status == "running" else [status]))
        return self._database.page(query, offset, limit, JobView.model_validate)

    def cancel(self, key: str) -> JobView:
        """A running job's worker sees this when it next renews its lease, and can write nothing meanwhile."""
        with self._database.write() as session:
            cancel = (
                update(Job).where(Job.status.in_(UNFINISHED)).values(status="cancelled", stage=None, finished_at=Now())
            )
            session.execute(cancel.where(Job.id == key))
            session.execute(cancel.where(Job.parent == key))  # second, so that it sees children added meanwhile
            job = _find(session, key)
        if job.status != "cancelled":
            raise ConflictError("job_finished", f"The job has already {job.status}.")
        return JobView.model_validate(job)


def _find(session: Session, key: str) -> Job:
    if job := session.get(Job, key):
        return job
    raise NotFoundError("job_not_found", f"There is no job '{key}'. GET /jobs lists them.")
