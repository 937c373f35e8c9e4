"""Use SQLite and PostgreSQL in one way, for transactions, the database's clock, and migrations."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from pydantic import BaseModel
from sqlalchemy import Connection, Double, Select, create_engine, event, exc, func, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session
from sqlalchemy.sql.functions import FunctionElement

from .errors import UnavailableError

_MIGRATIONS = Path(__file__).parent.parent / "migrations"
_MIGRATION_LOCK = 0x7A57E
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
# A process that is paused inside a transaction must not keep its locks from the others.
_POSTGRESQL = {"connect_timeout": 3, "options": "-c idle_in_transaction_session_timeout=30s"}

# A lost connection, a full pool or a transaction that the server ended raises one of these.
DatabaseDown = (exc.OperationalError, exc.InternalError, exc.TimeoutError)


class Now(FunctionElement[float]):
    """The seconds since 1970 on the database's clock, the one clock that all workers share."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class Page[T](BaseModel):
    items: list[T]
    total: int
    offset: int
    limit: int


class Database:
    def __init__(self, url: str) -> None:
        self._sqlite = make_url(url).get_backend_name() == "sqlite"
        self.engine = create_engine(url, pool_pre_ping=True, connect_args={} if self._sqlite else _POSTGRESQL)
        self.insert = sqlite.insert if self._sqlite else postgresql.insert  # Both have ON CONFLICT.
        if self._sqlite:
            _check_sqlite()
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        self._writer = self.engine.execution_options(writes=True)

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open one transaction, which is committed unless the block raises."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def page(self, query: Select[Any], offset: int, limit: int, view: Any) -> Page[Any]:
        with self.read() as session:
            total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
            items = [view(row) for row in session.scalars(query.offset(offset).limit(limit))]
        return Page(items=items, total=total, offset=offset, limit=limit)

    def migrate(self) -> None:
        """Bring the schema up to date. Processes that start together take turns."""
        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self._writer.begin() as connection:
            if not self._sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnavailableError(
            "old_sqlite",
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35 or later. Use a Python "
            "that brings its own, such as uv's or conda's, or set TASTEMIX_DATABASE_URL to a PostgreSQL database.",
        )


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions, not the driver.
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    """A writer takes the lock first, so that what it reads stays true until it commits."""
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
