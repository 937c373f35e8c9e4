"""One choice per task. Every random number is a function of the seed and of ids, never of a row's position."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..data.choices import Choices
from ..data.keys import combine, key_of, row_keys, uniform
from ..errors import InputError, warn_of
from ..serving.engine import Engine, joined
from ..serving.population import Rows, read_population, warnings_for
from ..spec.estimation import Seed
from ..spec.labels import label_key
from ..stored.manifest import Notice

_TASTES, _ERRORS = 1, 2  # keep the two kinds of random number apart
_ELEMENTS = 2048  # per task; chunks of a few hundred tasks then share few enough draws


class SimulateQuery(Rows):
    seed: Seed = 0


@dataclass
class Simulated:
    choices: Choices
    chosen: np.ndarray  # [N], into `choices.grid.names`
    warnings: list[Notice]

    def records(self) -> list[dict[str, Any]]:
        """One record per task, in the order of the table."""
        (order, records), names = self.choices.tasks.records(), self.choices.grid.names
        return [ids | {"choice": names[code]} for ids, code in zip(records, self.chosen[order].tolist(), strict=True)]

    def frame(self, warn: bool = True) -> pl.DataFrame:
        warn_of(self.warnings if warn else [])
        tasks = self.choices.tasks
        order = tasks.order
        return tasks.frame({"choice": pl.Series(self.choices.grid.names).gather(self.chosen[order])}, order)


def simulate(engine: Engine, table: Any, query: SimulateQuery) -> Simulated:
    choices = read_population(engine, table, query)
    tasks, grid = choices.tasks, choices.grid
    if not tasks.data.task:
        raise InputError("no_task_ids", "A simulation is keyed by task id. Name the column that holds it in 'task'.")

    def keys(columns: list[str], kind: int) -> np.ndarray:
        return combine(combine(row_keys(tasks.table, columns)[tasks.first_row], query.seed), kind)

    draw = _pick_draws(engine, choices, uniform(keys(tasks.data.person or tasks.data.task, _TASTES)))
    utility = _utilities(engine, choices, draw)
    labels = np.array([key_of(label_key(name)) for name in grid.names], dtype=np.uint64)[grid.alternative]
    uniforms = uniform(combine(keys(tasks.data.person + tasks.data.task, _ERRORS)[:, None], labels))
    slots = np.where(choices.available, utility + _errors(engine, choices, uniforms), -np.inf).argmax(axis=1)
    return Simulated(choices, grid.alternative[np.arange(len(choices)), slots], warnings_for(engine, choices))


def _errors(engine: Engine, choices: Choices, uniforms: np.ndarray) -> np.ndarray:
    """Turn a uniform number for each alternative [N,J] into the link's errors."""

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        return engine.run(("errors",), choices, tasks, uniforms=uniforms[tasks])

    return joined(work, np.arange(len(choices)), uniforms.shape[1])[0]


def _pick_draws(engine: Engine, choices: Choices, levels: np.ndarray) -> np.ndarray:
    """Which of the draws behind `/predict` stands for each task's person."""
    if engine.capabilities.equal_weights:
        return (levels * engine.prediction_draws).astype(int)

    def passed(tasks: np.ndarray) -> np.ndarray:
        return np.exp(engine.of_people(("log_weights",), choices.context[tasks])[0]).cumsum(axis=1)[:, :-1]

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        return [(passed(tasks) < levels[tasks, None]).sum(axis=1)]

    everyone = np.arange(len(choices))
    if engine.shaping.any():
        return joined(work, everyone, engine.prediction_draws)[0]
    return np.searchsorted(passed(everyone[:1])[0], levels)


def _utilities(engine: Engine, choices: Choices, draw: np.ndarray) -> np.ndarray:
    """[N,J]. The graph gives all its tasks the same draws, so tasks with one draw go through it together."""
    noise, outputs = engine.stored_noise(), ("base", "loadings", "factors")

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        position, given = draw[tasks], {}
        if engine.capabilities.noise:
            used, position = np.unique(position, return_inverse=True)
            given["draws"] = np.ascontiguousarray(noise[:, used])
        base, loadings, factors = engine.run(outputs, choices, tasks, **given)
        return [base + np.einsum("njf,nf->nj", loadings, factors[np.arange(len(tasks)), :, position])]

    order, utility = np.argsort(draw, kind="stable"), np.empty(choices.available.shape)
    utility[order] = joined(work, order, max(_ELEMENTS, choices.available.shape[1] * len(engine.design.coefficients)))[
        0
    ]
    engine.check_finite(choices, np.arange(len(choices)), np.where(choices.available, utility, 0.0))
    return utility
