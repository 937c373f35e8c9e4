"""Upload tables and run jobs, as both a client and its models do."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from ..models.display.frames import Json
from ..models.display.progress import progress_bar
from ..models.errors import FitError
from ..models.spec.files import SpecSource, read_spec
from .connection import Connection
from .tables import Table, as_file, is_id

_SHORTEST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 2
_POLL_SHARE = 0.05  # The pause between polls grows by this share of the time already waited.


class JobClient:
    def __init__(self, connection: Connection, progress: bool) -> None:
        self.connection = connection
        self._progress = progress

    def upload(self, table: Table) -> str:
        """Store a table in the service, and return the dataset's id."""
        if is_id(table):
            return table
        dataset = self.connection.json("POST", "/datasets", files={"file": as_file(table)})
        return dataset["id"]

    def submit(self, **request: Any) -> Json:
        """Send any body of POST /jobs. It is accepted once, however often it has to be sent."""
        if "spec" in request:
            request["spec"] = spec_as_json(request["spec"])
        return self.connection.json("POST", "/jobs", request, headers={"Idempotency-Key": uuid4().hex})

    def job(self, id: str) -> Json:
        return self.connection.json("GET", _job_path(id))

    def cancel(self, id: str) -> Json:
        return self.connection.json("POST", f"{_job_path(id)}/cancel")

    def wait(self, id: str) -> Json:
        """Return the job once it has succeeded. If it fails or is cancelled, raise its reason."""
        started = time.monotonic()
        with progress_bar(self._progress) as show:
            try:
                job = self.job(id)
                while job["status"] in ("queued", "running"):
                    show(job["progress"], job["stage"] or job["status"])
                    waited = time.monotonic() - started
                    time.sleep(min(_SHORTEST_POLL_SECONDS + _POLL_SHARE * waited, _LONGEST_POLL_SECONDS))
                    job = self.job(id)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(f"Job {id} goes on. Follow it with wait(), or stop it with cancel().")
                raise
        if job["status"] == "succeeded":
            return job
        if job["error"]:
            raise FitError(job["error"]["code"], job["error"]["detail"])
        raise FitError("cancelled", f"Job {id} was cancelled.")

    def download(self, id: str, path: str | Path) -> Path:
        """Save a batch's file. `path` appears only once it is whole."""
        partial = Path(f"{path}.{uuid4().hex}.partial")
        try:
            with self.connection.download(f"{_job_path(id)}/output") as blocks, partial.open("wb") as file:
                file.writelines(blocks)
            return partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def spec_as_json(spec: SpecSource) -> Json:
    return spec.model_dump(mode="json") if hasattr(spec, "model_dump") else read_spec(spec)


def _job_path(id: str) -> str:
    return f"/jobs/{quote(id, safe='')}"
