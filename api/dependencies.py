"""Arguments that several routes share."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute

from ..models.queries.parts.focus import Focus
from ..services.datasets import ID_PATTERN
from ..services.wiring import Services
from .lanes import HEAVY, Lanes

_LARGE_BODY_BYTES = 2**22  # Parsing more would hold up the event loop.


async def _services(request: Request) -> Services:
    return request.app.state.services


async def _lanes(request: Request) -> Lanes:
    return request.app.state.lanes


GatewayLanes = Annotated[Lanes, Depends(_lanes)]
GatewayServices = Annotated[Services, Depends(_services)]
Id = Annotated[str, Path(pattern=ID_PATTERN)]
ReportFocus = Annotated[Focus, Query()]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class _OrjsonRequest(Request):
    parsed: Any = None

    async def json(self) -> Any:
        if self.parsed is not None:
            return self.parsed
        return orjson.loads(await self.body())


class JsonRoute(APIRoute):
    """A route that parses with orjson, which is quicker, and refuses NaN, broken surrogates and endless nesting."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_orjson(request: Request) -> Response:
            request = _OrjsonRequest(request.scope, request.receive)
            if "json" in request.headers.get("content-type", ""):
                content = await request.body()
                if len(content) > _LARGE_BODY_BYTES:
                    with suppress(orjson.JSONDecodeError):  # `handle` meets it again, and explains it.
                        request.parsed = await request.app.state.lanes.run(HEAVY, lambda: orjson.loads(content))
            return await handle(request)

        return handle_with_orjson
