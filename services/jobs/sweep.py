"""The sweep is the backstop for lost messages and dead workers. Any number of workers may sweep at once."""

from collections.abc import Callable

from sqlalchemy import and_, select, update

from ..database import Database, Now
from ..tables import Job
from .fan_out import resume_parents
from .leases import lose

FIRST_RETRY_SECONDS = 3
_LONGEST_RETRY_SECONDS = 60
_MOST_DOUBLINGS = 10
_MOST_AT_ONCE = 100


def sweep(database: Database, wake: Callable[[str], bool], max_attempts: int) -> None:
    lose(database, and_(Job.status == "running", Job.lease_until < Now()), max_attempts)
    publish_due(database, wake)


def publish_due(database: Database, wake: Callable[[str], bool]) -> None:
    """Wake workers for parents whose children have ended, and for jobs whose message may be lost."""
    resume_parents(database)
    due = select(Job.id, Job.publications).where(Job.status == "queued", Job.publish_at <= Now())
    with database.read() as session:
        waiting = session.execute(due.order_by(Job.created_at, Job.part).limit(_MOST_AT_ONCE)).all()
    for job, publications in waiting:
        if not wake(job):
            return
        doublings = min(publications + 1, _MOST_DOUBLINGS)
        pause = min(FIRST_RETRY_SECONDS * 2**doublings, _LONGEST_RETRY_SECONDS)
        with database.write() as session:
            later = update(Job).where(Job.id == job, Job.publications == publications)
            session.execute(later.values(publish_at=Now() + pause, publications=publications + 1))
