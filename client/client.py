"""Fit models on a service, and list what it holds."""

import os
from collections.abc import Iterator
from itertools import count
from typing import Any, Self

import polars as pl

from ..models.display.frames import Json, comparison_frame
from ..models.errors import warn_of
from ..models.spec.files import SpecSource
from .connection import Connection
from .jobs import JobClient, spec_as_json
from .model import RemoteModel
from .tables import Frames, Table, kind_of, returned

DEFAULT_URL = "http://localhost:8000"
_PAGE_SIZE = 1000
_JOB_COLUMNS = ("id", "kind", "name", "status", "progress", "stage", "model", "created_at")


class Client(JobClient):
    """A table is a pandas or polars frame, a list of rows, a file's path, or the id of an uploaded dataset.

    Answers are frames of the kind that went in, or else of the kind `frames`. The service's warnings are raised
    as `TastemixWarning`. `url` and `key` default to TASTEMIX_URL and TASTEMIX_KEY.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        frames: Frames | None = None,
        progress: bool = True,
        retry_seconds: float = 60,
    ) -> None:
        url = url or os.environ.get("TASTEMIX_URL") or DEFAULT_URL
        key = key or os.environ.get("TASTEMIX_KEY")
        super().__init__(Connection(url, key, retry_seconds), progress)
        self.frames: Frames | None = frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def check(self, table: Table, spec: SpecSource) -> Json:
        dataset = self.upload(table)
        return self.connection.json("POST", f"/datasets/{dataset}/check", {"spec": spec_as_json(spec)})

    def fit(self, table: Table, spec: SpecSource, name: str) -> RemoteModel:
        """Fit a model, and return the new version. Only the first of a name becomes its `default`."""
        job = self._train("fit", table, spec, name, options={})
        return self._registered(job, table)

    def search(self, table: Table, spec: SpecSource, name: str, **options: Any) -> RemoteModel:
        job = self._train("search", table, spec, name, options)
        return self._registered(job, table)

    def compare(self, table: Table, spec: SpecSource, name: str = "comparison", **options: Any) -> Any:
        """Return a row for each model. For the whole result and its report, use `submit` and `wait`."""
        comparison = self._train("compare", table, spec, name, options)["result"]
        failures = [{"detail": f"{label} failed: {reason}"} for label, reason in comparison["failures"].items()]
        warn_of(comparison["flags"] + failures)
        return returned(comparison_frame(comparison), kind_of(table) or self.frames)

    def model(self, ref: str) -> RemoteModel:
        """Return a model that follows `ref`, so an alias may move under it."""
        return RemoteModel(self, ref, self.frames)

    def jobs(self, status: str | None = None) -> Any:
        jobs = [{name: job[name] for name in _JOB_COLUMNS} for job in self.listed("/jobs", status=status)]
        return returned(pl.DataFrame(jobs, _JOB_COLUMNS, infer_schema_length=None), self.frames)

    def models(self, name: str | None = None) -> Any:
        versions = list(self.listed("/models", name=name))
        return returned(pl.DataFrame(versions, infer_schema_length=None), self.frames)

    def listed(self, path: str, **filters: Any) -> Iterator[Json]:
        """Yield every item of a paged list."""
        filters = {name: value for name, value in filters.items() if value}
        for offset in count(step=_PAGE_SIZE):
            page = self.connection.json("GET", path, params=filters | {"offset": offset, "limit": _PAGE_SIZE})
            if not page["items"]:
                return
            yield from page["items"]

    def _train(self, kind: str, table: Table, spec: SpecSource, name: str, options: Json) -> Json:
        job = self.submit(kind=kind, name=name, dataset=self.upload(table), spec=spec, **options)
        return self.wait(job["id"])

    def _registered(self, job: Json, table: Table) -> RemoteModel:
        warn_of(job["result"]["warnings"])
        return RemoteModel(self, job["model"], kind_of(table) or self.frames)
