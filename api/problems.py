"""Every error as an RFC 9457 problem document."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from ..models.errors import InputError, TastemixError, TooLargeError
from ..models.manifest import Notice
from ..services.errors import ConflictError, NotFoundError

_STATUSES = {TooLargeError: 413, InputError: 422, NotFoundError: 404, ConflictError: 409, TastemixError: 500}
_MOST_ERRORS = 50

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
    return Response(document.model_dump_json(), status, media_type="application/problem+json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(TastemixError)
    async def refused(_: Request, error: TastemixError) -> Response:
        return problem(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), error)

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
        code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name.lower()
        response = problem(error.status_code, TastemixError(code, error.detail))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(OperationalError)
    async def database_down(_: Request, error: OperationalError) -> Response:
        logger.error("The database failed: %s", error.orig)
        return problem(503, TastemixError("database_unavailable", "The database is not answering. Try again soon."))

    @app.exception_handler(Exception)
    async def fault(_: Request, error: Exception) -> Response:
        return problem(500, TastemixError("internal_error", "A fault in tastemix. The gateway's log has details."))
