"""Tell whether a request with a known idempotency key is a retry, even across an upgrade."""

from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from ...models.errors import InputError
from ..tables import Job
from .requests import AnyRequest


def is_a_retry(job: Job, request: AnyRequest) -> bool:
    """Read the job's request again as it was written, so that both requests have today's fields and defaults."""
    try:
        stored = type(request).read(job.written_request or job.request)
    except InputError:  # The stored request is of another kind.
        return False
    if job.written_request is None:
        return _agrees_where_written(stored, request)
    return to_json(stored) == to_json(request)


def _agrees_where_written(stored: Any, asked: Any) -> bool:
    """Release 0.1.0 kept a request only with its own defaults filled in, so a field that is left out proves nothing."""
    if type(stored) is type(asked):
        if isinstance(asked, BaseModel):
            written = asked.model_fields_set
            return all(_agrees_where_written(getattr(stored, name), getattr(asked, name)) for name in written)
        if isinstance(asked, dict) and list(stored) == list(asked):
            return all(_agrees_where_written(stored[name], asked[name]) for name in asked)
    return to_json(stored) == to_json(asked)
