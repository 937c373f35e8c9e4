"""Choice probabilities and logsums, for strangers or for people whose past choices are known."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from .. import limits
from ..data.choices import Choices
from ..errors import TooLargeError, warn_of
from ..serving.engine import Engine, joined
from ..serving.history import History, person_keys
from ..serving.population import Selection, check_reply_size, read_population, warnings_for
from ..serving.tastes import Tastes
from ..serving.variations import variations
from ..stored.manifest import Notice

_MANY_TASKS = 1000
_DRAWS_FOR_WEIGHTING = 32

Layout = Literal["wide", "long"]


class PredictQuery(Selection):
    history: Any = None
    """Past choices, as rows in the training layout."""


@dataclass
class Predictions:
    choices: Choices
    probabilities: np.ndarray  # [N,J], laid out as `choices.grid`
    logsums: np.ndarray | None  # [N], or None for a model that has none
    warnings: list[Notice]
    intervals: np.ndarray | None = None  # [N,J,2], of the probabilities
    effective_draws: list[float | None] | None = None  # [N], with None for a task whose person has no history

    def records(self) -> list[dict[str, Any]]:
        """Return one record per task, in the order of the table."""
        order, records = self.choices.tasks.records()
        fields: dict[str, list[Any]] = {
            "probabilities": self._by_name(order, self.probabilities, if_absent=0.0),
            "logsum": [None] * len(order) if self.logsums is None else self.logsums[order].tolist(),
        }
        if self.intervals is not None:
            fields["intervals"] = self._by_name(order, self.intervals, if_absent=[0.0, 0.0])
        if self.effective_draws is not None:
            fields["effective_draws"] = [self.effective_draws[task] for task in order]
        for name, values in fields.items():
            for record, value in zip(records, values, strict=True):
                record[name] = value
        return records

    def _by_name(self, order: np.ndarray, values: np.ndarray, if_absent: Any) -> list[dict[str, Any]]:
        """Key each task's values by alternative.

        A model that names its alternatives mentions them all, even where a task has no row for one.
        """
        grid = self.choices.grid
        inputs = self.choices.inputs
        absent = {} if inputs.any_alternatives else dict.fromkeys(inputs.alternatives, if_absent)
        return [
            absent | {grid.names[code]: value for code, value in zip(codes, row, strict=True) if code >= 0}
            for codes, row in zip(grid.alternative[order].tolist(), values[order].tolist(), strict=True)
        ]

    def frame(self, layout: Layout = "wide", warn: bool = True) -> pl.DataFrame:
        """Return a row per task, with `probability_car` and so on, or in the long layout one per task's alternative."""
        if warn:
            warn_of(self.warnings)
        figures = {"probability": self.probabilities}
        if self.intervals is not None:
            figures["low"], figures["high"] = np.unstack(self.intervals, axis=-1)

        # Find the task, slot and code of every cell that an alternative fills, in the order of the table.
        grid = self.choices.grid
        order = self.choices.tasks.order
        wide_rows, slots = np.nonzero(grid.alternative[order] >= 0)
        tasks = order[wide_rows]
        codes = grid.alternative[tasks, slots]

        columns: dict[str, Any] = {}
        if layout == "long":
            task_of_row = tasks
            columns["alternative"] = pl.Series(grid.names).gather(codes)
            columns |= {figure: cells[tasks, slots] for figure, cells in figures.items()}
        else:
            task_of_row = order
            check_columns(len(grid.names))
            for figure, cells in figures.items():
                by_alternative = np.zeros((len(grid.names), len(order)))
                by_alternative[codes, wide_rows] = cells[tasks, slots]
                columns |= {f"{figure}_{name}": by_alternative[code] for code, name in enumerate(grid.names)}

        columns["logsum"] = np.full(len(task_of_row), np.nan) if self.logsums is None else self.logsums[task_of_row]
        if self.effective_draws is not None:
            columns["effective_draws"] = np.array(self.effective_draws, dtype=float)[task_of_row]
        return self.choices.tasks.frame(columns, task_of_row)


