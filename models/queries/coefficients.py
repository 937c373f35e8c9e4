"""How each coefficient is distributed over a population; or each marginal utility, where utility is not linear."""

import hashlib
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices
from ..errors import InputError
from ..serving.engine import Engine, joined
from ..serving.population import check_reply_size, distinct_rows, read_population, warnings_for
from ..serving.profiles import Profiles
from ..serving.segments import Segment, SummaryQuery, segments
from ..serving.slopes import find_attribute, own_slopes, per_draw
from ..serving.tastes import History, Tastes, id_key
from ..spec.estimation import Seed
from ..stored.manifest import Notice, Record
from ..summaries.differences import Differences, differences
from ..summaries.distribution import Distribution, Ranked, Spread
from .parts.answer import Answer, with_intervals
from .predict import PredictQuery, weighting_shares

Shares = Callable[[Engine, Choices], np.ndarray]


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
    linear = bool(engine.capabilities.coefficients)
    choices = read_population(engine, table, query, tastes_only=linear)
    groups = segments(choices, query.by)
    history = None if query.history is None else History(engine, choices, query.history, query)

    def estimate(replicate: Engine) -> CoefficientsAnswer:
        source = Quantities(replicate, choices, history, weighting_shares)
        answer = source.answer(groups)
        if replicate is engine and query.draws:
            answer.samples = source.samples(query.draws, query.seed)
        return answer

    answer = with_intervals(engine, estimate, query.uncertainty)
    per_row = isinstance(table, list) and not history if query.per_row is None else query.per_row
    if per_row and engine.capabilities.mixtures:
        answer.mixtures = _mixtures(engine, choices)
    answer.warnings += warnings_for(engine, choices)
    return answer.with_method(engine, query)


class Quantities:
    """The quantities' profiles, and for each quantity how a task's weight is split over its cells."""

    def __init__(self, engine: Engine, choices: Choices, history: History | None, shares: Shares) -> None:
        self._choices, self._tastes = choices, Tastes(engine, choices, history)
        self._linear = bool(engine.capabilities.coefficients)
        self.names = engine.capabilities.coefficients or list(engine.capabilities.sensitivities)
        if not self.names:
            raise InputError("unknown_attribute", "This model has no coefficients, and no attribute with a slope.")
        self.profiles, self.splits = (
            self._coefficients(engine) if self._linear else self._marginal_utilities(engine, shares(engine, choices))
        )

    def _coefficients(self, engine: Engine) -> tuple[Profiles, list[np.ndarray]]:
        choices, (examples, kinds) = self._choices, distinct_rows(self._tastes.keys)
        outputs = ("coefficient_loadings", "coefficient_base")
        loadings, base = joined(
            lambda tasks: engine.of_people(outputs, choices.context[tasks]), examples, len(self.names)
        )
        slopes = np.concatenate([loadings, base[..., None]], axis=-1)
        engine.check_finite(choices, examples, slopes, terms=False)
        return Profiles(self._tastes, examples, slopes, kinds[:, None]), [np.ones((len(choices), 1))] * len(self.names)

    def _marginal_utilities(self, engine: Engine, shares: np.ndarray) -> tuple[Profiles, list[np.ndarray]]:
        """By choice probability, over the alternatives that the attribute enters."""
        choices = self._choices
        attributes = [find_attribute(engine, choices, name) for name in self.names]
        slopes = [own_slopes(engine, choices, np.arange(len(choices)), attribute) for attribute in attributes]
        splits = [_normalised(shares * attribute.enters) for attribute in attributes]
        return Profiles.of_cells(self._tastes, np.stack(slopes, axis=2)), splits

    def _distributions(self, tasks: np.ndarray) -> list[Distribution]:
        profiles, weight = self.profiles, self._choices.weight[tasks, None]
        every_cell = np.broadcast_to(weight, profiles.of_cell[tasks].shape)
        cloud, found = profiles.cloud(profiles.weights(tasks, every_cell)), []
        for quantity, split in enumerate(self.splits):
            weights, slopes = profiles.weights(tasks, weight * split[tasks]), profiles.slopes[:, quantity]
            if slopes[:, :-1].any():
                own = profiles.covering(weights, cloud)
                found.append(Ranked(own.values(quantity).ravel()).weighted(own.weights(weights).ravel()))
            else:
                found.append(Ranked(slopes[:, -1]).weighted(weights))
        return found

    def answer(self, groups: list[tuple[dict[str, Any], np.ndarray]]) -> CoefficientsAnswer:
        def summary(tasks: np.ndarray, found: list[Distribution]) -> dict[str, Any]:
            spreads = (one.spread(if_empty="It enters no utility of these tasks.") for one in found)
            return {
                "weight": self._choices.weight[tasks].sum(),
                "coefficients": dict(zip(self.names, spreads, strict=True)),
            }

        everyone = np.arange(len(self._choices))
        overall, by_group = self._distributions(everyone), [self._distributions(tasks) for _, tasks in groups]
        between = (differences(whole, parts) for whole, *parts in zip(overall, *by_group, strict=True))
        return CoefficientsAnswer(
            **summary(everyone, overall),
            kind="coefficients" if self._linear else "marginal_utilities",
            segments=[
                CoefficientsSegment(group=group, **summary(tasks, found))
                for (group, tasks), found in zip(groups, by_group, strict=True)
            ],
            differences=dict(zip(self.names, between, strict=True)) if groups else {},
            effective_draws=self._tastes.effective_draws(),
            warnings=Notice.of(self._tastes.warnings()),
        )

    def samples(self, count: int, seed: int) -> dict[str, dict[str, list[float]]]:
        """Where a value differs between a person's tasks or alternatives, a sample is its mean over them."""
        choices, profiles = self._choices, self.profiles
        data, people = choices.tasks.data, choices.people()
        order = np.argsort(people, kind="stable")
        starts = np.unique(people[order], return_index=True)[1]
        check_reply_size(len(starts) * len(self.names) * count)
        ids, samples = choices.tasks.ids(data.person or data.task, order[starts]), {}
        for tasks, key in zip(np.split(order, starts[1:]), map(id_key, ids), strict=True):
            own, of_cell = np.unique(profiles.of_cell[tasks].ravel(), return_inverse=True)
            shares = _normalised(np.array([np.bincount(of_cell, split[tasks].ravel()) for split in self.splits]))
            factors, weights = self._tastes.at(profiles.tasks[own])
            random = np.random.default_rng([seed, int.from_bytes(hashlib.sha256(key.encode()).digest())])
            picked = random.choice(weights.shape[1], count, p=weights.sum(axis=0) / weights.sum())
            values = np.einsum(
                "qu,uqr->qr", shares, per_draw(np.nan_to_num(profiles.slopes[own]), factors[..., picked])
            )
            samples[key] = {
                name: row.tolist() for name, row, has in zip(self.names, values, shares, strict=True) if has.any()
            }
        return samples


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _mixtures(engine: Engine, choices: Choices) -> list[TaskMixtures]:
    shapes = engine.capabilities.mixtures
    check_reply_size(len(choices) * len(shapes) * 10)
    order, records = choices.tasks.records()
    outputs = ("mixture_weights", "mixture_means", "mixture_sds")
    found = joined(lambda chunk: engine.of_people(outputs, choices.context[chunk]), order, 128)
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
