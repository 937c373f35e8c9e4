from typing import Annotated

from fastapi import APIRouter, UploadFile

from ...models.data.check import Check, check
from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ...services.database import Page
from ...services.datasets import DatasetView
from ..dependencies import Id, JsonRoute, Limit, Offset, Wired
from ..examples import SPEC, example

router = APIRouter(prefix="/datasets", tags=["datasets"], route_class=JsonRoute)


class CheckRequest(Section):
    spec: Spec


@router.post("", status_code=201)
def upload_dataset(file: UploadFile, services: Wired) -> DatasetView:
    """CSV, TSV, Parquet, xlsx, or gzip of the first two. The same bytes give the same id."""
    return services.datasets.add(file.file.read(), file.filename or "")


@router.get("")
def list_datasets(services: Wired, offset: Offset = 0, limit: Limit = 100) -> Page[DatasetView]:
    return services.datasets.page(offset, limit)


@router.get("/{id}")
def get_dataset(id: Id, services: Wired) -> DatasetView:
    return services.datasets.get(id)


@router.delete("/{id}", status_code=204)
def delete_dataset(id: Id, services: Wired) -> None:
    """Refused while a version or an unfinished job needs it."""
    services.datasets.delete(id)


@router.post("/{id}/check")
def check_dataset(id: Id, body: Annotated[CheckRequest, example(spec=SPEC)], services: Wired) -> Check:
    """Check a spec against the table without fitting."""
    return check(services.datasets.table(id), body.spec)
