"""Each kind of job has a request, which checks what it can before the job is accepted."""

from typing import Annotated, Any, Literal, NamedTuple

import polars as pl
from pydantic import Discriminator, Field, Tag

from ...models.errors import InputError
from ...models.queries.calibration import CalibrateQuery, checked_targets
from ...models.queries.per_task import TaskVotQuery, task_coefficients, task_values_of_time
from ...models.queries.predict import Layout, PredictQuery, predict
from ...models.queries.simulate import SimulateQuery, simulate
from ...models.selection.candidates import Candidates
from ...models.selection.search import Search
from ...models.serving.engine import Engine
from ...models.serving.population import Intervals, Rows
from ...models.spec.estimation import Device
from ...models.spec.section import Section
from ...models.spec.spec import Spec
from ...models.stored.manifest import Notice
from ...models.training.prepare import prepare
from ..cache import ModelCache
from ..datasets import Datasets
from ..excerpts import StoredTable
from ..questions import DatasetId, Question, Ref
from ..registry import NAME_PATTERN
from ..storage import Files

Name = Annotated[str, Field(pattern=NAME_PATTERN)]

_FIRST_ROWS = 200
# The first rows of a table prove these mistakes, even if they cut a task short.
_PROVEN = {"unknown_column", "unknown_attribute", "unknown_category", "bad_cell", "no_task_ids", "no_uncertainty"}


class Stored(NamedTuple):
    """What the service holds, for a request to check itself against."""

    datasets: Datasets
    files: Files
    models: ModelCache


class Needs(NamedTuple):
    """What a checked job needs: a worker with this device, and any version that must not be deleted meanwhile."""

    device: Device = "cpu"
    version: str | None = None


class TrainingRequest(Section):
    name: Name
    """Letters, digits, `_`, `.` and `-`. A fit or a search adds a version to the model of this name."""
    dataset: DatasetId


class FitRequest(TrainingRequest):
    kind: Literal["fit"] = "fit"
    spec: Spec

    def check(self, stored: Stored) -> Needs:
        """Prepare the fit only to refuse its mistakes at once. The worker prepares it again."""
        training = prepare(stored.datasets.table(self.dataset), self.spec)
        return Needs(device=training.device)


class SearchRequest(Search, TrainingRequest):
    kind: Literal["search"]

    def check(self, stored: Stored) -> Needs:
        training = prepare(stored.datasets.table(self.dataset), self.spec_for({}))
        return Needs(device=training.device)


class CompareRequest(Candidates, TrainingRequest):
    kind: Literal["compare"]

    def check(self, stored: Stored) -> Needs:
        devices = self.prepare(stored.datasets.table(self.dataset))
        if devices == {"cpu"}:  # No model would gain from a GPU.
            return Needs(device="cpu")
        return Needs(device=self.spec.estimation.device)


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
        dataset = stored.datasets.stored(self.dataset)
        with stored.files.reading(dataset.path) as file:
            table = StoredTable(file)
            try:
                self.answer(served.model.engine, table.excerpt(0, min(_FIRST_ROWS, table.rows)))
            except InputError as error:
                if error.code in _PROVEN or table.rows <= _FIRST_ROWS:
                    raise
        return Needs(version=served.ref)


class PredictBatch(Intervals, BatchRequest):
    query: Literal["predict"] = "predict"
    layout: Layout = "wide"
    """`wide` gives a row per task, and `long` a row per alternative in a task."""

    def answer(self, engine: Engine, table: Any) -> tuple[pl.DataFrame, list[Notice]]:
        query = PredictQuery.read(self.model_dump(include=set(PredictQuery.model_fields)))
        predictions = predict(engine, table, query)
        return predictions.frame(self.layout, warn=False), predictions.warnings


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
        simulated = simulate(engine, table, self)
        return simulated.frame(warn=False), simulated.warnings


BATCHES = {"predict": PredictBatch, "vot": VotBatch, "coefficients": CoefficientsBatch, "simulate": SimulateBatch}


def _kind(body: Any) -> str:
    """Return the request's tag. It is in brackets, which keep it out of the field names in errors."""
    fields = body if isinstance(body, dict) else getattr(body, "__dict__", {})
    kind = fields.get("kind", "fit")
    if kind == "batch":
        return f"[batch {fields.get('query', 'predict')}]"
    return f"[{kind}]"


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
