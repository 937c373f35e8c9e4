"""Queries that summarise a population."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from ...models.queries.coefficients import CoefficientsAnswer, CoefficientsQuery, coefficients
from ...models.queries.elasticities import ElasticitiesAnswer, ElasticitiesQuery, elasticities
from ...models.queries.parts.answer import Answer
from ...models.queries.scenario import ScenarioAnswer, ScenarioQuery, scenario
from ...models.queries.vot import RatioAnswer, VotQuery, WtpQuery, value_of_time, willingness_to_pay
from ...services.cache import Served
from ...services.questions import Question
from ..dependencies import JsonRoute
from ..examples import example
from ..questions import answer, json_reply

router = APIRouter(tags=["queries"], route_class=JsonRoute)

_CHARGE = {"changes": {"cost": {"car": "cost + 2"}}, "revenue": {"car": {"scenario": "2"}}, "by": "income"}


class CoefficientsRequest(CoefficientsQuery, Question):
    history: list[dict[str, Any]] | None = None
    """Past choices, as rows in the training layout."""


class VotRequest(VotQuery, Question):
    pass


class WtpRequest(WtpQuery, Question):
    pass


class ElasticitiesRequest(ElasticitiesQuery, Question):
    pass


class ScenarioRequest(ScenarioQuery, Question):
    pass


@router.post("/coefficients", response_model=CoefficientsAnswer)
async def describe_coefficients(
    body: Annotated[CoefficientsRequest, example(model="commute", by=["income"])], request: Request
) -> Response:
    """How each coefficient is spread over the population. Rows need only the characteristics."""
    return await _ask(coefficients, body, request)


@router.post("/vot", response_model=RatioAnswer)
async def describe_value_of_time(
    body: Annotated[VotRequest, example(model="commute", scale=60)], request: Request
) -> Response:
    """How the value of time is spread over the population, and for whom it is not defined."""
    return await _ask(value_of_time, body, request)


@router.post("/wtp", response_model=RatioAnswer)
async def describe_willingness_to_pay(
    body: Annotated[WtpRequest, example(model="commute", attribute="time", **{"from": 40, "to": 30})], request: Request
) -> Response:
    """The same report for any attribute, or for a whole step of one. It is positive for a good."""
    return await _ask(willingness_to_pay, body, request)


@router.post("/elasticities", response_model=ElasticitiesAnswer)
async def describe_elasticities(
    body: Annotated[ElasticitiesRequest, example(model="commute", attribute="cost")], request: Request
) -> Response:
    """Aggregate point elasticities, weighted by probability."""
    return await _ask(elasticities, body, request)


@router.post("/scenario", response_model=ScenarioAnswer)
async def describe_scenario(
    body: Annotated[ScenarioRequest, example(model="commute", **_CHARGE)], request: Request
) -> Response:
    """Demand, revenue and welfare before and after a change, and who gains and loses."""
    return await _ask(scenario, body, request)


async def _ask(summarise: Callable[..., Answer], body: Question, request: Request) -> Response:
    def work(served: Served, table: Any) -> Response:
        summary = summarise(served.model.engine, table, body)
        labelled = summary.model_copy(update={"model": served.ref})
        return json_reply(labelled.model_dump_json())

    return await answer(request, body, work)
