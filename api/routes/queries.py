from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from ...models.analysis.coefficients import CoefficientsAnswer, CoefficientsQuery, coefficients
from ...models.analysis.elasticities import ElasticitiesAnswer, ElasticitiesQuery, elasticities
from ...models.analysis.population import Answer, interval_method
from ...models.analysis.predict import PredictQuery, predict
from ...models.analysis.vot import RatioAnswer, VotQuery, WtpQuery, value_of_time, willingness_to_pay
from ...models.errors import InputError
from ...models.manifest import Record
from ...models.spec.section import Section
from ...services.cache import Served
from ...services.datasets import ID_PATTERN
from ...services.wiring import Services
from ..dependencies import JsonRoute, Wired
from ..examples import ROWS, example

router = APIRouter(tags=["queries"], route_class=JsonRoute)

_INLINE_ROWS = 16  # so few are answered sooner than a thread could be handed them

Rows = list[dict[str, Any]]
A = TypeVar("A", bound=Answer)


class Question(Section):
    model: str
    """`name`, `name:3`, `name@alias` or `name@latest`."""
    rows: Rows | None = None
    """In the training layout. No choice column is needed."""
    dataset: Annotated[str, Field(pattern=ID_PATTERN)] | None = None

    @model_validator(mode="after")
    def _one_population(self) -> Self:
        if self.rows is not None and self.dataset is not None:
            raise ValueError("Give 'rows' or 'dataset', not both.")
        return self

    def table(self, services: Services) -> Any:
        """None stands for the training data."""
        return services.datasets.table(self.dataset) if self.dataset else self.rows


class PredictRequest(PredictQuery, Question):
    history: Rows | None = None
    """Past choices, as rows in the training layout."""


class CoefficientsRequest(CoefficientsQuery, Question):
    history: Rows | None = None
    """Past choices, as rows in the training layout."""


class VotRequest(VotQuery, Question):
    pass


class WtpRequest(WtpQuery, Question):
    pass


class ElasticitiesRequest(ElasticitiesQuery, Question):
    pass


class Prediction(Record):
    task: Any
    """Its id, or else its row number, from 1."""
    person: Any = None
    probabilities: dict[str, float]
    logsum: float | None
    """Null for a model that has none."""
    intervals: dict[str, tuple[float, float]] | None = None
    """With `uncertainty`: of each probability."""
    effective_draws: float | None = None
    """With a `history` of this person: how many equally weighted draws the answer is worth."""


class PredictAnswer(Answer):
    predictions: list[Prediction]


@router.post("/predict", response_model=PredictAnswer)
async def predict_choices(
    body: Annotated[PredictRequest, example(model="commute", rows=ROWS)], request: Request
) -> Response:
    """Choice probabilities and the logsum of each task, for a stranger or given the person's `history`."""
    services: Services = request.app.state.services
    if body.rows is None and body.dataset is None:
        raise InputError("no_rows", "Give 'rows' or 'dataset'.")
    small = body.rows and len(body.rows) <= _INLINE_ROWS and body.history is None and not body.uncertainty
    if small and (served := services.models.ready(body.model)):
        return _predict(services, served, body)
    return await run_in_threadpool(lambda: _predict(services, services.models.get(body.model), body))


def _predict(services: Services, served: Served, body: PredictRequest) -> Response:
    found = predict(served.model.engine, body.table(services), body, for_reply=True)
    reply = {
        "model": served.ref,
        "warnings": [dict(one) for one in found.warnings],
        "uncertainty": interval_method(served.model.engine, body),
        "predictions": found.records(),
    }
    return Response(orjson.dumps(reply), media_type="application/json")


@router.post("/coefficients")
def describe_coefficients(
    body: Annotated[CoefficientsRequest, example(model="commute", by=["income"])], services: Wired
) -> CoefficientsAnswer:
    """How each coefficient is spread over the population. Rows need only the characteristics."""
    return _ask(coefficients, body, services)


@router.post("/vot")
def describe_value_of_time(
    body: Annotated[VotRequest, example(model="commute", scale=60)], services: Wired
) -> RatioAnswer:
    """How the value of time is spread over the population, and for whom it is not defined."""
    return _ask(value_of_time, body, services)


@router.post("/wtp")
def describe_willingness_to_pay(
    body: Annotated[WtpRequest, example(model="commute", attribute="time", **{"from": 40, "to": 30})], services: Wired
) -> RatioAnswer:
    """The same report for any attribute, or for a whole step of one. It is positive for a good."""
    return _ask(willingness_to_pay, body, services)


@router.post("/elasticities")
def describe_elasticities(
    body: Annotated[ElasticitiesRequest, example(model="commute", attribute="cost")], services: Wired
) -> ElasticitiesAnswer:
    """Aggregate point elasticities, weighted by probability."""
    return _ask(elasticities, body, services)


def _ask(question: Callable[..., A], body: Question, services: Services) -> A:
    served = services.models.get(body.model)
    answer = question(served.model.engine, body.table(services), body)
    answer.model = served.ref
    return answer
