"""Answer the plainest and commonest request, a prediction of one task, ahead of FastAPI's routing and validation."""

from types import SimpleNamespace

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..models.analysis.population import doubts
from ..services.cache import ModelCache
from .observer import MODEL
from .routes.tasks import as_json

_MOST_BYTES = 8192
_ROUTE = SimpleNamespace(path="/predict")


class Shortcut:
    def __init__(self, app: ASGIApp, models: ModelCache) -> None:
        self._app, self._models = app, models

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_small_prediction(scope):
            return await self._app(scope, receive, send)
        unread = [await receive()]
        while unread[-1].get("more_body"):
            unread.append(await receive())
        if reply := self._answer(scope, b"".join(message.get("body", b"") for message in unread)):
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            return await send({"type": "http.response.body", "body": reply})

        async def receive_again() -> Message:
            return unread.pop(0) if unread else await receive()

        return await self._app(scope, receive_again, send)

    def _answer(self, scope: Scope, content: bytes) -> bytes | None:
        try:
            body = orjson.loads(content)
        except orjson.JSONDecodeError:
            return None
        match body:
            case {"model": str(ref), "rows": [dict(), *_] as rows, **others} if not others:
                served = self._models.ready(ref)
                if served and (record := served.model.one_task.predict(list(rows))):
                    scope["route"], scope[MODEL] = _ROUTE, served.ref
                    return as_json(served, doubts(served.model.engine), uncertainty=None, predictions=[record])
        return None


def _is_small_prediction(scope: Scope) -> bool:
    if scope.get("path") != _ROUTE.path or scope.get("method") != "POST" or scope["query_string"]:
        return False
    headers = dict(scope["headers"])
    return (
        headers.get(b"content-type", b"").startswith(b"application/json")
        and b"apache" not in headers.get(b"accept", b"")
        and 0 < int(headers.get(b"content-length", 0)) <= _MOST_BYTES
    )
