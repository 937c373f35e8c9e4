"""Send HTTP requests, with retries. Every request is safe to repeat: a job's carries an idempotency key."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx
import orjson

from ..models.errors import Problem, TastemixError

_TRY_AGAIN = (429, 502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5
_LONGEST_PAUSE_IF_NEVER_REACHED = 1  # A service that has never answered is more likely absent than restarting.
_TIMEOUT = httpx.Timeout(600, connect=5)
_LOOPBACK = re.compile(r"localhost|127[.0-9]+|::1")


class ServiceError(TastemixError):
    """The service refused or failed, in its own words. `status` is None where it could not be reached."""

    def __init__(self, status: int | None, code: str, detail: str, problems: list[Problem] | None = None) -> None:
        super().__init__(code, detail, problems or ())
        self.status = status


class Connection:
    def __init__(self, url: str, key: str | None, retry_seconds: float) -> None:
        if "://" not in url:
            url = f"http://{url}"
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        is_local = _LOOPBACK.fullmatch(httpx.URL(url).host)  # No proxy can reach a local service.
        self._http = httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT, trust_env=not is_local)
        self._retry_seconds = retry_seconds
        self._ever_reached = False

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, body: Any = None, **request: Any) -> Any:
        content = self.send(method, path, body, **request).content
        return orjson.loads(content) if content else None

    def send(self, method: str, path: str, body: Any = None, stream: bool = False, **request: Any) -> httpx.Response:
        if body is not None:
            request["content"] = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
            request["headers"] = request.get("headers", {}) | {"Content-Type": "application/json"}
        deadline = time.monotonic() + self._retry_seconds
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                reply = self._http.send(self._http.build_request(method, path, **request), stream=stream)
                self._ever_reached = True
                if reply.is_success:
                    return reply
                error = _refusal(reply)
                worth_retrying = reply.status_code in _TRY_AGAIN
            except httpx.TransportError as cause:
                detail = f"Cannot reach tastemix at {self._http.base_url} ({cause!r}). Is 'tastemix serve' running?"
                error = ServiceError(None, "unreachable", detail)
                worth_retrying = self._ever_reached or pause < _LONGEST_PAUSE_IF_NEVER_REACHED
            if not worth_retrying or time.monotonic() + pause > deadline:
                raise error
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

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
        detail = f"{reply.url} answered {reply.status_code}: {reply.text[:200]}"
        return ServiceError(reply.status_code, "not_tastemix", detail)
    problem = reply.json()
    problems = [Problem(error["code"], error["detail"]) for error in problem["errors"]]
    return ServiceError(reply.status_code, problem["code"], problem["detail"], problems)
