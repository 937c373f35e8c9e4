"""Give each request an id, count it, and log it. This is pure ASGI, which costs next to nothing."""

import logging
import random
import re
import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..services.logs import request_id
from .metrics import Metrics

MODEL = "tastemix.model"  # The scope's key for the version that a query asked.
_USABLE_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = frozenset(HTTPMethod)
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]
_SLOW_SECONDS = 1

logger = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        callers_id = dict(scope["headers"]).get(b"x-request-id", b"")
        id = callers_id.decode() if _USABLE_ID.fullmatch(callers_id) else f"{random.getrandbits(64):016x}"
        request_id.set(id)
        started = time.perf_counter()
        status = 500  # A request whose reply never starts counts as a fault.

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", []), (b"x-request-id", id.encode()), *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Callers choose methods and paths, so only known ones become labels."""
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        model = scope.get(MODEL, "")
        self._metrics.requests(method, route, status, model).observe(seconds)
        is_routine = status < 400 and seconds < _SLOW_SECONDS and (model != "" or method == "GET")
        level = logging.DEBUG if is_routine else logging.INFO
        if logger.isEnabledFor(level):
            fields = {"route": route, "status": status, "seconds": round(seconds, 4), "model": model or None}
            logger.log(level, "%s %r %d", method, scope["path"][:200], status, extra={"fields": fields})
