from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Header, Response

from ...services.database import Page
from ...services.jobs.requests import FitRequest, JobView, Status
from ..dependencies import Id, JsonRoute, Limit, Offset, Wired
from ..examples import DATASET, SPEC, example

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=JsonRoute)


@router.post("", status_code=202)
def submit_job(
    body: Annotated[FitRequest, example(name="commute", dataset=DATASET, spec=SPEC)],
    services: Wired,
    afterwards: BackgroundTasks,
    response: Response,
    idempotency_key: Annotated[str | None, Header(pattern=r"^[ -~]{1,255}$")] = None,
) -> JobView:
    """The spec is checked against the data first. The same `Idempotency-Key` gives the same job."""
    job = services.jobs.submit(body, idempotency_key)
    afterwards.add_task(services.broker.wake, job.id)
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(services: Wired, status: Status | None = None, offset: Offset = 0, limit: Limit = 100) -> Page[JobView]:
    return services.jobs.page(offset, limit, status)


@router.get("/{id}")
def get_job(id: Id, services: Wired) -> JobView:
    return services.jobs.get(id)


@router.post("/{id}/cancel")
def cancel_job(id: Id, services: Wired) -> JobView:
    return services.jobs.cancel(id)
