"""Point elasticities of choice probabilities.

    E[j][i] = sum_n w_n x_nj dP_ni/dx_nj / sum_n w_n P_ni

is the percentage change in the demand for i when j's attribute rises by 1% in every task.
"""

from typing import Any, ClassVar

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..errors import TooLargeError
from ..serving.engine import Engine, in_chunks
from ..serving.population import check_reply_size, listed_alternatives, read_population, warnings_for
from ..serving.segments import Segment, SummaryQuery, segments
from ..serving.slopes import Attribute, find_attribute, per_draw, slopes
from ..stored.manifest import Record
from ..summaries.intervals import Estimates
from .parts.answer import Answer, with_intervals
from .parts.substitution import diversion_matrix, probability_changes

Matrix = dict[str, dict[str, float | None]]
_NULL = "An elasticity is null where the affected alternative has no demand."


class ElasticitiesQuery(SummaryQuery):
    attribute: str
    per_row: bool = False
    """Also give each task's own elasticities."""


class ElasticitiesSummary(Estimates):
    estimated: ClassVar = ("elasticities", "shares")

    weight: float
    elasticities: Matrix
    """[changed][affected]. Only alternatives whose utility has the attribute are changed."""
    shares: dict[str, float]
    note: str | None = None


class ElasticitiesSegment(ElasticitiesSummary, Segment):
    pass


class TaskElasticities(Record):
    task: Any
    person: Any = None
    elasticities: Matrix


class ElasticitiesAnswer(ElasticitiesSummary, Answer):
    route = "elasticities"

    attribute: str
    segments: list[ElasticitiesSegment]
    rows: list[TaskElasticities] | None = None


def elasticities(engine: Engine, table: Any, query: ElasticitiesQuery) -> ElasticitiesAnswer:
    choices = read_population(engine, table, query)
    attribute, groups = find_attribute(engine, choices, query.attribute), segments(choices, query.by)
    if not listed_alternatives(choices):
        raise TooLargeError("too_large", f"Elasticities can cover at most {limits.ALTERNATIVES:,} alternatives.")
    slots = choices.available.shape[1]
    check_reply_size(len(choices) * slots**2 * query.per_row + len(groups) * len(choices.grid.names) ** 2)

    def estimate(replicate: Engine) -> ElasticitiesAnswer:
        return _estimate(replicate, choices, attribute, groups, per_row=query.per_row and replicate is engine)

    answer = with_intervals(engine, estimate, query.uncertainty)
    answer.warnings = warnings_for(engine, choices)
    return answer.with_method(engine, query)


def _estimate(
    engine: Engine,
    choices: Choices,
    attribute: Attribute,
    groups: list[tuple[dict[str, Any], np.ndarray]],
    per_row: bool,
) -> ElasticitiesAnswer:
    slots = choices.available.shape[1]

    def work(tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return tasks, *_responses(engine, choices, tasks, attribute)

    totals = [_Totals(choices, attribute) for _ in range(len(groups) + 1)]
    group_of = np.zeros(len(choices), dtype=int)
    for number, (_, tasks) in enumerate(groups, start=1):
        group_of[tasks] = number
    order, records = choices.tasks.records() if per_row else (np.arange(len(choices)), [])
    matrices = []
    for tasks, probabilities, responses in in_chunks(work, order, 2 * engine.elements(slots) + slots**2):
        engine.check_finite(choices, tasks, responses)
        totals[0].add(tasks, probabilities, responses)
        for number in set(group_of[tasks].tolist()) - {0}:
            own = group_of[tasks] == number
            totals[number].add(tasks[own], probabilities[own], responses[own])
        for task, shares, response in zip(tasks, probabilities, responses, strict=True) if per_row else ():
            names = [choices.grid.names[code] for code in choices.grid.alternative[task] if code >= 0]
            matrices.append(_matrix(names, attribute.enters[task], response, shares))

    return ElasticitiesAnswer(
        **totals[0].summary(),
        attribute=attribute.name,
        segments=[
            ElasticitiesSegment(group=group, **total.summary())
            for (group, _), total in zip(groups, totals[1:], strict=True)
        ],
        rows=[TaskElasticities(**ids, elasticities=found) for ids, found in zip(records, matrices, strict=True)]
        or None,
    )


def _responses(
    engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities [N,J], and x_j dP_i/dx_j as [N, changed j, affected i]."""
    outputs = ("probabilities", "substitutes", "factors", "log_weights")
    probabilities, substitutes, factors, log_weights = engine.run(outputs, choices, tasks)
    draw_weights = np.exp(log_weights)[:, None]  # [N,1,R]
    values = attribute.values[tasks]
    one_at_a_time = np.eye(values.shape[1], dtype=bool)

    def utility_changes(moved: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Return x dV/dx [N,J,R], times each draw's weight. Where x is 0 it is 0, even if the slope is infinite."""
        counted = (size != 0) & choices.available[tasks]
        slope = np.where(counted[..., None], slopes(engine, choices, tasks, attribute, moved), 0.0)
        return draw_weights * per_draw(slope * size[..., None], factors)

    with np.errstate(invalid="ignore"):
        if engine.capabilities.separable:
            changes = utility_changes(np.ones(values.shape[1], dtype=bool), values)
            losses = diversion_matrix(substitutes * changes[:, :, None], substitutes)
            return probabilities, one_at_a_time * losses.sum(axis=2, keepdims=True) - losses
        responses = [
            probability_changes(substitutes, utility_changes(moved, values[:, moved])).sum(axis=2)
            for moved in one_at_a_time
        ]
        return probabilities, np.stack(responses, axis=1)


class _Totals:
    def __init__(self, choices: Choices, attribute: Attribute) -> None:
        self._choices, self._attribute, self._weight = choices, attribute, 0.0
        size = len(choices.grid.names) + 1  # the last collects empty slots
        self._demand, self._responses, self._changed = (
            np.zeros(size),
            np.zeros((size, size)),
            np.zeros(size, dtype=bool),
        )

    def add(self, tasks: np.ndarray, probabilities: np.ndarray, responses: np.ndarray) -> None:
        codes, weight = self._choices.grid.alternative[tasks], self._choices.weight[tasks, None]
        self._weight += float(weight.sum())
        np.add.at(self._demand, codes, weight * probabilities)
        np.add.at(self._responses, (codes[:, :, None], codes[:, None, :]), weight[..., None] * responses)
        self._changed[codes[self._attribute.enters[tasks]]] = True

    def summary(self) -> dict[str, Any]:
        names, weight = self._choices.grid.names, self._weight
        return {
            "weight": weight,
            "elasticities": _matrix(names, self._changed, self._responses, self._demand),
            "shares": dict(zip(names, self._demand[:-1] / weight, strict=True)),
            "note": None if self._demand[:-1].all() else _NULL,
        }


def _matrix(names: list[str], changed: np.ndarray, responses: np.ndarray, demand: np.ndarray) -> Matrix:
    return {
        cause: {effect: responses[j, i] / demand[i] if demand[i] else None for i, effect in enumerate(names)}
        for j, cause in enumerate(names)
        if changed[j]
    }
