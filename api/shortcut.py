"""Answer the plainest and commonest request, a prediction of one task, ahead of FastAPI's routing and validation."""

import asyncio
from types import SimpleNamespace
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..models.serving.one_task import Task
from ..models.serving.population import doubts
from ..services.cache import ModelCache
from .observer import MODEL
from .routes.tasks import as_json

_MOST_BYTES = 8192
_ROUTE = SimpleNamespace(path="/predict")


class Shortcut:
    def __init__(self, app: ASGIApp, models: ModelCache) -> None:
        self._app = app
        self._models = models
        self._waiting: dict[tuple[str, int], list[Task]] = {}  # By version and number of alternatives.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_small_prediction(scope):
            return await self._app(scope, receive, send)
        unread = [await receive()]
        while unread[-1].get("more_body"):
            unread.append(await receive())
        content = b"".join(message.get("body", b"") for message in unread)
        reply = await self._answer(scope, content)
        if reply:
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            return await send({"type": "http.response.body", "body": reply})

        async def receive_again() -> Message:
            return unread.pop(0) if unread else await receive()

        return await self._app(scope, receive_again, send)

    async def _answer(self, scope: Scope, content: bytes) -> bytes | None:
        """Return the reply, or None to leave the request to the full route."""
        ref, rows = _question(content)
        if not rows:
            return None
        served = self._models.ready(ref)
        if not served:
            return None
        task = served.model.one_task.read(rows)
        if not task:
            return None

        key = (served.ref, len(task.codes))
        together = self._waiting.setdefault(key, [])
        together.append(task)
        await asyncio.sleep(0)  # Requests that have already arrived join this one, and share one run of the graph.
        if self._waiting.get(key) is together:  # The first to wake answers them all.
            served.model.one_task.answer(self._waiting.pop(key))
        if "logsum" not in task.record:
            return None
        scope["route"] = _ROUTE
        scope[MODEL] = served.ref
        return as_json(served, doubts(served.model.engine), uncertainty=None, predictions=[task.record])


def _question(content: bytes) -> tuple[str, list[Any]]:
    """Return the ref and the rows. There are no rows unless the body has just a model and some rows."""
    try:
        body = orjson.loads(content)
    except orjson.JSONDecodeError:
        return "", []
    if type(body) is not dict or len(body) != 2:
        return "", []
    ref = body.get("model")
    rows = body.get("rows")
    if type(ref) is str and type(rows) is list and set(map(type, rows)) == {dict}:
        return ref, rows
    return "", []


def _is_small_prediction(scope: Scope) -> bool:
    if scope.get("path") != _ROUTE.path or scope.get("method") != "POST" or scope["query_string"]:
        return False
    headers = dict(scope["headers"])
    return (
        headers.get(b"content-type", b"").startswith(b"application/json")
        and b"apache" not in headers.get(b"accept", b"")
        and 0 < int(headers.get(b"content-length", 0)) <= _MOST_BYTES
    )
