"""Refuse callers with no right to a route, and bodies past their limit, before any of the body is read."""

import re

import anyio
from fastapi import Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..models import limits
from ..models.errors import TastemixError
from ..services.keys import Keys
from .problems import problem

REFRESH_SECONDS = 0.25  # A gateway sees a new key or a moved alias this soon.
JSON_BYTES = 64 * 2**20
TABLE_BYTES = 256 * 2**20
OPEN = re.compile(r"/health/(live|ready)|/docs|/openapi\.json|/static-offline-docs/[\w.-]+")
_QUERY_SCOPE = {
    "POST": re.compile(r"/(predict|simulate|coefficients|vot|wtp|elasticities|scenario)"),
    "GET": re.compile(r"/metrics|/models(/[^/]+)?"),
}
_LOOPBACK = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        path = scope["path"]
        if not OPEN.fullmatch(path):
            if self._keys.required:
                refusal = await self._check_key(scope, headers)
            else:
                refusal = _check_origin(headers)
            if refusal:
                return await refusal(scope, receive, send)

        if path == "/datasets":
            limit = limits.FILE_BYTES
        elif headers.get(b"content-type", b"").startswith(b"application/vnd.apache."):
            limit = TABLE_BYTES
        else:
            limit = JSON_BYTES
        declared = int(headers.get(b"content-length", 0))
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            advice = "" if path == "/datasets" else " Upload a large table with POST /datasets."
            raise HTTPException(413, f"The body is over the limit of {limit // 2**20:,} MiB.{advice}")

        return await self._app(scope, receive_within_limit, send)

    async def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return problem(401, TastemixError("no_key", "Send an API key in the header 'Authorization: Bearer KEY'."))
        granted = self._keys.scope_of(secret.strip())
        if not granted:
            await anyio.sleep(2 * REFRESH_SECONDS)  # The key may have been made this moment.
            granted = self._keys.scope_of(secret.strip())
        if not granted:
            return problem(401, TastemixError("unknown_key", "This API key is unknown, or has been revoked."))
        routes = _QUERY_SCOPE.get(scope["method"])
        if granted != "full" and not (routes and routes.fullmatch(scope["path"])):
            return problem(403, TastemixError("query_key", "This key may only ask questions. Use one with full scope."))
        return None


def _check_origin(headers: dict[bytes, bytes]) -> Response | None:
    """A page on another site can reach loopback through the browser, directly or by rebinding its own name."""
    host = headers.get(b"host", b"").lower()
    is_own_origin = headers.get(b"origin") in (None, b"http://" + host)
    is_from_another_site = headers.get(b"sec-fetch-site", b"").endswith(b"-site")
    if is_own_origin and _LOOPBACK.fullmatch(host) and not is_from_another_site:
        return None
    detail = "With no API keys, the gateway answers only programs that call it as localhost, not other sites."
    return problem(403, TastemixError("foreign_origin", detail))
