"""The database's tables. Documents are JSON, not JSONB, which would reorder a spec's keys."""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, ForeignKeyConstraint, MetaData
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from .database import Now

UNFINISHED = ("queued", "running", "waiting")  # A job is waiting while its children work.

Document = dict[str, Any]


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {Document: JSON(none_as_null=True), list[str]: JSON(), float: Double()}
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )


class Dataset(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    filename: Mapped[str]
    rows: Mapped[int] = mapped_column(BigInteger)
    columns: Mapped[list[str]]
    path: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=Now())


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    request: Mapped[Document]
    written_request: Mapped[Document | None]  # It has no defaults filled in. Only retries are compared with it.
    dataset: Mapped[str | None] = mapped_column(index=True)  # A finished job outlives its dataset.
    version: Mapped[str | None] = mapped_column(index=True)  # What its ref meant when the job was accepted.
    device: Mapped[str] = mapped_column(default="cpu")  # `auto` prefers a GPU worker, and `cuda` needs one.
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    parent: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    part: Mapped[int | None]  # Its place among its parent's children.
    parts: Mapped[int | None]  # How many children a parent needs in all.
    status: Mapped[str] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    error: Mapped[Document | None]
    result: Mapped[Document | None]
    model: Mapped[str | None]
    output: Mapped[str | None]  # The path of a batch's file.
    attempt: Mapped[int] = mapped_column(default=0)  # It fences the writes of a worker that lost its lease.
    losses: Mapped[int] = mapped_column(default=0)  # How many attempts crashed or fell silent.
    lease_until: Mapped[float | None]
    publish_at: Mapped[float] = mapped_column(default=Now())
    publications: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[float] = mapped_column(default=Now(), index=True)
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    @property
    def name(self) -> str | None:
        return self.request.get("name")


class ModelName(Base):
    """A name outlives its versions, so that a version number is never used twice."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]
    revision: Mapped[int] = mapped_column(default=0)  # It rises whenever one of its refs may change its meaning.


class Version(Base):
    __tablename__ = "versions"

    name: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    family: Mapped[str]
    dataset: Mapped[str] = mapped_column(ForeignKey("datasets.id"), index=True)
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    folder: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=Now())
    aliases: Mapped[list[Alias]] = relationship(viewonly=True, lazy="selectin", order_by="Alias.alias")

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.number}"


class Alias(Base):
    __tablename__ = "aliases"
    __table_args__ = (ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),)

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]


class Key(Base):
    """A revoked key's row stays, so that revoking the last one does not open the service."""

    __tablename__ = "keys"

    hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    scope: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=Now())
    revoked_at: Mapped[float | None]


class Worker(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    queues: Mapped[list[str]]
    alive_until: Mapped[float]
    fault: Mapped[str | None]  # Why the worker cannot run jobs, if it cannot.


class Orphan(Base):
    """An orphan is a file or folder that no row points to, yet or any more."""

    __tablename__ = "orphans"

    path: Mapped[str] = mapped_column(primary_key=True)
    job: Mapped[str | None]  # The file is kept until this job has ended.
    keep_until: Mapped[float]
