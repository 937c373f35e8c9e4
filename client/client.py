"""Datasets, jobs and the registry."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import polars as pl

from ..models.display.frames import Json, comparison_frame
from ..models.display.progress import progress_bar
from ..models.errors import FitError, warn_of
from ..models.spec.files import SpecSource, read_spec
from .connection import Connection
from .model import RemoteModel
from .tables import Frames, Table, as_file, is_id, kind_of, returned

DEFAULT_URL = "http://localhost:8000"
_PAGE = 1000
_JOB_COLUMNS = ("id", "kind", "name", "status", "progress", "stage", "model", "created_at")


class Client:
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
        url, key = url or os.environ.get("TASTEMIX_URL") or DEFAULT_URL, key or os.environ.get("TASTEMIX_KEY")
        self.connection, self._progress = Connection(url, key, retry_seconds), progress
        self.frames: Frames | None = frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def upload(self, table: Table) -> str:
        """Returns the dataset's id."""
        return (
            table if is_id(table) else self.connection.json("POST", "/datasets", files={"file": as_file(table)})["id"]
        )

    def check(self, table: Table, spec: SpecSource) -> Json:
        return self.connection.json("POST", f"/datasets/{self.upload(table)}/check", {"spec": _written(spec)})

    def fit(self, table: Table, spec: SpecSource, name: str) -> RemoteModel:
        """Returns the new version. Only the first of a name becomes its `default`."""
        return self._registered(self._train("fit", table, spec, name, {}), table)

    def search(self, table: Table, spec: SpecSource, name: str, **options: Any) -> RemoteModel:
        return self._registered(self._train("search", table, spec, name, options), table)

    def compare(self, table: Table, spec: SpecSource, name: str = "comparison", **options: Any) -> Any:
        """A row per model. For the whole result and its report, use `submit` and `wait`."""
        result = self._train("compare", table, spec, name, options)["result"]
        warn_of(
            [*result["flags"], *({"detail": f"{label} failed: {why}"} for label, why in result["failures"].items())]
        )
        return returned(comparison_frame(result), kind_of(table) or self.frames)

    def model(self, ref: str) -> RemoteModel:
        """It follows `ref`, so an alias may move under it."""
        return RemoteModel(self, ref, self.frames)

    def submit(self, **request: Any) -> Json:
        """Any body of POST /jobs. It is accepted once, however often it has to be sent."""
        request |= {"spec": _written(request["spec"])} if "spec" in request else {}
        return self.connection.json("POST", "/jobs", request, headers={"Idempotency-Key": uuid4().hex})

    def job(self, id: str) -> Json:
        return self.connection.json("GET", _job_path(id))

    def cancel(self, id: str) -> Json:
        return self.connection.json("POST", _job_path(id, "/cancel"))

    def wait(self, id: str) -> Json:
        """Until the job has succeeded. If it fails or is cancelled, raise its reason."""
        started = time.monotonic()
        with progress_bar(self._progress) as show:
            try:
                while (job := self.job(id))["status"] in ("queued", "running"):
                    show(job["progress"], job["stage"] or job["status"])
                    time.sleep(min(0.02 + (time.monotonic() - started) / 20, 2))
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(f"Job {id} goes on. Follow it with wait(), or stop it with cancel().")
                raise
        if job["status"] != "succeeded":
            error = job["error"] or {"code": "cancelled", "detail": f"Job {id} was cancelled."}
            raise FitError(error["code"], error["detail"])
        return job

    def download(self, id: str, path: str | Path) -> Path:
        """A batch's file. `path` appears only once it is whole."""
        partial = Path(f"{path}.{uuid4().hex}.partial")
        try:
            with self.connection.download(_job_path(id, "/output")) as blocks, partial.open("wb") as file:
                file.writelines(blocks)
            return partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def jobs(self, status: str | None = None) -> Any:
        jobs = [{name: job[name] for name in _JOB_COLUMNS} for job in self.listed("/jobs", status=status)]
        return returned(pl.DataFrame(jobs, _JOB_COLUMNS, infer_schema_length=None), self.frames)

    def models(self, name: str | None = None) -> Any:
        return returned(pl.DataFrame(list(self.listed("/models", name=name)), infer_schema_length=None), self.frames)

    def listed(self, path: str, **filters: Any) -> Iterator[Json]:
        """Every item of a paged list."""
        offset, filters = 0, {name: value for name, value in filters.items() if value}
        while items := self.connection.json("GET", path, params=filters | {"offset": offset, "limit": _PAGE})["items"]:
            yield from items
            offset += _PAGE

    def _train(self, kind: str, table: Table, spec: SpecSource, name: str, options: Json) -> Json:
        return self.wait(self.submit(kind=kind, name=name, dataset=self.upload(table), spec=spec, **options)["id"])

    def _registered(self, job: Json, table: Table) -> RemoteModel:
        warn_of(job["result"]["warnings"])
        return RemoteModel(self, job["model"], kind_of(table) or self.frames)


def _job_path(id: str, rest: str = "") -> str:
    return f"/jobs/{quote(id, safe='')}{rest}"


def _written(spec: SpecSource) -> Json:
    return spec.model_dump(mode="json") if hasattr(spec, "model_dump") else read_spec(spec)
