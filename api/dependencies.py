"""Arguments that several routes share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute

from ..models.analysis.focus import Focus
from ..services.datasets import ID_PATTERN
from ..services.wiring import Services
from .lanes import Lanes


async def _services(request: Request) -> Services:
    return request.app.state.services


async def _lanes(request: Request) -> Lanes:
    return request.app.state.lanes


Laned = Annotated[Lanes, Depends(_lanes)]
Wired = Annotated[Services, Depends(_services)]
Id = Annotated[str, Path(pattern=ID_PATTERN)]
Focused = Annotated[Focus, Query()]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class _OrjsonRequest(Request):
    async def json(self) -> Any:
        return orjson.loads(await self.body())


class JsonRoute(APIRoute):
    """Parses with orjson: it is quicker, and refuses NaN, broken surrogates and endless nesting."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_orjson(request: Request) -> Response:
            return await handle(_OrjsonRequest(request.scope, request.receive))

        return handle_with_orjson
