"""Answer one question for every task of a dataset: cut it into parts, let workers answer them, and join the answers."""

from collections import defaultdict
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from ...models.errors import InputError, TastemixError
from ...models.files.writing import WRITERS, write_parquet
from ...models.queries.predict import check_columns
from ...models.spec.labels import label_key, label_order
from ..excerpts import StoredTable
from ..jobs.fan_out import cancel_siblings, children, delegate, parent_of
from ..jobs.leases import Lease
from ..jobs.requests import BATCHES, BatchRequest, PredictBatch
from ..tables import Job
from ..wiring import Services
from .partition import partition

_MOST_WARNINGS = 3  # with one code
_PER_ALTERNATIVE = ("probability", "low", "high")


def _request(job: Job) -> BatchRequest:
    return BATCHES[job.request["query"]].read(job.request)


def run_batch(services: Services, lease: Lease, job: Job) -> None:
    request = _request(job)
    with services.orphans.draft(lease.folder, lease.job):
        if parts := children(lease):
            _join(services, lease, request, str(job.version), parts)
            return
        data = services.models.get(str(job.version)).model.manifest.spec.data
        path = services.datasets.stored(request.dataset).path
        parts = partition(services.files, path, data, request, services.settings.batch_rows, lease.folder)
        delegate(lease, "part", parts, len(parts), f"answering {len(parts)} parts")


def run_part(services: Services, lease: Lease, job: Job) -> None:
    request, engine = _request(parent_of(lease, job)), services.models.get(str(job.version)).model.engine
    try:
        with services.files.reading(job.request["path"]) as file:
            frame, warnings = request.answer(
                engine, StoredTable(file).excerpt(job.request["start"], job.request["stop"])
            )
    except InputError as error:
        if error.code != "no_rows":
            cancel_siblings(lease)
            raise
        with lease.succeeding() as (_, row):  # the filter left none in this part
            row.result = {"rows": 0}
        return
    path = f"jobs/{job.parent}/part-{job.part}-{lease.attempt}.parquet"
    with services.orphans.draft(path, job.parent):
        with services.files.writing(path) as file:
            write_parquet([frame], file)
        with lease.succeeding() as (_, row):
            row.result = {"rows": frame.height, "path": path, "warnings": [dict(one) for one in warnings]}


def _join(services: Services, lease: Lease, request: BatchRequest, version: str, parts: list[Job]) -> None:
    if error := next((part.error for part in parts if part.error), None):
        raise TastemixError(error["code"], error["detail"])
    if any(part.status == "cancelled" for part in parts):
        raise TastemixError("part_cancelled", "A part of this batch was cancelled, so its output would be incomplete.")
    if not (results := [part.result for part in parts if part.result and part.result["rows"]]):
        raise InputError("no_rows", f"The filter '{request.filter}' leaves no rows.")
    lease.report(1, "joining the parts")

    def empty(path: str) -> pl.DataFrame:
        with services.files.reading(path) as file:
            return pl.DataFrame(pq.read_schema(file).empty_table())

    paths = [result["path"] for result in results]
    columns = _Columns(list(map(empty, paths)), isinstance(request, PredictBatch) and request.layout == "wide")
    path = f"{lease.folder}/output.{request.format}"
    with services.files.writing(path) as file:
        WRITERS[request.format]((columns.align(pl.read_parquet(services.files.get(part))) for part in paths), file)
    rows = sum(result["rows"] for result in results)
    with lease.succeeding() as (session, job):
        services.orphans.adopt(session, lease.folder)
        job.output = path
        job.result = {"model": version, "rows": rows, "columns": list(columns.schema), "warnings": _warnings(results)}


class _Columns:
    """Where a model takes any alternatives, parts may have seen different ones, or other spellings of them."""

    def __init__(self, empty_frames: list[pl.DataFrame], by_alternative: bool) -> None:
        self._by_alternative, self._spellings = by_alternative, {}
        schema = pl.concat([frame.rename(self._spelling) for frame in empty_frames], how="diagonal_relaxed").schema
        check_columns(sum(kind == _PER_ALTERNATIVE[0] for kind, _ in self._spellings))
        names = list(schema)
        if any(frame.width < len(names) for frame in empty_frames):
            ordered = sorted(self._spellings, key=lambda key: (_PER_ALTERNATIVE.index(key[0]), label_order(key[1])))
            ids = [name for name in names if name not in self._spellings.values() and name != "logsum"]
            names = [*ids, *map(self._spellings.get, ordered), "logsum"]
        self.schema = {name: schema[name] for name in names}

    def _spelling(self, name: str) -> str:
        kind, _, label = name.partition("_")
        if self._by_alternative and kind in _PER_ALTERNATIVE:
            return self._spellings.setdefault((kind, label_key(label)), name)
        return name

    def align(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame.rename(self._spelling)
        absent = pl.zeros(frame.height, eager=True)
        return pl.DataFrame(
            {name: frame.get_column(name, default=absent).cast(kind) for name, kind in self.schema.items()}
        )


def _warnings(results: list[dict[str, Any]]) -> list[dict[str, str]]:
    """A text is unmatched only if no part matches it."""
    by_code: dict[str, list[dict[str, str]]] = defaultdict(list)
    for warning in (warning for result in results for warning in result["warnings"]):
        holds = warning["code"] != "unmatched_text" or all(warning in result["warnings"] for result in results)
        if holds and warning not in by_code[warning["code"]]:
            by_code[warning["code"]].append(warning)
    return [warning for warnings in by_code.values() for warning in warnings[:_MOST_WARNINGS]]
