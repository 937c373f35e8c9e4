"""Answer one question for every task of a dataset: cut it into parts, let workers answer them, and join the answers."""

from collections import defaultdict
from itertools import chain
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

_MOST_WARNINGS_PER_CODE = 3
_PER_ALTERNATIVE = ("probability", "low", "high")


def _request(job: Job) -> BatchRequest:
    return BATCHES[job.request["query"]].read(job.request)


def run_batch(services: Services, lease: Lease, job: Job) -> None:
    request = _request(job)
    with services.orphans.draft(lease.folder, lease.job):
        ended = children(lease)
        if ended:
            _join(services, lease, request, str(job.version), ended)
            return
        data = services.models.get(str(job.version)).model.manifest.spec.data
        path = services.datasets.stored(request.dataset).path
        parts = partition(services.files, path, data, request, services.settings.batch_rows, lease.folder)
        requests = [part._asdict() for part in parts]
        delegate(lease, "part", requests, parts=len(parts), stage=f"answering {len(parts)} parts")


def run_part(services: Services, lease: Lease, job: Job) -> None:
    request = _request(parent_of(lease, job))
    engine = services.models.get(str(job.version)).model.engine
    try:
        with services.files.reading(job.request["path"]) as file:
            rows = StoredTable(file).excerpt(job.request["start"], job.request["stop"])
            frame, warnings = request.answer(engine, rows)
    except InputError as error:
        if error.code != "no_rows":
            cancel_siblings(lease)
            raise
        with lease.succeeding() as (_, row):  # The filter left no rows in this part.
            row.result = {"rows": 0}
        return
    path = f"jobs/{job.parent}/part-{job.part}-{lease.attempt}.parquet"
    with services.orphans.draft(path, job.parent):
        with services.files.writing(path) as file:
            write_parquet([frame], file)
        with lease.succeeding() as (_, row):
            row.result = {"rows": frame.height, "path": path, "warnings": [dict(warning) for warning in warnings]}


def _join(services: Services, lease: Lease, request: BatchRequest, version: str, parts: list[Job]) -> None:
    for part in parts:
        if part.error:
            raise TastemixError(part.error["code"], part.error["detail"])
    if any(part.status == "cancelled" for part in parts):
        raise TastemixError("part_cancelled", "A part of this batch was cancelled, so its output would be incomplete.")
    results = [part.result for part in parts if part.result and part.result["rows"]]
    if not results:
        raise InputError("no_rows", f"The filter '{request.filter}' leaves no rows.")
    lease.report(1, "joining the parts")

    def empty_frame(path: str) -> pl.DataFrame:
        with services.files.reading(path) as file:
            return pl.DataFrame(pq.read_schema(file).empty_table())

    paths = [result["path"] for result in results]
    by_alternative = isinstance(request, PredictBatch) and request.layout == "wide"
    columns = _Columns([empty_frame(path) for path in paths], by_alternative)
    frames = (columns.align(pl.read_parquet(services.files.get(path))) for path in paths)  # One is held at a time.
    output = f"{lease.folder}/output.{request.format}"
    with services.files.writing(output) as file:
        WRITERS[request.format](frames, file)
    rows = sum(result["rows"] for result in results)
    with lease.succeeding() as (session, job):
        services.orphans.adopt(session, lease.folder)
        job.output = output
        job.result = {"model": version, "rows": rows, "columns": list(columns.schema), "warnings": _warnings(results)}


class _Columns:
    """Where a model takes any alternatives, parts may have seen different ones, or other spellings of them."""

    def __init__(self, empty_frames: list[pl.DataFrame], by_alternative: bool) -> None:
        self._by_alternative = by_alternative
        self._spellings: dict[tuple[str, Any], str] = {}  # The first name seen for each kind and alternative.
        respelled = [frame.rename(self._spelling) for frame in empty_frames]
        schema = pl.concat(respelled, how="diagonal_relaxed").schema
        check_columns(sum(kind == "probability" for kind, _ in self._spellings))
        names = list(schema)
        if any(frame.width < len(names) for frame in empty_frames):
            names = self._in_order(names)
        self.schema = {name: schema[name] for name in names}

    def _in_order(self, names: list[str]) -> list[str]:
        """Put the ids first, then each kind of column with its alternatives sorted, and the logsum last."""

        def place(key: tuple[str, Any]) -> tuple[int, Any]:
            kind, label = key
            return _PER_ALTERNATIVE.index(kind), label_order(label)

        per_alternative = [self._spellings[key] for key in sorted(self._spellings, key=place)]
        ids = [name for name in names if name not in per_alternative and name != "logsum"]
        return [*ids, *per_alternative, "logsum"]

    def _spelling(self, name: str) -> str:
        kind, _, label = name.partition("_")
        if self._by_alternative and kind in _PER_ALTERNATIVE:
            return self._spellings.setdefault((kind, label_key(label)), name)
        return name

    def align(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give a part all the columns, with zeros for the alternatives that it never saw."""
        frame = frame.rename(self._spelling)
        zeros = pl.zeros(frame.height, eager=True)
        columns = {name: frame.get_column(name, default=zeros).cast(dtype) for name, dtype in self.schema.items()}
        return pl.DataFrame(columns)


def _warnings(results: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Merge the parts' warnings. A text is unmatched only if no part matches it."""
    by_part = [result["warnings"] for result in results]
    by_code: dict[str, list[dict[str, str]]] = defaultdict(list)
    for warning in chain.from_iterable(by_part):
        if warning["code"] == "unmatched_text" and not all(warning in warnings for warnings in by_part):
            continue
        kept = by_code[warning["code"]]
        if warning not in kept and len(kept) < _MOST_WARNINGS_PER_CODE:
            kept.append(warning)
    return list(chain.from_iterable(by_code.values()))
