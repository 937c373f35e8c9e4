"""Answer every error with an RFC 9457 problem document."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ..models.errors import InputError, TastemixError, TooLargeError
from ..models.stored.manifest import Notice
from ..services.database import DatabaseDown
from ..services.errors import BusyError, ConflictError, DiskFullError, NotFoundError, UnavailableError
from ..services.storage import FULL

PROBLEM_TYPE = "application/problem+json"
# The first class that an error belongs to gives its status.
_STATUSES = {
    TooLargeError: 413,
    InputError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    BusyError: 429,
    DiskFullError: 507,
    UnavailableError: 503,
    TastemixError: 500,
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}
_MOST_ERRORS = 50
_POSTGRESQL_DISK_FULL = "53100"

logger = logging.getLogger(__name__)


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    errors: list[Notice]


def problem(status: int, error: TastemixError) -> Response:
    errors = Notice.of(error.problems[:_MOST_ERRORS])
    detail = "\n".join(notice.detail for notice in errors)
    document = ProblemDocument(
        title=HTTPStatus(status).phrase, status=status, code=error.code, detail=detail, errors=errors
    )
    return Response(document.model_dump_json(), status, _HEADERS_BY_STATUS.get(status), PROBLEM_TYPE)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(TastemixError)
    async def refused(_: Request, error: TastemixError) -> Response:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return problem(status, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            detail = f"The body is not JSON: {first['ctx']['error']}, at character {first['loc'][-1]}."
            return problem(422, InputError("invalid_json", detail))
        if isinstance(first.get("input"), bytes):
            return problem(415, InputError("not_json", "Send the header Content-Type: application/json."))
        return problem(422, InputError.of_validation(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        if getattr(error.__cause__, "errno", None) in FULL:  # An upload is spooled to a temporary file.
            return problem(507, DiskFullError())
        code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name.lower()
        response = problem(error.status_code, TastemixError(code, error.detail))
        response.headers.update(error.headers or {})
        return response

    async def database_down(_: Request, error: Exception) -> Response:
        cause = getattr(error, "orig", error)
        logger.error("The database failed: %s", cause)
        sqlite_is_full = getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL"
        postgresql_is_full = getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL
        if sqlite_is_full or postgresql_is_full:
            return problem(507, DiskFullError())
        return problem(503, TastemixError("database_unavailable", "The database is not answering. Try again soon."))

    for kind in DatabaseDown:
        app.add_exception_handler(kind, database_down)

    @app.exception_handler(Exception)
    async def fault(_: Request, error: Exception) -> Response:
        return problem(500, TastemixError("internal_error", "A fault in tastemix. The gateway's log has details."))
