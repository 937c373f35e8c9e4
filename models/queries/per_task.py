"""Each task's own value of time or coefficients, as a table: what a summary of that task alone would say."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ..serving.engine import Engine, joined
from ..serving.population import Rows, read_population, warnings_for
from ..serving.profiles import Profiles
from ..serving.slopes import find_attribute, per_draw
from ..stored.manifest import Notice
from ..summaries.distribution import Ranked
from .coefficients import Quantities
from .parts.money import CostSlope
from .predict import probabilities
from .vot import RatioOptions, ratio_profiles

_LEVELS = {"median": 0.5, "p05": 0.05, "p25": 0.25, "p75": 0.75, "p95": 0.95}
_FIGURES = ("share_defined", "mean", "sd", *_LEVELS)
_SAME_SLOPE = 1e-6  # the noise of differencing can round one slope into two profiles

Values = Callable[[np.ndarray], np.ndarray]  # the quantities [U,Q,R] to one value [U,R], NaN where undefined


class TaskVotQuery(RatioOptions, Rows):
    pass


def task_values_of_time(engine: Engine, table: Any, query: TaskVotQuery) -> tuple[pl.DataFrame, list[Notice]]:
    choices = read_population(engine, table, query)
    attribute, cost = find_attribute(engine, choices, query.attribute), CostSlope(engine, choices, query)
    profiles = ratio_profiles(engine, choices, attribute, cost)

    def ratio(slopes: np.ndarray) -> np.ndarray:
        defined = slopes[:, 1] < -cost.threshold
        return np.divide(query.scale * slopes[:, 0], slopes[:, 1], out=np.full(defined.shape, np.nan), where=defined)

    priced = np.take(profiles.slopes[:, 1].any(axis=1), profiles.of_cell)
    figures = _describe(profiles, probabilities(engine, choices) * (attribute.enters & priced), ratio)
    if not cost.mean_exists:
        figures["mean"] = figures["sd"] = np.full(len(choices), np.nan)
    order = choices.tasks.order
    frame = choices.tasks.frame({name: values[order] for name, values in figures.items()}, order)
    return frame, warnings_for(engine, choices)


def task_coefficients(engine: Engine, table: Any, query: Rows) -> tuple[pl.DataFrame, list[Notice]]:
    choices = read_population(engine, table, query, tastes_only=bool(engine.capabilities.coefficients))
    quantities, order, columns = Quantities(engine, choices, None, probabilities), choices.tasks.order, {}
    for position, (name, split) in enumerate(zip(quantities.names, quantities.splits, strict=True)):
        figures = _describe(quantities.profiles, split, lambda slopes, position=position: slopes[:, position])
        columns |= {f"{figure}_{name}": figures[figure][order] for figure in _FIGURES[1:]}
    return choices.tasks.frame(columns, order), warnings_for(engine, choices)


def _describe(profiles: Profiles, split: np.ndarray, values: Values) -> dict[str, np.ndarray]:
    """Each figure for each task, whose weight is split over its cells. Tasks with one same profile share the work."""

    def figures(members: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For mixtures [M,K] of profiles."""

        def work(rows: np.ndarray) -> list[np.ndarray]:
            factors, weights = profiles.tastes.at(profiles.tasks[members[rows].ravel()])
            with np.errstate(invalid="ignore"):
                points = values(per_draw(profiles.slopes[members[rows].ravel()], factors)).reshape(len(rows), -1)
            weights = (weights * shares[rows].reshape(-1, 1)).reshape(len(rows), -1)
            return [np.array([_figures(*row) for row in zip(points, weights, strict=True)])]

        size = members.shape[1] * profiles.tastes.noise.shape[1]
        return joined(work, np.arange(len(members)), size)[0] if len(members) else np.empty((0, len(_FIGURES)))

    lead = np.take_along_axis(profiles.of_cell, split.argmax(axis=1)[:, None], axis=1)
    other = (profiles.of_cell != lead) & (split > 0)
    own, leading = (profiles.slopes[np.broadcast_to(cells, other.shape)[other]] for cells in (profiles.of_cell, lead))
    other[other] = ~np.isclose(own, leading, rtol=_SAME_SLOPE, atol=0).all(axis=(1, 2))
    mixed = other.any(axis=1)
    leads, of_task = np.unique(lead[~mixed], return_inverse=True)
    found, whole = np.empty((len(split), len(_FIGURES))), split.sum(axis=1)
    found[~mixed] = figures(leads[:, None], np.ones((len(leads), 1)))[of_task.ravel()]
    found[~mixed, 0] *= whole[~mixed]
    found[mixed] = figures(profiles.of_cell[mixed], split[mixed])
    found[whole == 0, 1:] = np.nan
    return dict(zip(_FIGURES, found.T, strict=True))


def _figures(points: np.ndarray, weights: np.ndarray) -> list[float]:
    one = Ranked(points).weighted(weights)
    if not one.total:
        return [0.0, *[np.nan] * (len(_FIGURES) - 1)]
    return [one.total, one.mean, one.sd, *one.quantiles(tuple(_LEVELS.values()))]
