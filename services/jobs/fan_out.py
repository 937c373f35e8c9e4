"""A job that needs many fits never waits for them, or one worker would deadlock.

It inserts child rows and gives up its slot. Once they have all ended it is queued again, and carries on from them.
"""

from typing import Any
from uuid import uuid4

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import aliased

from ..database import Database, Now
from ..tables import UNFINISHED, Job
from .leases import Lease


def children(lease: Lease) -> list[Job]:
    with lease.database.read() as session:
        return list(session.scalars(select(Job).where(Job.parent == lease.job).order_by(Job.part)))


def delegate(lease: Lease, kind: str, requests: list[dict[str, Any]], parts: int) -> None:
    """`parts` is the number of fits in the whole job, for its progress."""
    with lease.holding() as (session, job):
        first = session.scalar(select(func.count()).where(Job.parent == job.id)) or 0
        added = [
            Job(id=uuid4().hex, kind=kind, request=request, dataset=job.dataset, parent=job.id, part=part)
            for part, request in enumerate(requests, first)
        ]
        session.add_all(added)
        job.status, job.stage, job.parts = "waiting", f"fitting {first + len(added)} models", parts


def resume_parents(database: Database) -> None:
    """Bring waiting jobs' progress up to date, and queue those whose children have all ended."""
    child = aliased(Job)
    waiting, own = update(Job).where(Job.status == "waiting"), child.parent == Job.id
    done = select(func.sum(child.progress)).where(own).scalar_subquery()
    busy = exists().where(own, child.status.in_(UNFINISHED))
    with database.write() as session:
        session.execute(waiting.values(progress=done / Job.parts))
        session.execute(waiting.where(~busy).values(status="queued", publish_at=Now(), publications=0))
