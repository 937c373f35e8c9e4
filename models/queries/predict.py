"""Choice probabilities and logsums, for strangers or for people whose past choices are known."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from .. import limits
from ..data.choices import Choices
from ..errors import TooLargeError, warn_of
from ..serving.engine import Engine, joined
from ..serving.population import Selection, check_reply_size, read_population, warnings_for
from ..serving.tastes import History, Tastes, person_keys
from ..stored.manifest import Notice
from ..summaries.intervals import half_width
from .parts.answer import replicated

_FEW_TASKS = 1000
_DRAWS_FOR_SHARES = 32

Layout = Literal["wide", "long"]


class PredictQuery(Selection):
    history: Any = None
    """Past choices, as rows in the training layout."""


@dataclass
class Predictions:
    choices: Choices
    probabilities: np.ndarray  # [N,J], laid out as `choices.grid`
    logsums: np.ndarray | None  # [N]; None for a model that has none
    warnings: list[Notice]
    half_widths: np.ndarray | None = None  # [N,J], of the probabilities' 90% intervals
    effective_draws: list[float | None] | None = None  # [N]; None for a task whose person has no history

    def records(self) -> list[dict[str, Any]]:
        """One record per task, in the order of the table."""
        order, records = self.choices.tasks.records()
        fields: dict[str, list[Any]] = {
            "probabilities": self._by_name(order, self.probabilities, 0.0),
            "logsum": [None] * len(order) if self.logsums is None else self.logsums[order].tolist(),
        }
        if self.half_widths is not None:
            ends = self.probabilities[..., None] + self.half_widths[..., None] * [-1, 1]
            fields["intervals"] = self._by_name(order, ends.clip(0, 1), [0.0, 0.0])
        if self.effective_draws is not None:
            fields["effective_draws"] = [self.effective_draws[task] for task in order]
        for name, values in fields.items():
            for record, value in zip(records, values, strict=True):
                record[name] = value
        return records

    def _by_name(self, order: np.ndarray, values: np.ndarray, if_absent: Any) -> list[dict[str, Any]]:
        """A model that names its alternatives mentions them all, even where a task has no row for one."""
        grid, inputs = self.choices.grid, self.choices.inputs
        absent = dict.fromkeys([] if inputs.any_alternatives else inputs.alternatives, if_absent)
        return [
            absent | {grid.names[code]: value for code, value in zip(codes, row, strict=True) if code >= 0}
            for codes, row in zip(grid.alternative[order].tolist(), values[order].tolist(), strict=True)
        ]

    def frame(self, layout: Layout = "wide", warn: bool = True) -> pl.DataFrame:
        """Wide: a row per task, with `probability_car` and so on. Long: a row per alternative in a task."""
        warn_of(self.warnings if warn else [])
        grid, order = self.choices.grid, self.choices.tasks.order
        values = {"probability": self.probabilities}
        if self.half_widths is not None:
            values["low"] = (self.probabilities - self.half_widths).clip(0, 1)
            values["high"] = (self.probabilities + self.half_widths).clip(0, 1)
        rows, slots = np.nonzero(grid.alternative[order] >= 0)
        tasks, columns = order[rows], {}
        codes = grid.alternative[tasks, slots]
        if layout == "long":
            columns["alternative"] = pl.Series(grid.names).gather(codes)
            columns |= {name: cells[tasks, slots] for name, cells in values.items()}
            order = tasks
        else:
            check_columns(len(grid.names))
            for name, cells in values.items():
                spread = np.zeros((len(grid.names), len(order)))
                spread[codes, rows] = cells[tasks, slots]
                columns |= {f"{name}_{label}": column for label, column in zip(grid.names, spread, strict=True)}
        columns["logsum"] = np.full(len(order), np.nan) if self.logsums is None else self.logsums[order]
        if self.effective_draws is not None:
            columns["effective_draws"] = np.array(self.effective_draws, dtype=float)[order]
        return self.choices.tasks.frame(columns, order)


def check_columns(alternatives: int) -> None:
    if alternatives > limits.ALTERNATIVES:
        detail = f'Over {limits.ALTERNATIVES:,} alternatives cannot each have a column. Ask for "layout": "long".'
        raise TooLargeError("too_large", detail)


def predict(engine: Engine, table: Any, query: PredictQuery, for_reply: bool = False) -> Predictions:
    choices = read_population(engine, table, query)
    if for_reply:
        check_reply_size(len(choices) * max(choices.available.shape[1], len(engine.inputs.alternatives)))
    history = None if query.history is None else History(engine, choices, query.history, query)
    found = _predictions(engine, choices, history)
    found.warnings += warnings_for(engine, choices)
    if query.uncertainty:
        others = replicated(engine, lambda other: _predictions(other, choices, history).probabilities)
        found.half_widths = half_width(found.probabilities, others, engine.degrees_of_freedom)
    return found


def _predictions(engine: Engine, choices: Choices, history: History | None) -> Predictions:
    outputs = ("probabilities", "logsums") if engine.capabilities.logsum else ("probabilities",)
    arrays = _run_on_all(engine, choices, outputs, engine.prediction_draws)
    found = Predictions(choices, arrays[0], arrays[1] if engine.capabilities.logsum else None, [])
    if history:
        tastes, known = Tastes(engine, choices, history), np.flatnonzero(history.of_task >= 0)

        def work(tasks: np.ndarray) -> list[np.ndarray]:
            by_draw = engine.run(tuple(f"{name}_by_draw" for name in outputs), choices, tasks, draws=tastes.noise)
            weights = tastes.at(tasks)[1]
            return [np.einsum("n...r,nr->n...", each, weights) for each in by_draw]

        for array, conditional in zip(arrays, joined(work, known, tastes.noise.shape[1]), strict=True):
            array[known] = conditional
        found.effective_draws = list(map(tastes.effective_draws().get, person_keys(choices)))
        found.warnings = Notice.of(tastes.warnings())
    return found


def _run_on_all(engine: Engine, choices: Choices, outputs: tuple[str, ...], draws: int) -> list[np.ndarray]:
    tasks, given = np.arange(len(choices)), {} if draws == engine.prediction_draws else {"draws": engine.noise(draws)}
    found = joined(
        lambda chunk: engine.run(outputs, choices, chunk, **given),
        tasks,
        engine.elements(choices.available.shape[1], draws),
    )
    engine.check_finite(choices, tasks, found[0])
    return found


def probabilities(engine: Engine, choices: Choices) -> np.ndarray:
    """[N,J], as `/predict` gives them."""
    return _run_on_all(engine, choices, ("probabilities",), engine.prediction_draws)[0]


def weighting_shares(engine: Engine, choices: Choices) -> np.ndarray:
    """Probabilities [N,J] that are only to split many tasks' weights, and so can do with few draws."""
    rough = len(choices) > _FEW_TASKS and engine.capabilities.noise and engine.capabilities.equal_weights
    if rough:
        return _run_on_all(engine, choices, ("probabilities",), _DRAWS_FOR_SHARES)[0]
    return probabilities(engine, choices)
