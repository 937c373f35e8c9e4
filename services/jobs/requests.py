"""What each kind of job is asked with, and how a job is shown."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from ...models.data.training import prepare
from ...models.manifest import Notice
from ...models.selection.candidates import Candidates
from ...models.selection.search import Search
from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ..datasets import ID_PATTERN
from ..registry import NAME_PATTERN

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobRequest(Section):
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    """Letters, digits, `_`, `.` and `-`. A fit or a search adds a version to the model of this name."""
    dataset: Annotated[str, Field(pattern=ID_PATTERN)]


class FitRequest(JobRequest):
    kind: Literal["fit"] = "fit"
    spec: Spec

    def check(self, table: Any) -> None:
        prepare(table, self.spec)


class SearchRequest(Search, JobRequest):
    kind: Literal["search"]

    def check(self, table: Any) -> None:
        prepare(table, self.spec_for({}))


class CompareRequest(Candidates, JobRequest):
    kind: Literal["compare"]

    def check(self, table: Any) -> None:
        """The models that the user wrote must be sound. Of the default ones, only the baseline must."""
        for label, spec in self.specs().items():
            if self.models or label == self.baseline:
                training = prepare(table, spec)
                self.check_attributes(list(training.design.inputs.nudges))


def _kind(body: Any) -> str:
    """In brackets, which keeps it out of the field names in errors."""
    return f"[{body.get('kind', 'fit') if isinstance(body, dict) else getattr(body, 'kind', 'fit')}]"


AnyRequest = Annotated[
    Annotated[FitRequest, Tag("[fit]")]
    | Annotated[SearchRequest, Tag("[search]")]
    | Annotated[CompareRequest, Tag("[compare]")],
    Discriminator(_kind, custom_error_type="kind", custom_error_message="kind: choose from fit, search and compare."),
]


class JobView(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)

    id: str
    kind: str
    name: str | None
    parent: str | None
    """The search or comparison that this job is a part of."""
    status: Annotated[Status, BeforeValidator(lambda status: "running" if status == "waiting" else status)]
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
