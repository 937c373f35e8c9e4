"""Uploaded tables, stored as Parquet and known by the hash of the uploaded bytes."""

import hashlib
import io
from datetime import datetime
from uuid import uuid4

import polars as pl
from pydantic import BaseModel, ConfigDict
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..models.data.reading import read_table
from ..models.errors import some
from .database import Database, Page
from .errors import ConflictError, NotFoundError
from .storage import Files
from .tables import UNFINISHED, Dataset, Job, Version

ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"


class DatasetView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    filename: str
    rows: int
    columns: list[str]
    created_at: datetime


class Datasets:
    def __init__(self, database: Database, files: Files) -> None:
        self._database, self._files = database, files

    def add(self, content: bytes, filename: str) -> DatasetView:
        key = hashlib.sha256(content).hexdigest()[:32]
        with self._database.read() as session:
            if stored := session.get(Dataset, key):
                return DatasetView.model_validate(stored)
        table, parquet = read_table(content), io.BytesIO()
        table.write_parquet(parquet)
        path = f"datasets/{uuid4().hex}.parquet"  # its own, so that a concurrent delete cannot take it
        self._files.put(path, parquet.getvalue())
        name = "".join(filter(str.isprintable, filename))[:255]
        row = {"id": key, "filename": name, "rows": table.height, "columns": table.columns, "path": path}
        with self._database.write() as session:
            session.execute(self._database.insert(Dataset).values(row).on_conflict_do_nothing())
            stored = find(session, key)
        if stored.path != path:
            self._files.remove(path)
        return DatasetView.model_validate(stored)

    def get(self, key: str) -> DatasetView:
        with self._database.read() as session:
            return DatasetView.model_validate(find(session, key))

    def page(self, offset: int, limit: int) -> Page[DatasetView]:
        newest_first = select(Dataset).order_by(Dataset.created_at.desc(), Dataset.id)
        return self._database.page(newest_first, offset, limit, DatasetView.model_validate)

    def table(self, key: str) -> pl.DataFrame:
        with self._database.read() as session:
            path = find(session, key).path
        return pl.read_parquet(self._files.get(path))

    def delete(self, key: str) -> None:
        with self._database.write() as session:
            dataset = find(session, key, lock=True)
            unfinished = select(Job.id).where(Job.dataset == key, Job.status.in_(UNFINISHED))
            users = [f"job {job}" for job in session.scalars(unfinished)]
            users += [version.ref for version in session.scalars(select(Version).where(Version.dataset == key))]
            if users:
                raise ConflictError("in_use", f"The dataset is needed by {some(users)}. Cancel or delete them first.")
            session.delete(dataset)
        self._files.remove(dataset.path)


def find(session: Session, key: str, lock: bool = False) -> Dataset:
    if dataset := session.get(Dataset, key, with_for_update=lock or None):
        return dataset
    raise NotFoundError("dataset_not_found", f"There is no dataset '{key}'. Upload one with POST /datasets.")
