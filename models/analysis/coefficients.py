"""How each coefficient is distributed over a population; or each marginal utility, where utility is not linear."""

import hashlib
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices
from ..errors import InputError
from ..manifest import Record
from ..spec.estimation import Seed
from .distribution import Distribution, Spread
from .engine import Engine, joined
from .population import Answer, check_reply_size, distinct_rows, read_population, warnings_for
from .predict import run_on_all
from .profiles import marginal_utility
from .segments import Segment, SummaryQuery, segments
from .slopes import find_attribute, own_slopes, per_draw

_TASTES = ("coefficient_base", "coefficient_loadings", "factors", "log_weights")


class CoefficientsQuery(SummaryQuery):
    draws: Annotated[int, Field(ge=0, le=limits.DRAWS)] = 0
    """Samples to give for each person."""
    seed: Seed = 0
    """With a person's id, it decides their samples."""
    per_row: bool | None = None
    """Give each task's mixture, where the model has one. Left out: only for a list of rows."""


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
    kind: Literal["coefficients", "marginal_utilities"]
    segments: list[CoefficientsSegment]
    samples: dict[str, dict[str, list[float]]] | None = None
    """Person to coefficient to equally weighted samples. Samples at one position belong together."""
    mixtures: list[TaskMixtures] | None = None


def coefficients(engine: Engine, table: Any, query: CoefficientsQuery) -> CoefficientsAnswer:
    linear = bool(engine.can.coefficients)
    choices = read_population(engine, table, query, tastes_only=linear)
    groups = segments(choices, query.by)
    source = _Coefficients(engine, choices) if linear else _MarginalUtilities(engine, choices)

    def summary(tasks: np.ndarray) -> dict[str, Any]:
        found = source.distributions(tasks)
        spreads = [one.spread(if_empty="It enters no utility of these tasks.") for one in found]
        return {"weight": choices.weight[tasks].sum(), "coefficients": dict(zip(source.names, spreads, strict=True))}

    per_row = isinstance(table, list) if query.per_row is None else query.per_row
    return CoefficientsAnswer(
        samples=_samples(engine, choices, source, query) if query.draws else None,
        mixtures=_mixtures(engine, choices) if per_row and linear and engine.can.mixtures else None,
        **summary(np.arange(len(choices))),
        kind="coefficients" if linear else "marginal_utilities",
        segments=[CoefficientsSegment(group=group, **summary(tasks)) for group, tasks in groups],
        warnings=warnings_for(engine, choices),
    )


class _Coefficients:
    def __init__(self, engine: Engine, choices: Choices) -> None:
        self._engine, self._choices, self.names = engine, choices, engine.can.coefficients

    def draws(self, tasks: np.ndarray, draws: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Values [N,K,R] and the draws' weights [N,R]."""
        base, loadings, factors, log_weights = self._engine.tastes(_TASTES, self._choices.context[tasks], draws)
        with np.errstate(all="ignore"):
            values = loadings @ factors + base[..., None]
        self._engine.check_finite(self._choices, tasks, values, terms=False)
        return values, np.exp(log_weights)

    def distributions(self, tasks: np.ndarray) -> list[Distribution]:
        examples, kinds = distinct_rows(self._choices.context[tasks])
        weight, found = np.bincount(kinds, self._choices.weight[tasks]), [Distribution() for _ in self.names]
        chunks = self._engine.in_turns(
            lambda chunk, draws: (chunk, *self.draws(tasks[examples[chunk]], draws)),
            np.arange(len(examples)),
            size=max(len(self.names) // 4, 1),
        )
        for chunk, values, draw_weights in chunks:
            weights = weight[chunk, None] * draw_weights
            for distribution, own in zip(found, values.swapaxes(0, 1), strict=True):
                if (own == own[:, :1]).all():
                    distribution.add(own[:, 0], weight[chunk])
                else:
                    distribution.add(own, weights)
        return found


class _MarginalUtilities:
    """Each task's weight is split by choice probability over the alternatives that the attribute enters."""

    def __init__(self, engine: Engine, choices: Choices) -> None:
        self._engine, self._choices, self.names = engine, choices, list(engine.can.sensitivities)
        if not self.names:
            raise InputError("unknown_attribute", "This model has no coefficients, and no attribute with a slope.")
        self._attributes = [find_attribute(engine, choices, name) for name in self.names]
        self._probabilities = run_on_all(engine, choices, ("probabilities",))[0]

    def _shares(self, tasks: np.ndarray, enters: np.ndarray) -> np.ndarray:
        shares = self._probabilities[tasks] * enters[tasks]
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def draws(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Averaged over each task's alternatives."""
        engine, choices = self._engine, self._choices
        factors, log_weights = engine.tastes(("factors", "log_weights"), choices.context[tasks])
        slopes = [
            self._shares(tasks, attribute.enters)[:, None] @ own_slopes(engine, choices, tasks, attribute)
            for attribute in self._attributes
        ]
        values = per_draw(np.concatenate(slopes, axis=1), factors)
        engine.check_finite(choices, tasks, values)
        return values, np.exp(log_weights)

    def distributions(self, tasks: np.ndarray) -> list[Distribution]:
        found = []
        for attribute in self._attributes:
            profiles = marginal_utility(self._engine, self._choices, tasks, attribute)
            cells = self._choices.weight[tasks, None] * self._shares(tasks, attribute.enters)
            found.append(profiles.distribution(profiles.weights(np.arange(len(tasks)), cells)))
        return found


def _samples(
    engine: Engine, choices: Choices, source: _Coefficients | _MarginalUtilities, query: CoefficientsQuery
) -> dict[str, dict[str, list[float]]]:
    """Where a value differs between a person's tasks, a sample is its mean over them."""
    data, people = choices.tasks.data, choices.people()
    choices.tasks.table.raise_problems()
    order = np.argsort(people, kind="stable")
    starts = np.unique(people[order], return_index=True)[1]
    check_reply_size(len(starts) * len(source.names) * query.draws)
    contents = np.hstack([choices.context, choices.attributes.reshape(len(choices), -1)])
    samples = {}
    for tasks, person in zip(
        np.split(order, starts[1:]), choices.tasks.ids(data.person or data.task, order[starts]), strict=True
    ):
        key = "/".join(map(str, person)) if isinstance(person, list) else str(person)
        random = np.random.default_rng([query.seed, int.from_bytes(hashlib.sha256(key.encode()).digest())])
        examples, kinds = distinct_rows(contents[tasks])
        values, weights = (np.average(each, 0, np.bincount(kinds)) for each in source.draws(tasks[examples]))
        picked = random.choice(len(weights), query.draws, p=weights / weights.sum())
        samples[key] = dict(zip(source.names, values[:, picked].tolist(), strict=True))
    return samples


def _mixtures(engine: Engine, choices: Choices) -> list[TaskMixtures]:
    shapes = engine.can.mixtures
    check_reply_size(len(choices) * len(shapes) * 10)
    order, records = choices.tasks.records()
    outputs = ("mixture_weights", "mixture_means", "mixture_sds")
    found = joined(lambda chunk: engine.tastes(outputs, choices.context[chunk]), order, 128)
    rows = zip(records, *(array.tolist() for array in np.broadcast_arrays(*found)), strict=True)
    return [
        TaskMixtures(
            **ids,
            coefficients={
                name: Mixture(distribution=shape, weights=weights[f], means=means[f], sds=sds[f])
                for f, (name, shape) in enumerate(shapes.items())
            },
        )
        for ids, weights, means, sds in rows
    ]
