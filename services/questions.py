"""The part of a request's body that names a model and the table to ask it about."""

from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf, WithJsonSchema, model_validator

from ..models.spec.section import Section
from .datasets import ID_PATTERN, Datasets

DatasetId = Annotated[str, Field(pattern=ID_PATTERN)]
JsonRows = list[Annotated[InstanceOf[dict], WithJsonSchema({"type": "object"})]]  # The rows are not copied.
Ref = Annotated[str, Field(description="`name`, `name:3`, `name@alias` or `name@latest`.")]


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
        """Return the dataset or the rows. None stands for the training data."""
        return datasets.table(self.dataset) if self.dataset else self.rows
