"""What each kind of job is asked with, and what can be checked before it is accepted."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import polars as pl
from pydantic import Discriminator, Field, InstanceOf, Tag, WithJsonSchema, model_validator

from ...models.errors import InputError
from ...models.queries.calibration import CalibrateQuery, checked_targets
from ...models.queries.per_task import TaskVotQuery, task_coefficients, task_values_of_time
from ...models.queries.predict import Layout, PredictQuery, predict
from ...models.queries.simulate import SimulateQuery, simulate
from ...models.selection.candidates import Candidates
from ...models.selection.search import Search
from ...models.serving.engine import Engine
from ...models.serving.population import Rows
from ...models.spec.estimation import Device
from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ...models.stored.manifest import Notice
from ...models.training.prepare import prepare
from ..cache import ModelCache
from ..datasets import ID_PATTERN, Datasets
from ..excerpts import StoredTable
from ..registry import NAME_PATTERN
from ..storage import Files

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
DatasetId = Annotated[str, Field(pattern=ID_PATTERN)]
JsonRows = list[Annotated[InstanceOf[dict], WithJsonSchema({"type": "object"})]]  # not copied
Ref = Annotated[str, Field(description="`name`, `name:3`, `name@alias` or `name@latest`.")]

_FIRST_ROWS = 200
# Mistakes that the first rows of a table prove, even if they cut a task short.
_PROVEN = {"unknown_column", "unknown_attribute", "unknown_category", "bad_cell", "no_task_ids", "no_uncertainty"}


class Stored(NamedTuple):
    datasets: Datasets
    files: Files
    models: ModelCache


class Needs(NamedTuple):
    device: Device = "cpu"
    version: str | None = None


class Question(Section):
    """A model and the table to ask it about."""

    model: Ref
    rows: JsonRows | None = None
    """In the training layout. No choice column is needed."""
    dataset: DatasetId | None = None

    @model_validator(mode="after")
    def _one_population(self) -> Self:
        if self.rows is not None and self.dataset is not None:
            raise ValueError("Give 'rows' or 'dataset', not both.")
        return self

    def table(self, datasets: Datasets) -> Any:
        """None stands for the training data."""
        return datasets.table(self.dataset) if self.dataset else self.rows


class TrainingRequest(Section):
    name: Name
    """Letters, digits, `_`, `.` and `-`. A fit or a search adds a version to the model of this name."""
    dataset: DatasetId


class FitRequest(TrainingRequest):
    kind: Literal["fit"] = "fit"
    spec: Spec

    def check(self, stored: Stored) -> Needs:
        return Needs(prepare(stored.datasets.table(self.dataset), self.spec).device)


class SearchRequest(Search, TrainingRequest):
    kind: Literal["search"]

    def check(self, stored: Stored) -> Needs:
        return Needs(prepare(stored.datasets.table(self.dataset), self.spec_for({})).device)


class CompareRequest(Candidates, TrainingRequest):
    kind: Literal["compare"]

    def check(self, stored: Stored) -> Needs:
        gains = self.prepare(stored.datasets.table(self.dataset)) != {"cpu"}
        return Needs(self.spec.estimation.device if gains else "cpu")


class CalibrateRequest(CalibrateQuery, Question):
    kind: Literal["calibrate"]
    name: Name | None = None
    """Of the model that gets the new version. Left out: the parent's."""

    def check(self, stored: Stored) -> Needs:
        served = stored.models.get(self.model)
        checked_targets(served.model.engine, self.table(stored.datasets), self)
        return Needs(version=served.ref)


class BatchRequest(Rows):
    kind: Literal["batch"]
    model: Ref
    dataset: DatasetId
    format: Literal["parquet", "csv"] = "parquet"

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        raise NotImplementedError

    def check(self, stored: Stored) -> Needs:
        served = stored.models.get(self.model)
        with stored.files.reading(stored.datasets.stored(self.dataset).path) as file:
            table = StoredTable(file)
            try:
                self.answer(served.model.engine, table.excerpt(*next(table.windows(_FIRST_ROWS))))
            except InputError as error:
                if error.code in _PROVEN or table.rows <= _FIRST_ROWS:
                    raise
        return Needs(version=served.ref)


class PredictBatch(BatchRequest):
    query: Literal["predict"] = "predict"
    layout: Layout = "wide"
    """`wide` gives a row per task, and `long` a row per alternative in a task."""
    uncertainty: bool = False

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        found = predict(engine, table, PredictQuery.read(self.model_dump(include=set(PredictQuery.model_fields))))
        return found.frame(self.layout, warn=False), found.warnings


class VotBatch(TaskVotQuery, BatchRequest):
    query: Literal["vot"]

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        return task_values_of_time(engine, table, self)


class CoefficientsBatch(BatchRequest):
    query: Literal["coefficients"]

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        return task_coefficients(engine, table, self)


class SimulateBatch(SimulateQuery, BatchRequest):
    query: Literal["simulate"]

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        found = simulate(engine, table, self)
        return found.frame(warn=False), found.warnings


BATCHES = {"predict": PredictBatch, "vot": VotBatch, "coefficients": CoefficientsBatch, "simulate": SimulateBatch}


def _kind(body: Any) -> str:
    """In brackets, which keeps it out of the field names in errors."""
    fields = body if isinstance(body, dict) else getattr(body, "__dict__", {})
    kind = fields.get("kind", "fit")
    return f"[batch {fields.get('query', 'predict')}]" if kind == "batch" else f"[{kind}]"


AnyRequest = Annotated[
    Annotated[FitRequest, Tag("[fit]")]
    | Annotated[SearchRequest, Tag("[search]")]
    | Annotated[CompareRequest, Tag("[compare]")]
    | Annotated[CalibrateRequest, Tag("[calibrate]")]
    | Annotated[PredictBatch, Tag("[batch predict]")]
    | Annotated[VotBatch, Tag("[batch vot]")]
    | Annotated[CoefficientsBatch, Tag("[batch coefficients]")]
    | Annotated[SimulateBatch, Tag("[batch simulate]")],
    Discriminator(
        _kind,
        custom_error_type="kind",
        custom_error_message="kind: choose from fit, search, compare, calibrate and batch. A batch's query is "
        "predict, vot, coefficients or simulate.",
    ),
]
