"""Tell whether a request with a known idempotency key is a retry, even across an upgrade."""

from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from ...models.errors import InputError
from ..tables import Job
from .requests import AnyRequest

_FORMER_DEFAULTS = [("draw_type", "sobol"), ("l1", 2.5), ("residual_penalty", 0.5)]  # Those of 0.1.0.


def is_a_retry(job: Job, request: AnyRequest) -> bool:
    """Read the stored request again first, since a later release may have added fields to it."""
    try:
        stored = type(request).read(job.request)
    except InputError:  # The stored request is of another kind.
        return False
    return _asks_the_same(stored, request)


def _asks_the_same(stored: Any, asked: Any) -> bool:
    """A request is stored with its defaults filled in, so a field that is left out may have a former default there."""
    if isinstance(asked, BaseModel) and type(stored) is type(asked):
        return all(
            _asks_the_same(getattr(stored, name), value)
            or (name not in asked.model_fields_set and (name, getattr(stored, name)) in _FORMER_DEFAULTS)
            for name, value in asked
        )
    return to_json(stored) == to_json(asked)
