"""Cut a population by columns, expressions or quantile bins."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from .. import limits
from ..data.choices import Choices
from ..data.columns import Labels
from ..data.counting import ranks
from ..errors import TooLargeError
from ..spec.expressions import Formula, quote
from ..spec.labels import distinct_labels, label_key
from ..spec.section import Section
from ..stored.manifest import Record
from ..summaries.distribution import Ranked
from .population import Selection


class Bins(Section):
    column: str
    bins: Annotated[int, Field(ge=2, le=100)]
    """How many groups of about equal weight."""


Cut = Formula | Bins


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class SummaryQuery(Selection):
    counts_tasks: ClassVar[bool] = True

    by: Annotated[list[Cut], BeforeValidator(_as_list, json_schema_input_type=Cut | list[Cut])] = Field(
        default=[], max_length=10
    )
    """Also answer for each segment that these columns, expressions or bins make."""


class Segment(Record):
    group: dict[str, Any]


def in_words(group: dict[str, Any]) -> str:
    """Name a segment by its defining values. With none, it is the whole population."""
    return " and ".join(f"{name} = {level}" for name, level in group.items()) or "the population"


def segments(choices: Choices, by: list[Cut]) -> list[tuple[dict[str, Any], np.ndarray]]:
    """List each combination of labels that has any weight, with its tasks."""
    if not by:
        return []
    with choices.tasks.table.problems.together():
        cuts = {_name_of(cut): _labels(choices, cut) for cut in by}

    weighted_tasks = np.flatnonzero(choices.weight > 0)
    segment_of = np.zeros(len(weighted_tasks), dtype=int)
    for labels in cuts.values():  # Each cut divides the segments that the earlier ones made.
        codes = labels.codes[weighted_tasks] + 1  # An empty cell's code, -1, becomes 0.
        segment_of = ranks(segment_of * (len(labels.names) + 1) + codes)

    sizes = np.bincount(segment_of)
    if len(sizes) > limits.SEGMENTS:
        raise TooLargeError(
            "too_large", f"'by' makes {len(sizes):,} segments; the limit is {limits.SEGMENTS}. Use quantile bins."
        )
    in_order = weighted_tasks[np.argsort(segment_of, kind="stable")]
    tasks_by_segment = np.split(in_order, np.cumsum(sizes)[:-1])
    return [(_group_of(tasks[0], cuts), tasks) for tasks in tasks_by_segment]


def _name_of(cut: Cut) -> str:
    return cut.column if isinstance(cut, Bins) else cut


def _group_of(task: int, cuts: dict[str, Labels]) -> dict[str, Any]:
    """Return a task's label in each cut, with None for an empty cell."""
    group = {}
    for name, labels in cuts.items():
        code = labels.codes[task]
        group[name] = labels.names[code] if code >= 0 else None
    return group


def _labels(choices: Choices, cut: Cut) -> Labels:
    """Label each task. Empty cells make a segment of their own."""
    tasks = choices.tasks
    if isinstance(cut, Bins):
        values = tasks.numbers(quote(cut.column), "by")
        return quantile_bins(values, choices.weight, cut.bins)
    by_row = merge_spellings(tasks.table.evaluate(cut).labels())
    return Labels(tasks.one_per_task(by_row.codes, f"by ('{cut}')"), by_row.names)


def merge_spellings(labels: Labels) -> Labels:
    """Give one code to all the spellings of a label, such as 'Low' and 'low'."""
    if not labels.names or not isinstance(labels.names[0], str):
        return labels
    names = distinct_labels(labels.names)
    code_of_key = {label_key(name): code for code, name in enumerate(names)}
    codes = labels.translate(lambda label: code_of_key[label_key(label)], empty=-1)
    return Labels(codes, names)


def quantile_bins(values: np.ndarray, weights: np.ndarray, bins: int) -> Labels:
    """Cut values into bins of about equal weight. With no more distinct values than bins, each has its own."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= bins:
        return Labels(codes, [f"{value:g}" for value in distinct])
    levels = np.arange(1, bins) / bins
    edges = np.unique(Ranked(values).weighted(weights).quantiles(levels))
    names = [f"up to {edge:g}" for edge in edges] + [f"over {edges[-1]:g}"]
    return Labels(np.searchsorted(edges, values), names)
