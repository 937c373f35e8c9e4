"""Queries that answer for each task. They take and give JSON, or a table as Arrow or Parquet."""

import io
import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import orjson
import polars as pl
from fastapi import APIRouter, Request, Response

from ...models.errors import InputError
from ...models.files.writing import MEDIA_TYPES, WRITERS
from ...models.queries.parts.answer import Answer, interval_method
from ...models.queries.predict import Layout, PredictQuery, predict
from ...models.queries.simulate import SimulateQuery, simulate
from ...models.serving.population import Population
from ...models.stored.manifest import Notice, Record
from ...services.cache import Served
from ...services.questions import Question
from ..dependencies import JsonRoute
from ..examples import ROWS, example
from ..questions import answer, json_reply

_FORMATS = {MEDIA_TYPES[name]: name for name in ("arrow", "parquet")}
_MOST_HEADER_WARNINGS = 8
_FILE = "tastemix.file"  # The scope's key for a body that is a table.
_TABLES = {
    "openapi_extra": {"requestBody": {"content": {media: {} for media in _FORMATS}}},
    "responses": {200: {"content": {media: {} for media in _FORMATS}}},
}


class PredictRequest(PredictQuery, Question):
    history: list[dict[str, Any]] | None = None
    """Past choices, as rows in the training layout."""
    layout: Layout = "wide"
    """Of an Arrow or Parquet reply: a row per task, or a row per alternative in a task."""


class SimulateRequest(SimulateQuery, Population, Question):
    pass


class TaskRecord(Record):
    task: Any
    """Its id, or else its row number, from 1."""
    person: Any = None


class Prediction(TaskRecord):
    probabilities: dict[str, float]
    logsum: float | None
    """Null for a model that has none."""
    intervals: dict[str, tuple[float, float]] | None = None
    """With `uncertainty`: of each probability."""
    effective_draws: float | None = None
    """With a `history` of this person: how many equally weighted draws the answer is worth."""


class PredictAnswer(Answer):
    predictions: list[Prediction]


class SimulatedChoice(TaskRecord):
    choice: str


class SimulateAnswer(Answer):
    choices: list[SimulatedChoice]


class _TableRoute(JsonRoute):
    """Where the body is a table, the other fields are query parameters."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_json = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type") not in _FORMATS:
                if request.query_params:
                    raise InputError("unknown_field", "With a JSON body, every field goes in the body, not the URL.")
                return await handle_json(request)
            assert self.body_field is not None
            schema: Any = self.body_field.field_info.annotation
            body = schema.read(_fields_in_url(request))
            request.scope[_FILE] = await request.body()
            return await self.endpoint(body, request)

        return handle


def _fields_in_url(request: Request) -> dict[str, str | list[str]]:
    """Read the query parameters. One that is repeated gives a list."""
    fields = {}
    for name in request.query_params:
        values = request.query_params.getlist(name)
        fields[name] = values if len(values) > 1 else values[0]
    return fields


router = APIRouter(tags=["queries"], route_class=_TableRoute)


@router.post("/predict", response_model=PredictAnswer, **_TABLES)
async def predict_choices(
    body: Annotated[PredictRequest, example(model="commute", rows=ROWS)], request: Request
) -> Response:
    """Choice probabilities and the logsum of each task, for a stranger or given the person's `history`."""
    table_format = _reply_format(request)

    def work(served: Served, table: Any) -> Response:
        predictions = predict(served.model.engine, table, body, for_reply=table_format is None)
        if table_format:
            frame = predictions.frame(body.layout, warn=False)
            return _table_reply(served, frame, predictions.warnings, table_format)
        method = interval_method(served.model.engine, body)
        return json_reply(as_json(served, predictions.warnings, uncertainty=method, predictions=predictions.records()))

    return await answer(request, body, work, _file(request, body), quick=body.history is None)


@router.post("/simulate", response_model=SimulateAnswer, **_TABLES)
async def simulate_choices(
    body: Annotated[SimulateRequest, example(model="commute", rows=[ROWS[0] | {"trip": 1}], task="trip", seed=1)],
    request: Request,
) -> Response:
    """One choice per task. It depends only on the seed, the ids and the task itself."""
    table_format = _reply_format(request)

    def work(served: Served, table: Any) -> Response:
        simulated = simulate(served.model.engine, table, body)
        if table_format:
            return _table_reply(served, simulated.frame(warn=False), simulated.warnings, table_format)
        return json_reply(as_json(served, simulated.warnings, uncertainty=None, choices=simulated.records()))

    return await answer(request, body, work, _file(request, body), quick=True)


def _file(request: Request, body: Question) -> bytes | None:
    """Return the table that was sent as the body, if any. The request needs either that or a field that gives one."""
    file = request.scope.get(_FILE)
    has_file = file is not None
    has_field = body.rows is not None or body.dataset is not None
    if has_file == has_field:
        raise InputError("no_rows", "Give 'rows' or 'dataset', or else a table as the body.")
    return file


def _reply_format(request: Request) -> str | None:
    """Return the table format in `Accept`, or else that of the body. None stands for JSON."""
    accepted = request.headers.get("accept", "")
    for media_type, name in _FORMATS.items():
        if media_type in accepted:
            return name
    if "json" in accepted:
        return None
    return _FORMATS.get(request.headers.get("content-type", ""))


def as_json(served: Served, warnings: list[Notice], **fields: Any) -> bytes:
    return orjson.dumps({"model": served.ref, "warnings": [dict(warning) for warning in warnings]} | fields)


def _table_reply(served: Served, frame: pl.DataFrame, warnings: list[Notice], table_format: str) -> Response:
    content = io.BytesIO()
    WRITERS[table_format]([frame], content)
    listed = json.dumps([dict(warning) for warning in warnings[:_MOST_HEADER_WARNINGS]])
    listed = listed.replace("\x7f", "\\u007f")  # A header cannot hold DEL.
    headers = {"Tastemix-Model": served.ref, "Tastemix-Warnings": listed}
    return Response(content.getbuffer(), headers=headers, media_type=MEDIA_TYPES[table_format])
