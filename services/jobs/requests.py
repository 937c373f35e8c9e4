"""What each kind of job is asked with, and how a job is shown."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...models.manifest import Notice
from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ..datasets import ID_PATTERN
from ..registry import NAME_PATTERN

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class FitRequest(Section):
    kind: Literal["fit"] = "fit"
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    """The model's name: letters, digits, `_`, `.` and `-`. Each fit adds a version to it."""
    dataset: Annotated[str, Field(pattern=ID_PATTERN)]
    spec: Spec


class JobView(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)

    id: str
    kind: str
    status: Status
    progress: float
    """From 0 to 1."""
    stage: str | None
    error: Notice | None
    result: dict[str, Any] | None
    model: str | None
    """The version that it registered."""
    dataset: str | None
    attempt: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
