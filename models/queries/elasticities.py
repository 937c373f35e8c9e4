"""Point elasticities of choice probabilities.

    E[j][i] = sum_n w_n x_nj dP_ni/dx_nj / sum_n w_n P_ni

is the percentage change in the demand for i when j's attribute rises by 1% in every task.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..errors import TooLargeError
from ..serving.engine import Engine, in_chunks
from ..serving.population import check_reply_size, listed_alternatives, read_population, warnings_for
from ..serving.segments import Segment, SummaryQuery, segments
from ..serving.slopes import Attribute, find_attribute, per_draw, slopes
from ..stored.manifest import Record
from ..summaries.intervals import SHARE, UNBOUNDED, Estimates
from .parts.answer import Answer, Segments, answer_with_uncertainty
from .parts.substitution import diversion_matrix, probability_changes

Matrix = dict[str, dict[str, float | None]]
_NO_DEMAND = "An elasticity is null where the affected alternative has no demand."
_NO_SEGMENT = -1


class ElasticitiesQuery(SummaryQuery):
    attribute: str
    per_row: bool = False
    """Also give each task's own elasticities."""


class ElasticitiesSummary(Estimates):
    estimated: ClassVar = {"elasticities": UNBOUNDED, "shares": SHARE}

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
    attribute = find_attribute(engine, choices, query.attribute)
    groups = segments(choices, query.by)
    if not listed_alternatives(choices):
        raise TooLargeError("too_large", f"Elasticities can cover at most {limits.ALTERNATIVES:,} alternatives.")
    reply_numbers = len(groups) * len(choices.grid.names) ** 2
    if query.per_row:
        reply_numbers += len(choices) * choices.available.shape[1] ** 2
    check_reply_size(reply_numbers)

    def estimate(replicate: Engine) -> ElasticitiesAnswer:
        return _estimate(replicate, choices, attribute, groups, per_row=query.per_row and replicate is engine)

    answer = answer_with_uncertainty(engine, estimate, query)
    return answer.with_warnings(warnings_for(engine, choices))


class _Chunk(NamedTuple):
    tasks: np.ndarray  # [N]
    probabilities: np.ndarray  # [N,J]
    responses: np.ndarray  # [N, changed j, affected i], x_j dP_i/dx_j

    def take(self, rows: np.ndarray) -> _Chunk:
        return _Chunk(self.tasks[rows], self.probabilities[rows], self.responses[rows])


def _estimate(
    engine: Engine, choices: Choices, attribute: Attribute, groups: Segments, *, per_row: bool
) -> ElasticitiesAnswer:
    overall = _Totals(choices, attribute)
    by_segment = [_Totals(choices, attribute) for _ in groups]
    segment_of_task = np.full(len(choices), _NO_SEGMENT)
    for number, (_, tasks) in enumerate(groups):
        segment_of_task[tasks] = number

    order = choices.tasks.order if per_row else np.arange(len(choices))
    slots = choices.available.shape[1]
    elements_each = 2 * engine.elements(slots) + slots**2
    task_matrices = []
    for chunk in in_chunks(partial(_responses, engine, choices, attribute), order, elements_each):
        engine.check_finite(choices, chunk.tasks, chunk.responses)
        overall.add(chunk)
        segment_of_row = segment_of_task[chunk.tasks]
        for number in set(segment_of_row.tolist()) - {_NO_SEGMENT}:
            by_segment[number].add(chunk.take(segment_of_row == number))
        if per_row:
            task_matrices += _task_matrices(choices, attribute, chunk)

    rows = None
    if per_row:
        _, records = choices.tasks.records()
        rows = [
            TaskElasticities(**ids, elasticities=matrix) for ids, matrix in zip(records, task_matrices, strict=True)
        ]
    return ElasticitiesAnswer(
        **overall.summary(),
        attribute=attribute.name,
        segments=[
            ElasticitiesSegment(group=group, **totals.summary())
            for (group, _), totals in zip(groups, by_segment, strict=True)
        ],
        rows=rows,
    )


