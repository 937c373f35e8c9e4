"""Find a query's model and table, and choose the lane in which to answer it."""

from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from ..models.files.reading import read_table
from ..services.cache import Served
from ..services.questions import Question
from ..services.wiring import Services
from .lanes import rows_in
from .observer import MODEL

_INLINE_UTILITIES = 2**16  # So few are worked out sooner than a thread could be handed them.
_HISTORY_COST = 16  # One row of a history costs as much as this many other rows.
# The cost of a row is reckoned with at least this many alternatives and draws.
_FEWEST_ALTERNATIVES = 4
_FEWEST_DRAWS = 64


async def answer(
    request: Request,
    body: Question,
    work: Callable[[Served, Any], Response],
    file: bytes | None = None,
    quick: bool = False,
) -> Response:
    """Reply with `work(model, table)`, where a table of None stands for the training data.

    The work runs in the lane that suits its size. `quick` work only predicts, so for a few rows it needs no thread.
    """
    services: Services = request.app.state.services
    served = services.models.ready(body.model)
    if served is None:
        served = await run_in_threadpool(services.models.get, body.model)
    request.scope[MODEL] = served.ref
    engine = served.model.engine

    # Reckon the size of the work in rows, before the table is read.
    if file is not None:
        rows = rows_in(len(file))
    elif body.dataset:
        rows = await run_in_threadpool(services.datasets.rows, body.dataset)
    elif body.rows is not None:
        rows = len(body.rows)
    else:
        rows = served.training_rows
    rows += _HISTORY_COST * len(getattr(body, "history", None) or [])
    if getattr(body, "uncertainty", False) and engine.replicates is not None:
        rows *= 1 + len(engine.replicates)

    alternatives = max(len(engine.inputs.alternatives), _FEWEST_ALTERNATIVES)
    draws = max(engine.prediction_draws, _FEWEST_DRAWS)
    if quick and body.rows and rows * alternatives * draws <= _INLINE_UTILITIES:
        return work(served, body.rows)

    def read_and_work() -> Response:
        table = body.table(services.datasets) if file is None else read_table(file)
        return work(served, table)

    return await request.app.state.lanes.run(rows, read_and_work)


def json_reply(content: bytes | str) -> Response:
    return Response(content, media_type="application/json")
