"""How each coefficient is distributed over a population; or each marginal utility, where utility is not linear."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices
from ..serving.engine import Engine, joined
from ..serving.history import History
from ..serving.population import check_reply_size, read_population, warnings_for
from ..serving.segments import Segment, SummaryQuery, segments
from ..spec.estimation import Seed
from ..stored.manifest import Notice, Record
from ..summaries.differences import Differences, differences
from ..summaries.distribution import Distribution, Spread
from .parts.answer import Answer, Segments, answer_with_uncertainty
from .parts.quantities import Quantities
from .predict import PredictQuery, weighting_shares

_NUMBERS_PER_MIXTURE = 10  # Roughly, in a reply, for each coefficient of each task.
_MIXTURE_ELEMENTS = 128  # The graph holds about this many numbers for each task.


class CoefficientsQuery(SummaryQuery, PredictQuery):
    draws: Annotated[int, Field(ge=0, le=limits.DRAWS)] = 0
    """Samples to give for each person."""
    seed: Seed = 0
    """With a person's id, it decides their samples."""
    per_row: bool | None = None
    """Give each task's mixture, where the model has one. Left out: only for a list of rows with no history."""


class CoefficientsSummary(Record):
    weight: float
    coefficients: dict[str, Spread]


class CoefficientsSegment(CoefficientsSummary, Segment):
    pass


class Mixture(Record):
    distribution: str
    """Of each component. For a lognormal, `means` and `sds` describe the log of the coefficient's size."""
    weights: list[float]
    means: list[float]
    sds: list[float]


class TaskMixtures(Record):
    task: Any
    person: Any = None
    coefficients: dict[str, Mixture]


class CoefficientsAnswer(CoefficientsSummary, Answer):
    route = "coefficients"

    kind: Literal["coefficients", "marginal_utilities"]
    unit: Literal["utility"] = "utility"
    """Even for a model in willingness-to-pay space, whose parameters are in money. For money, ask `/wtp`."""
    segments: list[CoefficientsSegment]
    differences: dict[str, Differences | None]
    """Between the segments."""
    effective_draws: dict[str, float]
    """By person with a history."""
    samples: dict[str, dict[str, list[float]]] | None = None
    """Person to coefficient to equally weighted samples. Samples at one position belong together."""
    mixtures: list[TaskMixtures] | None = None
    """Before any history."""


def coefficients(engine: Engine, table: Any, query: CoefficientsQuery) -> CoefficientsAnswer:
    choices = read_population(engine, table, query, tastes_only=bool(engine.capabilities.coefficients))
    groups = segments(choices, query.by)
    history = None if query.history is None else History(engine, choices, query.history, query)

    def estimate(replicate: Engine) -> CoefficientsAnswer:
        quantities = Quantities(replicate, choices, history, predict_shares=weighting_shares)
        samples = None
        if query.draws and replicate is engine:
            samples = quantities.samples(query.draws, query.seed)
        return _answer(quantities, choices, groups, samples)

    answer = answer_with_uncertainty(engine, estimate, query, choices)
    per_row = query.per_row
    if per_row is None:
        per_row = isinstance(table, list) and history is None
    if per_row and engine.capabilities.mixtures:
        answer = answer.model_copy(update={"mixtures": _mixtures(engine, choices)})
    return answer.with_warnings(warnings_for(engine, choices))


def _answer(
    quantities: Quantities, choices: Choices, groups: Segments, samples: dict[str, dict[str, list[float]]] | None
) -> CoefficientsAnswer:
    def summary(tasks: np.ndarray, distributions: dict[str, Distribution]) -> dict[str, Any]:
        """Return the fields of a `CoefficientsSummary`."""
        if_empty = "It enters no utility of these tasks."
        return {
            "weight": choices.weight[tasks].sum(),
            "coefficients": {name: distribution.spread(if_empty) for name, distribution in distributions.items()},
        }

    everyone = np.arange(len(choices))
    overall = quantities.distributions(everyone)
    by_segment = [quantities.distributions(tasks) for _, tasks in groups]
    between_segments = {}
    if groups:
        for name, distribution in overall.items():
            between_segments[name] = differences(distribution, [segment[name] for segment in by_segment])

    return CoefficientsAnswer(
        **summary(everyone, overall),
        kind="coefficients" if quantities.are_coefficients else "marginal_utilities",
        segments=[
            CoefficientsSegment(group=group, **summary(tasks, distributions))
            for (group, tasks), distributions in zip(groups, by_segment, strict=True)
        ],
        differences=between_segments,
        effective_draws=quantities.tastes.effective_draws(),
        samples=samples,
        warnings=Notice.of(quantities.tastes.warnings()),
    )


def _mixtures(engine: Engine, choices: Choices) -> list[TaskMixtures]:
    """Return each task's mixtures, in the order of the table."""
    distributions = engine.capabilities.mixtures
    check_reply_size(len(choices) * len(distributions) * _NUMBERS_PER_MIXTURE)

    def work(tasks: np.ndarray) -> list[np.ndarray]:
        return engine.run_on_arrays(("mixture_weights", "mixture_means", "mixture_sds"), choices.context[tasks])

    order, records = choices.tasks.records()
    outputs = np.broadcast_arrays(*joined(work, order, _MIXTURE_ELEMENTS))  # Each is [N,F,components].
    as_lists = [output.tolist() for output in outputs]
    mixtures = []
    for ids, weights, means, sds in zip(records, *as_lists, strict=True):
        by_coefficient = {
            name: Mixture(distribution=distribution, weights=weights[factor], means=means[factor], sds=sds[factor])
            for factor, (name, distribution) in enumerate(distributions.items())
        }
        mixtures.append(TaskMixtures(**ids, coefficients=by_coefficient))
    return mixtures