def check_columns(alternatives: int) -> None:
    if alternatives > limits.ALTERNATIVES:
        detail = f'Over {limits.ALTERNATIVES:,} alternatives cannot each have a column. Ask for "layout": "long".'
        raise TooLargeError("too_large", detail)


def predict(engine: Engine, table: Any, query: PredictQuery, for_reply: bool = False) -> Predictions:
    """Predict each task. With `for_reply`, refuse at once a table whose answer would be too large for a reply."""
    choices = read_population(engine, table, query)
    if for_reply:
        check_reply_size(len(choices) * max(choices.available.shape[1], len(engine.inputs.alternatives)))
    history = None if query.history is None else History(engine, choices, query.history, query)
    predictions = _estimate(engine, choices, history)
    warnings = predictions.warnings + warnings_for(engine, choices)

    intervals = None
    if query.uncertainty:
        others, sampling = variations(engine, query.level)
        below, above = sampling.reach([_estimate(other, choices, history).probabilities for other in others])
        intervals = np.stack([predictions.probabilities - below, predictions.probabilities + above], axis=-1).clip(0, 1)
    return replace(predictions, warnings=warnings, intervals=intervals)


def _estimate(engine: Engine, choices: Choices, history: History | None) -> Predictions:
    """Predict everybody as a stranger, and then reweight the draws of those who have a history."""
    names = ("probabilities", "logsums") if engine.capabilities.logsum else ("probabilities",)
    outputs = _run_on_all(engine, choices, names, engine.prediction_draws)
    if history is None:
        return Predictions(choices, outputs["probabilities"], outputs.get("logsums"), warnings=[])

    tastes = Tastes(engine, choices, history)

    def run(tasks: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
        return engine.run(tuple(f"{name}_by_draw" for name in names), choices, tasks, draws=noise)

    def posterior_means(tasks: np.ndarray) -> list[np.ndarray]:
        by_draw = tastes.on_own_noise(run, tasks)
        _, draw_weights = tastes.at(tasks)
        return [np.einsum("n...r,nr->n...", output, draw_weights) for output in by_draw]

    with_history = np.flatnonzero(history.of_task >= 0)
    for name, means in zip(names, joined(posterior_means, with_history, tastes.noise.shape[1]), strict=True):
        outputs[name][with_history] = means
    effective_draws = tastes.effective_draws()
    return Predictions(
        choices,
        outputs["probabilities"],
        outputs.get("logsums"),
        warnings=Notice.of(tastes.warnings()),
        effective_draws=[effective_draws.get(person) for person in person_keys(choices)],
    )


def _run_on_all(engine: Engine, choices: Choices, names: tuple[str, ...], draws: int) -> dict[str, np.ndarray]:
    """Return these outputs for every task, by name. The probabilities must be among them, and are checked."""
    given = {} if draws == engine.prediction_draws else {"draws": engine.noise(draws)}

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        return engine.run(names, choices, tasks, **given)

    everyone = np.arange(len(choices))
    arrays = joined(work, everyone, engine.elements(choices.available.shape[1], draws))
    outputs = dict(zip(names, arrays, strict=True))
    engine.check_finite(choices, everyone, outputs["probabilities"])
    return outputs


def probabilities(engine: Engine, choices: Choices) -> np.ndarray:
    """Return the probabilities [N,J] as `/predict` gives them."""
    return _run_on_all(engine, choices, ("probabilities",), engine.prediction_draws)["probabilities"]


def weighting_shares(engine: Engine, choices: Choices) -> np.ndarray:
    """Return probabilities [N,J] that are only to split tasks' weights. For many tasks, few draws will do."""
    capabilities = engine.capabilities
    if len(choices) > _MANY_TASKS and capabilities.noise and capabilities.equal_weights:
        return _run_on_all(engine, choices, ("probabilities",), _DRAWS_FOR_WEIGHTING)["probabilities"]
    return probabilities(engine, choices)
