"""One choice per task: that of the highest utility plus error, at one draw for each person.

Every random number is a function of the seed and of ids, never of a row's position.
"""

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

# Tastes and errors take their random numbers from separate streams.
_TASTE_STREAM = 1
_ERROR_STREAM = 2
_NEST_STREAM = 3
_FEWEST_TASK_ELEMENTS = 2048  # A chunk then has at most a few hundred tasks, which share few enough draws.


class SimulateQuery(Rows):
    seed: Seed = 0


@dataclass
class Simulated:
    choices: Choices
    chosen: np.ndarray  # [N], into `choices.grid.names`
    warnings: list[Notice]

    def records(self) -> list[dict[str, Any]]:
        """Return one record per task, in the order of the table."""
        order, records = self.choices.tasks.records()
        names = self.choices.grid.names
        return [ids | {"choice": names[code]} for ids, code in zip(records, self.chosen[order].tolist(), strict=True)]

    def frame(self, warn: bool = True) -> pl.DataFrame:
        if warn:
            warn_of(self.warnings)
        order = self.choices.tasks.order
        chosen_names = pl.Series(self.choices.grid.names).gather(self.chosen[order])
        return self.choices.tasks.frame({"choice": chosen_names}, order)


def simulate(engine: Engine, table: Any, query: SimulateQuery) -> Simulated:
    if engine.capabilities.inconsistency:
        detail = f"{engine.capabilities.inconsistency} No errors give its probabilities, so it cannot be simulated."
        raise InputError("inconsistent_nests", detail)

    choices = read_population(engine, table, query)
    data = choices.tasks.data
    grid = choices.grid
    if not data.task:
        raise InputError("no_task_ids", "A simulation is keyed by task id. Name the column that holds it in 'task'.")

    person_keys = _keys(choices, data.person or data.task, query.seed, _TASTE_STREAM)  # [N]
    draws = _pick_draws(engine, choices, uniform(person_keys))
    utilities = _utilities(engine, choices, draws)

    slots = np.where(choices.available, utilities + _errors(engine, choices, query.seed), -np.inf).argmax(axis=1)
    chosen = grid.alternative[np.arange(len(choices)), slots]
    return Simulated(choices, chosen, warnings_for(engine, choices))


def _keys(choices: Choices, id_columns: list[str], seed: int, stream: int) -> np.ndarray:
    """Return a random key for each task [N], which its ids, the seed and the stream decide."""
    id_keys = row_keys(choices.tasks.table, id_columns)[choices.tasks.first_row]
    return combine(combine(id_keys, seed), stream)


def _pick_draws(engine: Engine, choices: Choices, uniforms: np.ndarray) -> np.ndarray:
    """Turn a uniform number for each task [N] into the draw, among those behind `/predict`, that is its person."""
    if engine.capabilities.equal_weights:
        return (uniforms * engine.prediction_draws).astype(int)

    def boundaries(tasks: np.ndarray) -> np.ndarray:
        """Return the cumulative weights [N,R-1] that part each draw from the next."""
        (log_weights,) = engine.run_on_arrays(("log_weights",), choices.context[tasks])
        return np.exp(log_weights).cumsum(axis=1)[:, :-1]

    everyone = np.arange(len(choices))
    if not engine.is_characteristic.any():  # With no characteristics, all tasks have the weights of the first.
        return np.searchsorted(boundaries(everyone[:1])[0], uniforms)

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        return [(boundaries(tasks) < uniforms[tasks, None]).sum(axis=1)]

    (draws,) = joined(work, everyone, engine.prediction_draws)
    return draws


def _utilities(engine: Engine, choices: Choices, draws: np.ndarray) -> np.ndarray:
    """Return each task's utilities [N,J] at its own draw.

    The graph gives all its tasks the same draws, so tasks with one draw go through it together.
    """
    noise = engine.stored_noise()

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        draw_of_task = draws[tasks]
        given = {}
        if engine.capabilities.noise:
            used, draw_of_task = np.unique(draw_of_task, return_inverse=True)
            given["draws"] = np.ascontiguousarray(noise[:, used])
        base, loadings, factors = engine.run(("base", "loadings", "factors"), choices, tasks, **given)
        task_factors = factors[np.arange(len(tasks)), :, draw_of_task]  # [N,F]
        return [base + np.einsum("njf,nf->nj", loadings, task_factors)]

    by_draw = np.argsort(draws, kind="stable")
    elements_each = max(_FEWEST_TASK_ELEMENTS, choices.available.shape[1] * len(engine.design.coefficients))
    utilities = np.empty(choices.available.shape)
    utilities[by_draw] = joined(work, by_draw, elements_each)[0]
    engine.check_finite(choices, np.arange(len(choices)), np.where(choices.available, utilities, 0.0))
    return utilities


def _errors(engine: Engine, choices: Choices, seed: int) -> np.ndarray:
    """Return the link's errors [N,J], from uniform numbers for each task's alternatives and for its nests."""
    capabilities = engine.capabilities
    grid = choices.grid
    ids = choices.tasks.data.person + choices.tasks.data.task
    task_keys = _keys(choices, ids, seed, _ERROR_STREAM)  # [N]
    nest_task_keys = _keys(choices, ids, seed, _NEST_STREAM)  # [N]
    alternative_keys = np.array([key_of(label_key(name)) for name in grid.names], dtype=np.uint64)
    nest_keys = np.arange(2 * capabilities.channels, dtype=np.uint64).reshape(-1, 2)

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        first_leaf = combine(task_keys[tasks, None], alternative_keys[grid.alternative[tasks]])  # [N,J]
        other_leaves = [combine(first_leaf, leaf) for leaf in range(1, capabilities.leaves)]
        given = {"uniforms": uniform(np.stack([first_leaf, *other_leaves], axis=2))}
        if capabilities.channels > 1:
            given["nest_uniforms"] = uniform(combine(nest_task_keys[tasks, None, None], nest_keys))
        return engine.run(("errors",), choices, tasks, **given)

    (errors,) = joined(work, np.arange(len(choices)), engine.elements(choices.available.shape[1], draws=1))
    return errors
