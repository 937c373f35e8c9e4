from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from ...models.spec.section import Section
from ...services.database import Page
from ...services.registry import NAME_PATTERN, VersionDetail, VersionView
from ...services.reports import version_report
from ..dependencies import GatewayLanes, GatewayServices, JsonRoute, Limit, Offset, ReportFocus
from ..examples import example
from ..lanes import HEAVY

router = APIRouter(prefix="/models", tags=["models"], route_class=JsonRoute)

Name = Annotated[str, Path(pattern=NAME_PATTERN, examples=["commute"])]
AliasName = Annotated[str, Path(pattern=NAME_PATTERN, examples=["production"])]
Ref = Annotated[str, Path(description="`name`, `name:3`, `name@alias` or `name@latest`", examples=["commute"])]


class AliasRequest(Section):
    version: Annotated[int, Field(ge=1, lt=10**9)]


@router.get("")
def list_models(
    services: GatewayServices,
    name: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[VersionView]:
    """Every version, by name and then newest first."""
    return services.registry.page(offset, limit, name)


@router.get("/{ref}")
def get_model(ref: Ref, services: GatewayServices) -> VersionDetail:
    return services.registry.describe(ref)


@router.delete("/{ref}", status_code=204)
def delete_model(ref: Ref, services: GatewayServices) -> None:
    """Delete one version. Refused while an alias points to it, or an unfinished job needs it."""
    services.registry.delete(ref)
    services.models.refresh()


@router.get("/{ref}/onnx", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
def download_graph(ref: Ref, services: GatewayServices, inputs: Literal["arrays", "columns"] = "arrays") -> Response:
    """With `inputs=columns`, the graph takes the table's own columns."""
    served = services.models.get(services.registry.resolve(ref).ref)
    filename = served.ref.replace(":", "-") + ".onnx"
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    graph = served.model.standalone() if inputs == "columns" else served.model.graph
    return Response(graph, headers=headers, media_type="application/octet-stream")


@router.get("/{ref}/report", response_class=HTMLResponse)
async def get_model_report(ref: Ref, focus: ReportFocus, services: GatewayServices, lanes: GatewayLanes) -> str:
    """A self-contained HTML page."""
    return await lanes.run(HEAVY, lambda: version_report(services, ref, focus))


@router.put("/{name}/aliases/{alias}")
def set_alias(
    name: Name, alias: AliasName, body: Annotated[AliasRequest, example(version=1)], services: GatewayServices
) -> VersionView:
    version = services.registry.set_alias(name, alias, body.version)
    services.models.refresh()
    return version


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: Name, alias: AliasName, services: GatewayServices) -> None:
    services.registry.delete_alias(name, alias)
    services.models.refresh()
