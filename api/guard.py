"""Refuse requests from web pages, and bodies past their limit. Pure ASGI, which costs next to nothing."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..models import limits
from ..models.errors import TastemixError
from .problems import problem

JSON_BYTES = 128 * 2**20
_LOOPBACK = {b"127.0.0.1", b"localhost"}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").lower()
        # A page on another site can reach loopback through the browser, directly or by rebinding its own name.
        if host.partition(b":")[0] not in _LOOPBACK or headers.get(b"origin") not in (None, b"http://" + host):
            detail = "The gateway answers only programs that call it as localhost or 127.0.0.1, not other sites."
            return await problem(403, TastemixError("foreign_origin", detail))(scope, receive, send)

        is_upload = scope["path"] == "/datasets"
        limit, received = limits.FILE_BYTES if is_upload else JSON_BYTES, 0
        declared = int(headers.get(b"content-length", 0))

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            advice = "" if is_upload else " Upload a large table with POST /datasets."
            raise HTTPException(413, f"The body is over the limit of {limit // 2**20:,} MiB.{advice}")

        return await self._app(scope, receive_within_limit, send)
