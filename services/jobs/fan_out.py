"""A job that has many parts never waits for them, or one worker would deadlock.

It inserts child rows and gives up its slot. Once they have all ended it is queued again, and carries on from them.
"""

from typing import Any
from uuid import uuid4

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import aliased

from ..database import Database, Now
from ..tables import UNFINISHED, Job
from .leases import Lease, cancelled


def children(lease: Lease) -> list[Job]:
    with lease.database.read() as session:
        return list(session.scalars(select(Job).where(Job.parent == lease.job).order_by(Job.part)))


def delegate(lease: Lease, kind: str, requests: list[dict[str, Any]], parts: int, stage: str) -> None:
    """Insert a child for each request, and wait. `parts` counts the children of the whole job, for its progress."""
    with lease.holding() as (session, job):
        first = session.scalar(select(func.count()).where(Job.parent == job.id)) or 0
        inherited = {"dataset": job.dataset, "version": job.version, "device": job.device, "parent": job.id}
        session.add_all(
            Job(id=uuid4().hex, kind=kind, request=request, part=part, **inherited)
            for part, request in enumerate(requests, first)
        )
        job.status = "waiting"
        job.stage = stage
        job.parts = parts


def parent_of(lease: Lease, job: Job) -> Job:
    with lease.database.read() as session:
        return session.get_one(Job, job.parent)


def cancel_siblings(lease: Lease) -> None:
    """Cancel the parts that have not started, when one part's failure dooms the whole."""
    with lease.holding() as (session, job):
        session.execute(update(Job).where(Job.parent == job.parent, Job.status == "queued").values(cancelled()))


def resume_parents(database: Database) -> None:
    """Bring waiting jobs' progress up to date, and queue those whose children have all ended."""
    child = aliased(Job)
    is_its_child = child.parent == Job.id
    done = select(func.sum(child.progress)).where(is_its_child).scalar_subquery()
    busy = exists().where(is_its_child, child.status.in_(UNFINISHED))
    waiting = update(Job).where(Job.status == "waiting")
    with database.read() as session:
        if not session.scalar(select(exists().where(Job.status == "waiting"))):
            return
    with database.write() as session:
        session.execute(waiting.values(progress=done / Job.parts))
        session.execute(waiting.where(~busy).values(status="queued", publish_at=Now(), publications=0))
