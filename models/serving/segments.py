"""Cut a population by columns, expressions or quantile bins."""

from typing import Annotated, Any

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


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class SummaryQuery(Selection):
    by: Annotated[list[Cut], BeforeValidator(_listed, json_schema_input_type=Cut | list[Cut])] = Field(
        default=[], max_length=10
    )
    """Also answer for each segment that these columns, expressions or bins make."""


class Segment(Record):
    group: dict[str, Any]


def segments(choices: Choices, by: list[Cut]) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Each combination of values that has any weight, with its tasks."""
    if not by:
        return []
    with choices.tasks.table.problems.together():
        cuts = {cut if isinstance(cut, str) else cut.column: _labels(choices, cut) for cut in by}
    weighed = np.flatnonzero(choices.weight > 0)
    group_of = np.zeros(len(weighed), dtype=int)
    for labels in cuts.values():
        group_of = ranks(group_of * (len(labels.names) + 1) + labels.codes[weighed] + 1)
    sizes = np.bincount(group_of)
    if len(sizes) > limits.SEGMENTS:
        raise TooLargeError(
            "too_large", f"'by' makes {len(sizes):,} segments; the limit is {limits.SEGMENTS}. Use quantile bins."
        )
    members = np.split(weighed[np.argsort(group_of, kind="stable")], np.cumsum(sizes)[:-1])
    return [
        ({name: [*labels.names, None][labels.codes[tasks[0]]] for name, labels in cuts.items()}, tasks)
        for tasks in members
    ]


def _labels(choices: Choices, cut: Cut) -> Labels:
    """A label per task. Empty cells make a segment of their own."""
    tasks = choices.tasks
    if isinstance(cut, Bins):
        return quantile_bins(tasks.numbers(quote(cut.column), "by"), choices.weight, cut.bins)
    labels = tasks.table.evaluate(cut).labels()
    if labels.names and isinstance(labels.names[0], str):
        names = distinct_labels(labels.names)
        position = {label_key(name): code for code, name in enumerate(names)}
        labels = Labels(labels.translate(lambda label: position[label_key(label)], -1), names)
    return Labels(tasks.one_per_task(labels.codes, f"by ('{cut}')"), labels.names)


def quantile_bins(values: np.ndarray, weights: np.ndarray, bins: int) -> Labels:
    """Where there are no more values than bins, each is its own."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= bins:
        return Labels(codes, [f"{value:g}" for value in distinct])
    edges = np.unique(Ranked(values).weighted(weights).quantiles(np.arange(1, bins) / bins))
    return Labels(np.searchsorted(edges, values), [f"up to {edge:g}" for edge in edges] + [f"over {edges[-1]:g}"])
