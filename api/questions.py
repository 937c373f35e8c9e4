"""What the query routes share: finding the model and the table, and choosing a lane."""

from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from ..models.files.reading import read_table
from ..services.cache import Served
from ..services.jobs.requests import Question
from ..services.wiring import Services
from .lanes import rows_in
from .observer import MODEL

_INLINE_UTILITIES = 2**16  # so few are worked out sooner than a thread could be handed them
_HISTORY_COST = 16  # of one of its rows, in rows


async def answer(
    request: Request,
    body: Question,
    work: Callable[[Served, Any], Response],
    file: bytes | None = None,
    quick: bool = False,
) -> Response:
    """`work` gets the model and the table, which is None for the training data. If `quick`, it only predicts."""
    services: Services = request.app.state.services
    served = services.models.ready(body.model) or await run_in_threadpool(services.models.get, body.model)
    request.scope[MODEL], engine = served.ref, served.model.engine
    if file is not None:
        rows = rows_in(len(file))
    elif body.dataset:
        rows = await run_in_threadpool(services.datasets.rows, body.dataset)
    else:
        rows = served.training_rows if body.rows is None else len(body.rows)
    rows += _HISTORY_COST * len(getattr(body, "history", None) or [])
    if getattr(body, "uncertainty", False) and engine.replicates is not None:
        rows *= 1 + len(engine.replicates)
    utilities = rows * max(len(engine.inputs.alternatives), 4) * max(engine.prediction_draws, 64)
    if quick and body.rows and utilities <= _INLINE_UTILITIES:
        return work(served, body.rows)
    return await request.app.state.lanes.run(
        rows, lambda: work(served, body.table(services.datasets) if file is None else read_table(file))
    )


def json_reply(content: bytes | str) -> Response:
    return Response(content, media_type="application/json")
