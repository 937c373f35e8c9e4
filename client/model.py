"""A model in the service's registry. Its questions are the library's, and each gives a data frame."""

import io
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson
import polars as pl

from ..models.display.frames import Json, Route, answer_frame, parameters_frame
from ..models.display.text import Html, Text, summary
from ..models.errors import warn_of
from .connection import ServiceError
from .jobs import JobClient
from .tables import Frames, Table, as_polars, is_id, kind_of, returned

_ARROW = "application/vnd.apache.arrow.stream"


class RemoteModel:
    def __init__(self, client: JobClient, ref: str, frames: Frames | None) -> None:
        self.ref = ref
        self._client = client
        self._connection = client.connection
        self._frames: Frames | None = frames
        self._path = f"/models/{quote(ref, safe='')}"

    def __repr__(self) -> str:
        return f"RemoteModel({self.ref!r})"

    def ask(self, route: str, table: Table = None, **options: Any) -> Json:
        """Return the whole reply of a route, such as `vot`."""
        return self._connection.json("POST", f"/{quote(route, safe='')}", self._body(table, options))

    def predict(self, table: Table, **options: Any) -> Any:
        return self._by_task("predict", table, options)

    def simulate(self, table: Table, **options: Any) -> Any:
        return self._by_task("simulate", table, options)

    def coefficients(self, table: Table = None, **options: Any) -> Any:
        return self._summarised("coefficients", table, {"per_row": False} | options)

    def vot(self, table: Table = None, **options: Any) -> Any:
        return self._summarised("vot", table, options)

    def wtp(self, table: Table = None, **options: Any) -> Any:
        return self._summarised("wtp", table, options)

    def elasticities(self, table: Table = None, **options: Any) -> Any:
        return self._summarised("elasticities", table, options)

    def scenario(self, table: Table = None, **options: Any) -> Any:
        return self._summarised("scenario", table, options)

    def calibrate(self, table: Table = None, **options: Any) -> RemoteModel:
        """Register a calibrated version, and return it."""
        population = {} if table is None else {"dataset": self._client.upload(table)}
        submitted = self._client.submit(kind="calibrate", model=self.ref, **population, **options)
        job = self._client.wait(submitted["id"])
        return RemoteModel(self._client, job["model"], self._frames)

    def batch(self, table: Table, path: str | Path, query: str = "predict", **options: Any) -> Path:
        """Have the workers answer for every task, and save their file: CSV if `path` ends so, else Parquet."""
        request = {"model": self.ref, "dataset": self._client.upload(table), "query": query} | options
        file_format = "csv" if Path(path).suffix.lower() == ".csv" else "parquet"
        submitted = self._client.submit(kind="batch", format=file_format, **request)
        job = self._client.wait(submitted["id"])
        warn_of(job["result"]["warnings"])
        return self._client.download(job["id"], path)

    def describe(self) -> Json:
        return self._connection.json("GET", self._path)

    def parameters(self) -> Any:
        manifest = self.describe()
        warn_of(manifest["warnings"])
        return returned(parameters_frame(manifest), self._frames)

    def summary(self) -> Text:
        manifest = self.describe()
        capabilities = manifest["capabilities"]
        tastes = None
        if capabilities["coefficients"] or capabilities["sensitivities"]:
            exact_version = RemoteModel(self._client, manifest["model"], frames=None)  # An alias may have moved.
            tastes = exact_version.ask("coefficients")
        return summary(manifest, tastes)

    def report(self, **options: Any) -> Html:
        return Html(self._connection.send("GET", f"{self._path}/report", params=options).text)

    def standalone(self) -> bytes:
        """Return an ONNX file that takes the table's own columns."""
        return self._connection.send("GET", f"{self._path}/onnx", params={"inputs": "columns"}).content

    def set_alias(self, alias: str) -> None:
        version = self.describe()
        path = f"/models/{version['name']}/aliases/{quote(alias, safe='')}"
        self._connection.json("PUT", path, {"version": version["version"]})

    def _body(self, table: Table, options: Json) -> Json:
        body = {"model": self.ref} | options
        if is_id(table):
            body["dataset"] = table
        elif table is not None:
            body["rows"] = _rows(table)
        if body.get("history") is not None:
            body["history"] = _rows(body["history"])
        return body

    def _summarised(self, route: Route, table: Table, options: Json) -> Any:
        answer = self.ask(route, table, **options)
        warn_of(answer["warnings"])
        return returned(answer_frame(route, answer), kind_of(table) or self._frames)

    def _by_task(self, route: str, table: Table, options: Json) -> Any:
        """Ask for an answer to each task, as Arrow. The table goes as Arrow too, unless the body must be JSON."""
        if is_id(table) or isinstance(table, list) or options.get("history") is not None:
            reply = self._connection.send("POST", f"/{route}", self._body(table, options), headers={"Accept": _ARROW})
        else:
            content = io.BytesIO()
            as_polars(table).write_ipc_stream(content, compression="lz4")
            fields = {name: value for name, value in self._body(None, options).items() if value is not None}
            reply = self._connection.send(
                "POST", f"/{route}", content=content.getvalue(), params=fields, headers={"Content-Type": _ARROW}
            )
        if "Tastemix-Warnings" not in reply.headers:
            detail = "The reply lacks its headers. Does a proxy drop them?"
            raise ServiceError(reply.status_code, "not_tastemix", detail)
        warn_of(json.loads(reply.headers["Tastemix-Warnings"]))
        return returned(pl.read_ipc_stream(reply.content), kind_of(table) or self._frames)


def _rows(table: Table) -> Any:
    if isinstance(table, list):
        return table
    return orjson.Fragment(as_polars(table).write_json())  # A fragment goes into the body without being parsed.
