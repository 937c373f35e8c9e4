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
from ...services.jobs.requests import Question
from ..dependencies import JsonRoute
from ..examples import ROWS, example
from ..questions import answer, json_reply

_FORMATS = {MEDIA_TYPES[name]: name for name in ("arrow", "parquet")}
_MOST_HEADER_WARNINGS = 8
_FILE = "tastemix.file"  # in the scope: a body that is a table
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
            given = {name: request.query_params.getlist(name) for name in request.query_params}
            schema: Any = self.body_field and self.body_field.field_info.annotation
            body = schema.read({name: values if values[1:] else values[0] for name, values in given.items()})
            request.scope[_FILE] = await request.body()
            return await self.endpoint(body, request)

        return handle


router = APIRouter(tags=["queries"], route_class=_TableRoute)


@router.post("/predict", response_model=PredictAnswer, **_TABLES)
async def predict_choices(
    body: Annotated[PredictRequest, example(model="commute", rows=ROWS)], request: Request
) -> Response:
    """Choice probabilities and the logsum of each task, for a stranger or given the person's `history`."""
    form = _reply_format(request)

    def work(served: Served, table: Any) -> Response:
        found = predict(served.model.engine, table, body, for_reply=not form)
        if form:
            return _table_reply(served, found.frame(body.layout, warn=False), found.warnings, form)
        method = interval_method(served.model.engine, body)
        return json_reply(as_json(served, found.warnings, uncertainty=method, predictions=found.records()))

    return await answer(request, body, work, _file(request, body), quick=body.history is None)


@router.post("/simulate", response_model=SimulateAnswer, **_TABLES)
async def simulate_choices(
    body: Annotated[SimulateRequest, example(model="commute", rows=[ROWS[0] | {"trip": 1}], task="trip", seed=1)],
    request: Request,
) -> Response:
    """One choice per task. It depends only on the seed, the ids and the task itself."""

    def work(served: Served, table: Any) -> Response:
        found = simulate(served.model.engine, table, body)
        if form := _reply_format(request):
            return _table_reply(served, found.frame(warn=False), found.warnings, form)
        return json_reply(as_json(served, found.warnings, uncertainty=None, choices=found.records()))

    return await answer(request, body, work, _file(request, body), quick=True)


def _file(request: Request, body: Question) -> bytes | None:
    file = request.scope.get(_FILE)
    if (file is None) == (body.rows is None and body.dataset is None):
        raise InputError("no_rows", "Give 'rows' or 'dataset', or else a table as the body.")
    return file


def _reply_format(request: Request) -> str | None:
    """The one in `Accept`, or else that of the body. None for JSON."""
    accepted = request.headers.get("accept", "")
    asked = next((name for media, name in _FORMATS.items() if media in accepted), None)
    return asked or (None if "json" in accepted else _FORMATS.get(request.headers.get("content-type", "")))


def as_json(served: Served, warnings: list[Notice], **fields: Any) -> bytes:
    return orjson.dumps({"model": served.ref, "warnings": [dict(one) for one in warnings]} | fields)


def _table_reply(served: Served, frame: pl.DataFrame, warnings: list[Notice], form: str) -> Response:
    WRITERS[form]([frame], content := io.BytesIO())
    listed = json.dumps([dict(one) for one in warnings[:_MOST_HEADER_WARNINGS]]).replace("\x7f", "\\u007f")
    headers = {"Tastemix-Model": served.ref, "Tastemix-Warnings": listed}
    return Response(content.getbuffer(), headers=headers, media_type=MEDIA_TYPES[form])