def _responses(engine: Engine, choices: Choices, attribute: Attribute, tasks: np.ndarray) -> _Chunk:
    """Find x_j dP_i/dx_j in these tasks, as a mean over the draws."""
    outputs = ("probabilities", "substitutes", "factors", "log_weights")
    probabilities, substitutes, factors, log_weights = engine.run(outputs, choices, tasks)
    draw_weights = np.exp(log_weights)[:, None]  # [N,1,R]
    values = attribute.values[tasks]  # [N,J]
    identity = np.eye(values.shape[1], dtype=bool)

    def utility_changes(moved: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return x dV/dx [N,J,R], times each draw's weight. Where x is 0 it is 0, even if the slope is infinite."""
        is_counted = (x != 0) & choices.available[tasks]
        slope = np.where(is_counted[..., None], slopes(engine, choices, tasks, attribute, moved), 0.0)
        return draw_weights * per_draw(slope * x[..., None], factors)

    with np.errstate(invalid="ignore"):
        if engine.capabilities.separable:
            # Each utility reads only its own alternative's attribute, so one run can move them all.
            changes = utility_changes(np.ones(values.shape[1], dtype=bool), values)
            losses = diversion_matrix(substitutes * changes[:, :, None], substitutes)
            responses = identity * losses.sum(axis=2, keepdims=True) - losses
        else:
            by_changed = []
            for moved in identity:
                changes = utility_changes(moved, values[:, moved])
                by_changed.append(probability_changes(substitutes, changes).sum(axis=2))
            responses = np.stack(by_changed, axis=1)
    return _Chunk(tasks, probabilities, responses)


class _Totals:
    """The weighted sums, by alternative, that are the numerators and the denominators of the elasticities."""

    def __init__(self, choices: Choices, attribute: Attribute) -> None:
        self._choices = choices
        self._attribute = attribute
        size = len(choices.grid.names) + 1  # The last collects the empty slots, whose code is -1.
        self._weight = 0.0
        self._demand = np.zeros(size)
        self._responses = np.zeros((size, size))
        self._has_attribute = np.zeros(size, dtype=bool)

    def add(self, chunk: _Chunk) -> None:
        codes = self._choices.grid.alternative[chunk.tasks]
        weight = self._choices.weight[chunk.tasks, None]
        self._weight += float(weight.sum())
        np.add.at(self._demand, codes, weight * chunk.probabilities)
        np.add.at(self._responses, (codes[:, :, None], codes[:, None, :]), weight[..., None] * chunk.responses)
        self._has_attribute[codes[self._attribute.enters[chunk.tasks]]] = True

    def summary(self) -> dict[str, Any]:
        """Return the fields of an `ElasticitiesSummary`."""
        names = self._choices.grid.names
        demand = self._demand[:-1]
        return {
            "weight": self._weight,
            "elasticities": _matrix(names, self._has_attribute, self._responses, demand),
            "shares": dict(zip(names, demand / self._weight, strict=True)),
            "note": None if demand.all() else _NO_DEMAND,
        }


def _task_matrices(choices: Choices, attribute: Attribute, chunk: _Chunk) -> list[Matrix]:
    grid = choices.grid
    matrices = []
    for task, probabilities, responses in zip(chunk.tasks, chunk.probabilities, chunk.responses, strict=True):
        names = [grid.names[code] for code in grid.alternative[task] if code >= 0]
        matrices.append(_matrix(names, attribute.enters[task], responses, probabilities))
    return matrices


def _matrix(names: list[str], has_attribute: np.ndarray, responses: np.ndarray, demand: np.ndarray) -> Matrix:
    return {
        changed: {affected: responses[j, i] / demand[i] if demand[i] else None for i, affected in enumerate(names)}
        for j, changed in enumerate(names)
        if has_attribute[j]
    }
