"""Uploaded tables are stored as Parquet and known by the hash of the uploaded bytes."""

import hashlib
from datetime import datetime
from uuid import uuid4

import polars as pl
from pydantic import BaseModel, ConfigDict
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..models.errors import some
from ..models.files.reading import read_table
from ..models.files.writing import write_parquet
from .database import Database, Page
from .errors import ConflictError, NotFoundError
from .orphans import Orphans
from .storage import Files
from .tables import UNFINISHED, Dataset, Job, Version

ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
_ID_LENGTH = 32
_LONGEST_FILENAME = 255


class DatasetView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    filename: str
    rows: int
    columns: list[str]
    created_at: datetime


class Datasets:
    def __init__(self, database: Database, files: Files, orphans: Orphans) -> None:
        self._database = database
        self._files = files
        self._orphans = orphans

    def add(self, content: bytes, filename: str) -> DatasetView:
        key = hashlib.sha256(content).hexdigest()[:_ID_LENGTH]
        with self._database.read() as session:
            if stored := session.get(Dataset, key):
                return DatasetView.model_validate(stored)
        table = read_table(content)
        path = f"datasets/{uuid4().hex}.parquet"  # A path of its own is safe from a concurrent delete.
        name = "".join(filter(str.isprintable, filename))[:_LONGEST_FILENAME]
        row = {"id": key, "filename": name, "rows": table.height, "columns": table.columns, "path": path}
        with self._orphans.draft(path):
            with self._files.writing(path) as file:
                write_parquet([table], file)
            with self._database.write() as session:
                session.execute(self._database.insert(Dataset).values(row).on_conflict_do_nothing())
                stored = find(session, key)
                if stored.path == path:
                    self._orphans.adopt(session, path)
        if stored.path != path:  # Another upload of the same bytes came first.
            self._orphans.remove(path)
        return DatasetView.model_validate(stored)

    def get(self, key: str) -> DatasetView:
        return DatasetView.model_validate(self.stored(key))

    def page(self, offset: int, limit: int) -> Page[DatasetView]:
        newest_first = select(Dataset).order_by(Dataset.created_at.desc(), Dataset.id)
        return self._database.page(newest_first, offset, limit, DatasetView.model_validate)

    def stored(self, key: str) -> Dataset:
        with self._database.read() as session:
            return find(session, key)

    def rows(self, key: str | None) -> int:
        """Count a dataset's rows, or return 0 where there is no such dataset."""
        with self._database.read() as session:
            return session.scalar(select(Dataset.rows).where(Dataset.id == key)) or 0

    def table(self, key: str) -> pl.DataFrame:
        return self.read(self.stored(key))

    def read(self, dataset: Dataset) -> pl.DataFrame:
        """Read the table without the database."""
        return pl.read_parquet(self._files.get(dataset.path))

    def delete(self, key: str) -> None:
        with self._database.write() as session:
            dataset = find(session, key, lock=True)
            unfinished = select(Job.id).where(Job.dataset == key, Job.status.in_(UNFINISHED))
            users = [f"job {job}" for job in session.scalars(unfinished)]
            users += [version.ref for version in session.scalars(select(Version).where(Version.dataset == key))]
            if users:
                raise ConflictError("in_use", f"The dataset is needed by {some(users)}. Cancel or delete them first.")
            session.delete(dataset)
            self._orphans.abandon(session, dataset.path)
        self._orphans.remove(dataset.path)


def find(session: Session, key: str, lock: bool = False) -> Dataset:
    if dataset := session.get(Dataset, key, with_for_update=lock or None):
        return dataset
    raise NotFoundError("dataset_not_found", f"There is no dataset '{key}'. Upload one with POST /datasets.")
