from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from ...models.stored.manifest import Notice
from ...services.errors import UnavailableError
from ..dependencies import GatewayServices

router = APIRouter(tags=["health"])


class Readiness(BaseModel):
    status: str
    warnings: list[Notice] = []


@router.get("/health/live")
async def live() -> dict[str, str]:
    """The process is up."""
    return {"status": "live"}


@router.get("/health/ready", response_model_exclude_unset=True)
def ready(services: GatewayServices) -> Readiness:
    """The database answers, and no fault stops every worker from running jobs."""
    faulty = services.queues.faulty_workers()
    if not faulty:
        return Readiness(status="ready")
    # This route needs no key, so the cause stays in the log and in the jobs.
    detail = f"{faulty} of the workers cannot start the process that runs jobs. The worker's log has the cause."
    if not services.queues.workers():
        raise UnavailableError("worker_unusable", detail)
    return Readiness(status="ready", warnings=[Notice(code="worker_unusable", detail=detail)])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """For Prometheus."""
    return PlainTextResponse(request.app.state.metrics.exposition(), media_type="text/plain; version=0.0.4")
