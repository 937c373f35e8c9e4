from typing import Annotated

from fastapi import APIRouter, UploadFile
from fastapi.concurrency import run_in_threadpool

from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ...models.training.check import Check, check
from ...services.database import Page
from ...services.datasets import DatasetView
from ..dependencies import GatewayLanes, GatewayServices, Id, JsonRoute, Limit, Offset
from ..examples import SPEC, example
from ..lanes import rows_in

router = APIRouter(prefix="/datasets", tags=["datasets"], route_class=JsonRoute)


class CheckRequest(Section):
    spec: Spec


@router.post("", status_code=201)
async def upload_dataset(file: UploadFile, services: GatewayServices, lanes: GatewayLanes) -> DatasetView:
    """CSV, TSV, Parquet, Arrow, xlsx, or gzip of the first two. The same bytes give the same id."""

    def store() -> DatasetView:
        return services.datasets.add(file.file.read(), file.filename or "")

    return await lanes.run(rows_in(file.size or 0), store)


@router.get("")
def list_datasets(services: GatewayServices, offset: Offset = 0, limit: Limit = 100) -> Page[DatasetView]:
    return services.datasets.page(offset, limit)


@router.get("/{id}")
def get_dataset(id: Id, services: GatewayServices) -> DatasetView:
    return services.datasets.get(id)


@router.delete("/{id}", status_code=204)
def delete_dataset(id: Id, services: GatewayServices) -> None:
    """Refused while a version or an unfinished job needs it."""
    services.datasets.delete(id)


@router.post("/{id}/check")
async def check_dataset(
    id: Id, body: Annotated[CheckRequest, example(spec=SPEC)], services: GatewayServices, lanes: GatewayLanes
) -> Check:
    """Check a spec against the table without fitting."""
    dataset = await run_in_threadpool(services.datasets.stored, id)
    return await lanes.run(dataset.rows, lambda: check(services.datasets.read(dataset), body.spec))
