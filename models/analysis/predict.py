"""Choice probabilities and logsums for strangers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..data.choices import Choices
from ..manifest import Notice
from .engine import Engine, joined
from .population import Selection, check_reply_size, read_population, warnings_for


@dataclass(frozen=True)
class Predictions:
    choices: Choices
    probabilities: np.ndarray  # [N,J], laid out as `choices.grid`
    logsums: np.ndarray | None  # [N]; None for a model that has none
    listed: list[str]  # alternatives that every record mentions, even where it has no row for them
    warnings: list[Notice]

    def records(self) -> list[dict[str, Any]]:
        """One record per task, in the order of the table."""
        grid = self.choices.grid
        order, records = grid.tasks.records()
        names, absent = grid.names, dict.fromkeys(self.listed, 0.0)
        logsums = [None] * len(order) if self.logsums is None else self.logsums[order].tolist()
        rows = zip(records, grid.alternative[order].tolist(), self.probabilities[order].tolist(), logsums, strict=True)
        for record, codes, probabilities, logsum in rows:
            found = {names[code]: value for code, value in zip(codes, probabilities, strict=True) if code >= 0}
            record["probabilities"], record["logsum"] = absent | found, logsum
        return records

    def frame(self) -> pl.DataFrame:
        """One row per task, with a column for each alternative's probability."""
        return pl.DataFrame(self.records(), infer_schema_length=None).unnest("probabilities")


def predict(engine: Engine, table: Any, selection: Selection, for_reply: bool = False) -> Predictions:
    choices = read_population(engine, table, selection)
    if for_reply:
        check_reply_size(len(choices) * max(choices.available.shape[1], len(engine.inputs.alternatives)))
    outputs = ("probabilities", "logsums") if engine.can.logsum else ("probabilities",)
    probabilities, *logsums = run_on_all(engine, choices, outputs)
    listed = [] if engine.inputs.any_alternatives else engine.inputs.alternatives
    return Predictions(choices, probabilities, logsums[0] if logsums else None, listed, warnings_for(engine, choices))


def run_on_all(engine: Engine, choices: Choices, outputs: tuple[str, ...]) -> list[np.ndarray]:
    tasks = np.arange(len(choices))
    each = choices.available.shape[1] * engine.prediction_draws
    found = joined(lambda chunk: engine.run(outputs, choices, chunk), tasks, each)
    engine.check_finite(choices, tasks, found[0])
    return found
