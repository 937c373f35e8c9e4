"""Each task's own value of time or coefficients, as a table: what a summary of that task alone would say."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..errors import Problem
from ..serving.engine import Engine, joined
from ..serving.population import Rows, read_population, warnings_for
from ..serving.profiles import Profiles
from ..serving.slopes import find_attribute, per_draw
from ..stored.manifest import Notice
from ..summaries.distribution import Ranked
from .parts.cost_evidence import cost_evidence
from .parts.money import CostSlope
from .parts.quantities import Quantities
from .parts.ratio_cloud import DENOMINATOR, NUMERATOR, ratio_profiles
from .predict import probabilities
from .vot import RatioOptions

_LEVELS = {"median": 0.5, "p05": 0.05, "p25": 0.25, "p75": 0.75, "p95": 0.95}
_STATISTICS = ("mean", "sd", *_LEVELS)
_FIGURES = ("share_defined", *_STATISTICS)
_SAME_SLOPE = 1e-6  # The noise of differencing can round one slope into two profiles.

# From the quantities [U,Q,R] to the value to describe [U,R], which is NaN where it is undefined.
_ValueOf = Callable[[np.ndarray], np.ndarray]


class TaskVotQuery(RatioOptions, Rows):
    pass


def task_values_of_time(engine: Engine, table: Any, query: TaskVotQuery) -> tuple[pl.DataFrame, list[Notice]]:
    choices = read_population(engine, table, query)
    attribute = find_attribute(engine, choices, query.attribute)
    cost = CostSlope(engine, choices, query)
    profiles = ratio_profiles(engine, choices, attribute, cost)
    evidence = cost_evidence(engine, choices, cost, segments=[])

    def value_of_time(slopes: np.ndarray) -> np.ndarray:
        is_defined = (slopes[:, DENOMINATOR] < -cost.threshold) & ~evidence.is_apart(profiles.tastes.classes)
        ratios = np.full(is_defined.shape, np.nan)
        return np.divide(query.scale * slopes[:, NUMERATOR], slopes[:, DENOMINATOR], out=ratios, where=is_defined)

    has_cost = np.take(profiles.slopes[:, DENOMINATOR].any(axis=1), profiles.of_cell)  # [N,J]
    split = probabilities(engine, choices) * (attribute.enters & has_cost)
    figures = _describe_tasks(profiles, split, value_of_time)
    problems = list(evidence.warnings)
    if np.mean(figures["median"] < 0) > 0.5:
        detail = f"Utility rises with '{attribute.name}' in most tasks, which is the wrong sign."
        problems.append(Problem("wrong_sign", detail))
    if not cost.mean_exists:
        missing = np.full(len(choices), np.nan)
        figures |= {"mean": missing, "sd": missing}
    order = choices.tasks.order
    columns = {name: values[order] for name, values in figures.items()}
    return choices.tasks.frame(columns, order), warnings_for(engine, choices) + Notice.of(problems)


def task_coefficients(engine: Engine, table: Any, query: Rows) -> tuple[pl.DataFrame, list[Notice]]:
    choices = read_population(engine, table, query, tastes_only=bool(engine.capabilities.coefficients))
    quantities = Quantities(engine, choices, history=None, predict_shares=probabilities)
    order = choices.tasks.order
    columns = {}
    for position, (name, split) in enumerate(zip(quantities.names, quantities.splits, strict=True)):
        figures = _describe_tasks(quantities.profiles, split, partial(_quantity, position))
        columns |= {f"{statistic}_{name}": figures[statistic][order] for statistic in _STATISTICS}
    return choices.tasks.frame(columns, order), warnings_for(engine, choices)


def _quantity(position: int, quantities: np.ndarray) -> np.ndarray:
    return quantities[:, position]


def _describe_tasks(profiles: Profiles, split: np.ndarray, value_of: _ValueOf) -> dict[str, np.ndarray]:
    """Return each figure [N] for tasks whose weight is `split` [N,J] over their cells.

    Most tasks have all their weight on one profile, and those with the same one share the work.
    """
    heaviest = np.take_along_axis(profiles.of_cell, split.argmax(axis=1)[:, None], axis=1)  # [N,1]
    is_mixed = _has_other_profiles(profiles, split, heaviest)
    is_pure = ~is_mixed
    distinct, row_of_task = np.unique(heaviest[is_pure], return_inverse=True)

    rows = np.empty((len(split), len(_FIGURES)))
    by_profile = _describe_mixtures(profiles, distinct[:, None], np.ones((len(distinct), 1)), value_of)
    rows[is_pure] = by_profile[row_of_task.ravel()]
    rows[is_mixed] = _describe_mixtures(profiles, profiles.of_cell[is_mixed], split[is_mixed], value_of)

    figures = dict(zip(_FIGURES, rows.T, strict=True))
    counted = split.sum(axis=1)
    figures["share_defined"][is_pure] *= counted[is_pure]
    for statistic in _STATISTICS:
        figures[statistic][counted == 0] = np.nan
    return figures


def _has_other_profiles(profiles: Profiles, split: np.ndarray, heaviest: np.ndarray) -> np.ndarray:
    """Mark the tasks [N] that put weight on a cell whose slopes are not those of their heaviest profile [N,1]."""
    tasks, slots = np.nonzero((profiles.of_cell != heaviest) & (split > 0))
    slopes = profiles.slopes[profiles.of_cell[tasks, slots]]
    heaviest_slopes = profiles.slopes[heaviest[tasks, 0]]
    is_same = np.isclose(slopes, heaviest_slopes, rtol=_SAME_SLOPE, atol=0).all(axis=(1, 2))
    has_other = np.zeros(len(split), dtype=bool)
    has_other[tasks[~is_same]] = True
    return has_other


def _describe_mixtures(profiles: Profiles, members: np.ndarray, shares: np.ndarray, value_of: _ValueOf) -> np.ndarray:
    """Return a row of figures for each mixture, given a row of its `members` among the profiles and of their shares."""
    if not len(members):
        return np.empty((0, len(_FIGURES)))

    def work(mixtures: np.ndarray) -> list[np.ndarray]:
        used = members[mixtures].ravel()
        factors, draw_weights = profiles.tastes.at(profiles.tasks[used])
        with np.errstate(invalid="ignore"):
            values = value_of(per_draw(profiles.slopes[used], factors))
        weights = draw_weights * shares[mixtures].reshape(-1, 1)
        by_mixture = zip(values.reshape(len(mixtures), -1), weights.reshape(len(mixtures), -1), strict=True)
        return [np.array([_figures(*mixture) for mixture in by_mixture])]

    elements_each = members.shape[1] * profiles.tastes.noise.shape[1]
    (rows,) = joined(work, np.arange(len(members)), elements_each)
    return rows


def _figures(values: np.ndarray, weights: np.ndarray) -> list[float]:
    """Describe the defined values, in the order of `_FIGURES`."""
    defined = Ranked(values).weighted(weights)
    if not defined.total:
        return [0.0] + [np.nan] * len(_STATISTICS)
    return [defined.total, defined.mean, defined.sd, *defined.quantiles(tuple(_LEVELS.values()))]
