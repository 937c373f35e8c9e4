"""Orphans are files that no row points to.

Each is noted in the database before it is written, and only noted files are ever removed. A service that is
started on the wrong database, or on an old backup, therefore removes nothing that it does not know.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import delete, exists, or_, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from .database import Database, DatabaseDown, Now
from .errors import StorageError
from .storage import Files
from .tables import UNFINISHED, Job, Orphan

_UPLOAD_SECONDS = 3600
_CLAIMED = 0.0  # This `keep_until` marks a file that is being removed, and can no longer be adopted.


class Orphans:
    def __init__(self, database: Database, files: Files) -> None:
        self._database = database
        self._files = files

    @contextmanager
    def draft(self, path: str, job: str | None = None) -> Iterator[None]:
        """The block writes the path. Unless it is adopted, it goes once `job` has ended, or else after an hour."""
        seconds = 0 if job else _UPLOAD_SECONDS
        with self._database.write() as session:
            session.add(Orphan(path=path, job=job, keep_until=Now() + seconds))
        try:
            yield
        except DBAPIError:
            raise  # The commit may have gone through, and then the note is gone too.
        except Exception:
            self.remove(path)
            raise

    def adopt(self, session: Session, path: str) -> None:
        """Keep a file for good, in the transaction that makes a row point to it."""
        unclaimed = delete(Orphan).where(Orphan.path == path, Orphan.keep_until != _CLAIMED)
        if not session.scalar(unclaimed.returning(Orphan.path)):
            raise StorageError("storage_error", "Storing the file took so long that it was removed. Try again.")

    def abandon(self, session: Session, path: str) -> None:
        """Mark a file for removal, in the transaction that deletes its row."""
        session.add(Orphan(path=path, keep_until=_CLAIMED))

    def remove(self, path: str) -> None:
        """If this fails, `collect` tries again."""
        with suppress(StorageError, *DatabaseDown):
            self._files.remove(path)
            with self._database.write() as session:
                session.execute(delete(Orphan).where(Orphan.path == path))

    def collect(self, grace_seconds: float) -> None:
        """A job's process may go on writing for `grace_seconds` after the job has ended."""
        busy = or_(Job.status.in_(UNFINISHED), Job.finished_at > Now() - grace_seconds)
        due = (Orphan.keep_until <= Now()) & ~exists().where(Job.id == Orphan.job, busy)
        with self._database.read() as session:
            if not session.scalar(select(exists().where(due))):
                return
        with self._database.write() as session:
            paths = session.scalars(update(Orphan).where(due).values(keep_until=_CLAIMED).returning(Orphan.path)).all()
        for path in paths:
            self.remove(path)
