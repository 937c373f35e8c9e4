"""HTTP with retries. Every request is safe to repeat: a job's carries an idempotency key."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx
import orjson

from ..models.errors import Problem, TastemixError

_TRY_AGAIN = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5


class ServiceError(TastemixError):
    """The service refused or failed, in its own words. `status` is None where it could not be reached."""

    def __init__(self, status: int | None, code: str, detail: str, problems: list[Problem] | None = None) -> None:
        super().__init__(code, detail, problems or ())
        self.status = status


class Connection:
    def __init__(self, url: str, key: str | None, retry_seconds: float) -> None:
        url, headers = (
            url if "://" in url else f"http://{url}",
            {"Authorization": f"Bearer {key.strip()}"} if key else {},
        )
        local = re.fullmatch(r"localhost|127[.0-9]+|::1", httpx.URL(url).host)  # which no proxy can reach
        self._http = httpx.Client(
            base_url=url, headers=headers, timeout=httpx.Timeout(600, connect=5), trust_env=not local
        )
        self._retry_seconds, self._reached = retry_seconds, False

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, body: Any = None, **request: Any) -> Any:
        content = self.send(method, path, body, **request).content
        return orjson.loads(content) if content else None

    def send(self, method: str, path: str, body: Any = None, stream: bool = False, **request: Any) -> httpx.Response:
        if body is not None:
            request["content"] = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
            request["headers"] = request.get("headers", {}) | {"Content-Type": "application/json"}
        deadline, pause = time.monotonic() + self._retry_seconds, _FIRST_PAUSE
        while True:
            try:
                reply = self._http.send(self._http.build_request(method, path, **request), stream=stream)
                self._reached = True
                if reply.is_success:
                    return reply
                error, passing = _refusal(reply), reply.status_code in _TRY_AGAIN
            except httpx.TransportError as cause:
                detail = f"Cannot reach tastemix at {self._http.base_url} ({cause!r}). Is 'tastemix serve' running?"
                error, passing = ServiceError(None, "unreachable", detail), self._reached or pause < 1
            if not passing or time.monotonic() + pause > deadline:
                raise error
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextmanager
    def download(self, path: str) -> Iterator[Iterator[bytes]]:
        with closing(self.send("GET", path, stream=True)) as reply:
            try:
                yield reply.iter_bytes()
            except httpx.TransportError as cause:
                raise ServiceError(None, "unreachable", f"The download broke off ({cause!r}).") from None


def _refusal(reply: httpx.Response) -> ServiceError:
    reply.read()
    if reply.headers.get("content-type") != "application/problem+json":
        return ServiceError(
            reply.status_code, "not_tastemix", f"{reply.url} answered {reply.status_code}: {reply.text[:200]}"
        )
    problem = reply.json()
    problems = [Problem(one["code"], one["detail"]) for one in problem["errors"]]
    return ServiceError(reply.status_code, problem["code"], problem["detail"], problems)
