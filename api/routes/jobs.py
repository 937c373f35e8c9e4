from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, StreamingResponse

from ...models.files.writing import MEDIA_TYPES
from ...services.database import Page
from ...services.datasets import ID_PATTERN
from ...services.jobs.requests import AnyRequest
from ...services.jobs.submit import JobView, Status, output_path
from ...services.reports import job_report
from ..dependencies import GatewayLanes, GatewayServices, Id, JsonRoute, Limit, Offset, ReportFocus
from ..examples import DATASET, SPEC, example
from ..lanes import HEAVY

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=JsonRoute)


@router.post("", status_code=202)
async def submit_job(
    body: Annotated[AnyRequest, example(name="commute", dataset=DATASET, spec=SPEC)],
    services: GatewayServices,
    lanes: GatewayLanes,
    afterwards: BackgroundTasks,
    response: Response,
    idempotency_key: Annotated[str | None, Header(pattern=r"^[ -~]{1,255}$")] = None,
) -> JobView:
    """The request is checked against the data first. The same `Idempotency-Key` gives the same job."""
    if body.kind == "batch":
        rows = 0  # A batch's check reads only the first rows.
    else:
        rows = await run_in_threadpool(services.datasets.rows, body.dataset)
    job = await lanes.run(rows, lambda: services.jobs.submit(body, idempotency_key))
    afterwards.add_task(services.queues.wake, job.id)
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(
    services: GatewayServices,
    status: Status | None = None,
    parent: Annotated[str | None, Query(pattern=ID_PATTERN)] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[JobView]:
    """Newest first. With `parent`, the parts of one search, comparison or batch."""
    return services.jobs.page(offset, limit, status, parent)


@router.get("/{id}")
def get_job(id: Id, services: GatewayServices) -> JobView:
    return services.jobs.get(id)


@router.post("/{id}/cancel")
def cancel_job(id: Id, services: GatewayServices) -> JobView:
    return services.jobs.cancel(id)


@router.get("/{id}/output", responses={200: {"content": {MEDIA_TYPES["parquet"]: {}, MEDIA_TYPES["csv"]: {}}}})
def get_output(id: Id, services: GatewayServices) -> Any:
    """A batch's file, or the result of any other job that succeeded."""
    job = services.jobs.succeeded(id)
    if job.kind != "batch":
        return job.result
    path = output_path(job)
    file_format = job.request["format"]
    headers = {
        "Content-Disposition": f'attachment; filename="{job.id}.{file_format}"',
        "Content-Length": str(services.files.size(path)),
    }
    return StreamingResponse(services.files.blocks(path), headers=headers, media_type=MEDIA_TYPES[file_format])


@router.delete("/{id}/output", status_code=204)
def delete_output(id: Id, services: GatewayServices) -> None:
    """Free the space that a batch's file takes."""
    services.jobs.delete_output(id)


@router.get("/{id}/report", response_class=HTMLResponse)
async def get_job_report(id: Id, focus: ReportFocus, services: GatewayServices, lanes: GatewayLanes) -> str:
    """A comparison's report, or that of the version that the job registered."""
    return await lanes.run(HEAVY, lambda: job_report(services, id, focus))
