from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Header, Query, Response
from fastapi.responses import HTMLResponse

from ...services.database import Page
from ...services.datasets import ID_PATTERN
from ...services.jobs.requests import AnyRequest, JobView, Status
from ...services.reports import job_report
from ..dependencies import Focused, Id, JsonRoute, Limit, Offset, Wired
from ..examples import DATASET, SPEC, example

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=JsonRoute)


@router.post("", status_code=202)
def submit_job(
    body: Annotated[AnyRequest, example(name="commute", dataset=DATASET, spec=SPEC)],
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
def list_jobs(
    services: Wired,
    status: Status | None = None,
    parent: Annotated[str | None, Query(pattern=ID_PATTERN)] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[JobView]:
    """Newest first. With `parent`, the parts of one search or comparison."""
    return services.jobs.page(offset, limit, status, parent)


@router.get("/{id}")
def get_job(id: Id, services: Wired) -> JobView:
    return services.jobs.get(id)


@router.post("/{id}/cancel")
def cancel_job(id: Id, services: Wired) -> JobView:
    return services.jobs.cancel(id)


@router.get("/{id}/output")
def get_output(id: Id, services: Wired) -> dict[str, Any] | None:
    """The result of a job that succeeded."""
    return services.jobs.succeeded(id).result


@router.get("/{id}/report", response_class=HTMLResponse)
def get_job_report(id: Id, focus: Focused, services: Wired) -> str:
    """A comparison's report, or that of the version that a fit or a search registered."""
    return job_report(services, id, focus)
