"""Point elasticities of choice probabilities.

    E[j][i] = sum_n w_n x_nj dP_ni/dx_nj / sum_n w_n P_ni

is the percentage change in the demand for i when j's attribute rises by 1% in every task. Where i and j are groups of
alternatives, both sums cover their members too.
"""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from .. import limits
from ..data.choices import Choices
from ..errors import TooLargeError
from ..serving.engine import Engine
from ..serving.population import check_reply_size, listed_alternatives, read_population, warnings_for
from ..serving.segments import Segment, SummaryQuery, segments
from ..serving.slopes import find_attribute
from ..stored.manifest import Notice, Record
from ..summaries.intervals import SHARE, UNBOUNDED, Estimates
from .parts.answer import Answer, Segments, answer_with_uncertainty
from .parts.groups import Groups, Name, Names
from .parts.responses import Responses
from .parts.scales import mixed_scales

Matrix = dict[str, dict[str, float | None]]
_NO_DEMAND = "An elasticity is null where the affected alternative has no demand."

_SomeNames = Annotated[Names, Field(min_length=1)]
_Members = Annotated[dict[Name, _SomeNames], Field(min_length=1, max_length=limits.ALTERNATIVES)]


class ElasticitiesQuery(SummaryQuery):
    attribute: str
    alternatives: _SomeNames | None = None
    """Give only these rows and columns, in this order. The other alternatives stay in the choice set."""
    groups: _Members | str | None = None
    """Answer for groups in place of alternatives: each group's name to its alternatives, or a long table's column."""
    per_row: bool = False
    """Also give each task's own elasticities."""

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.alternatives is not None and self.groups is not None:
            raise ValueError("Give 'alternatives' or 'groups', not both. A group may have a single alternative.")
        return self


class ElasticitiesSummary(Estimates):
    estimated: ClassVar = {"elasticities": UNBOUNDED, "shares": SHARE}

    weight: float
    elasticities: Matrix
    """[changed][affected]. Only alternatives or groups whose utility has the attribute are changed."""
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
    groups = _groups(choices, query)
    by_segment = segments(choices, query.by)
    group_count = len(groups.names)
    reply_numbers = len(by_segment) * group_count**2
    if query.per_row:
        reply_numbers += len(choices) * min(group_count, choices.available.shape[1]) ** 2
    check_reply_size(reply_numbers)

    def estimate(replicate: Engine) -> ElasticitiesAnswer:
        # Replicates share their draws, so the error of a rough total cancels from their spread.
        return _estimate(Responses(replicate, choices, attribute, groups), by_segment, rough=replicate is not engine)

    answer = answer_with_uncertainty(engine, estimate, query, choices)
    if query.per_row:
        answer = answer.model_copy(update={"rows": _rows(Responses(engine, choices, attribute, groups))})
    return answer.with_warnings(warnings_for(engine, choices) + Notice.of(mixed_scales(engine, choices)))


def _groups(choices: Choices, query: ElasticitiesQuery) -> Groups:
    """Return the rows and the columns of the answer."""
    if isinstance(query.groups, str):
        return Groups.of_column(choices, query.groups)
    if query.groups is not None:
        return Groups.of_members(choices, query.groups)
    if query.alternatives is None and not listed_alternatives(choices):
        detail = f"Elasticities can cover at most {limits.ALTERNATIVES:,} alternatives."
        raise TooLargeError("too_large", f"{detail} Ask for some with 'alternatives', or for 'groups'.")
    return Groups.of_alternatives(choices, query.alternatives)


def _estimate(responses: Responses, by_segment: Segments, *, rough: bool) -> ElasticitiesAnswer:
    """Run each task once: the segments do not overlap, so everybody is their sum and the tasks that are in none."""
    names = responses.groups.names
    weight = responses.choices.weight

    def summary(tasks: np.ndarray, demand: np.ndarray, changes: np.ndarray) -> dict[str, Any]:
        """Return the fields of an `ElasticitiesSummary`."""
        total_weight = weight[tasks].sum()
        return {
            "weight": total_weight,
            "elasticities": _matrix(names, responses.has_attribute(tasks), changes, demand),
            "shares": dict(zip(names, demand / total_weight, strict=True)),
            "note": None if demand.all() else _NO_DEMAND,
        }

    is_left = np.ones(len(weight), dtype=bool)
    for _, tasks in by_segment:
        is_left[tasks] = False
    all_demand, all_changes = responses.total(np.flatnonzero(is_left), rough=rough)
    summaries = []
    for group, tasks in by_segment:
        demand, changes = responses.total(tasks, rough=rough)
        summaries.append(ElasticitiesSegment(group=group, **summary(tasks, demand, changes)))
        all_demand += demand
        all_changes += changes
    everybody = summary(np.arange(len(weight)), all_demand, all_changes)
    return ElasticitiesAnswer(**everybody, attribute=responses.attribute.name, segments=summaries)


def _rows(responses: Responses) -> list[TaskElasticities]:
    """Return each task's elasticities, in the order of the table."""
    order, records = responses.choices.tasks.records()
    rows = []
    for ids, task in zip(records, responses.by_task(order), strict=True):
        names = [responses.groups.names[group] for group in task.groups]
        rows.append(TaskElasticities(**ids, elasticities=_matrix(names, task.has_attribute, task.changes, task.demand)))
    return rows


def _matrix(names: list[str], has_attribute: np.ndarray, changes: np.ndarray, demand: np.ndarray) -> Matrix:
    return {
        changed: {
            affected: change / level if level else None
            for affected, change, level in zip(names, row.tolist(), demand.tolist(), strict=True)
        }
        for changed, row, is_changed in zip(names, changes, has_attribute, strict=True)
        if is_changed
    }
