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

_LARGE_BODY = 2**22  # bytes; parsing more would hold up the event loop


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
    parsed: Any = None

    async def json(self) -> Any:
        return orjson.loads(await self.body()) if self.parsed is None else self.parsed


class JsonRoute(APIRoute):
    """Parses with orjson: it is quicker, and refuses NaN, broken surrogates and endless nesting."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_orjson(request: Request) -> Response:
            own = _OrjsonRequest(request.scope, request.receive)
            if "json" in own.headers.get("content-type", "") and len(content := await own.body()) > _LARGE_BODY:
                with suppress(orjson.JSONDecodeError):  # which `handle` then finds, and explains
                    own.parsed = await request.app.state.lanes.run(HEAVY, lambda: orjson.loads(content))
            return await handle(own)

        return handle_with_orjson
