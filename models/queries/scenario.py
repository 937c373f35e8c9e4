"""A population before and after a change: demand, revenue, arc elasticities, welfare, and who gains and loses."""

from typing import Any, ClassVar

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..serving.engine import Engine
from ..serving.population import check_reply_size, listed_alternatives, read_population, warnings_for
from ..serving.segments import Segment, SummaryQuery, segments
from ..spec.expressions import quote
from ..spec.labels import column_key
from ..spec.spec import EVERY
from ..stored.manifest import Notice, Record
from ..summaries.intervals import Estimates
from .parts.answer import Answer, with_intervals
from .parts.changes import Changed, Changes, State, changeable
from .parts.money import CostSlope, Money
from .parts.reversal import characteristic_groups
from .parts.welfare import Effects, Outcomes, Welfare, compare_states
from .predict import probabilities

_MOST_ARCS = 20  # each takes a prediction of its own
_MOST_LEVELS = 20  # of a characteristic in the profile


class ScenarioQuery(Changes, Money, SummaryQuery):
    pass


class Demand(Estimates):
    estimated: ClassVar = ("shares", "totals", "revenue", "total_revenue")

    shares: dict[str, float]
    totals: dict[str, float]
    """The weight that chooses each alternative."""
    revenue: dict[str, float]
    total_revenue: float


class Change(Estimates):
    """The scenario less the base."""

    estimated: ClassVar = ("points", "totals", "total_revenue")

    points: dict[str, float]
    """Of each share, as a fraction."""
    totals: dict[str, float]
    total_revenue: float


class ScenarioSummary(Estimates):
    estimated: ClassVar = ("arc_elasticities",)

    weight: float
    base: Demand
    scenario: Demand
    change: Change
    arc_elasticities: dict[str, dict[str, dict[str, float | None]]]
    """[attribute][changed][affected], by the midpoint formula, for each change made alone. The attribute is
    averaged over base demand. Null where it does not move or there is no demand."""
    welfare: Welfare | None
    outcomes: Outcomes | None
    """Both are null for the reason in `method`."""


class ScenarioSegment(ScenarioSummary, Segment):
    pass


class GroupOutcome(Record):
    characteristic: str
    level: str
    weight: float
    outcomes: Outcomes
    mean_welfare: float | None


class ScenarioAnswer(ScenarioSummary, Answer):
    route = "scenario"

    method: str
    threshold: float | None
    profile: list[GroupOutcome]
    """Who gains and loses, by each characteristic of the model."""
    segments: list[ScenarioSegment]


def scenario(engine: Engine, table: Any, query: ScenarioQuery) -> ScenarioAnswer:
    choices = read_population(engine, table, query)
    question = _Question(engine, choices, query)
    answer = with_intervals(engine, question.estimate, query.uncertainty)
    answer.warnings = warnings_for(engine, question.states[1].choices, *query.expressions()) + question.warnings
    return answer.with_method(engine, query)


class _Question:
    """What stays the same from one replicate to the next."""

    def __init__(self, engine: Engine, choices: Choices, query: ScenarioQuery) -> None:
        changed, self._query, self._choices = Changed(choices, query), query, choices
        self.states, self.warnings = (changed.base, changed.scenario), Notice.of(changed.warnings)
        self._segments, self._names = segments(choices, query.by), listed_alternatives(changed.scenario.choices)
        if not self._names:
            detail = f"With over {limits.ALTERNATIVES:,} alternatives, none is listed in the shares and totals."
            self.warnings.append(Notice(code="too_many_alternatives", detail=detail))
        self._earning = [changed.scenario.choices.grid.code_of(name, "revenue") for name in query.revenue]
        self._arcs = self._single_changes()
        check_reply_size((len(self._segments) + 1) * len(self._names) * (len(self._arcs) + 6))
        asked_for_money = query.model_fields_set & Money.model_fields.keys()
        has_cost = asked_for_money or column_key(query.cost) in map(column_key, engine.capabilities.sensitivities)
        self._costs = [CostSlope(engine, state.choices, query) for state in self.states if has_cost]

    def _single_changes(self) -> dict[tuple[str, str], tuple[int, Choices]]:
        """(attribute, alternative) to the attribute's position, and the tasks with only that change made."""
        choices, query, found = self._choices, self._query, {}
        pairs = [(attribute, name) for attribute, by_name in query.changes.items() for name in by_name]
        if len(pairs) > _MOST_ARCS:
            detail = f"Arc elasticities are given for at most {_MOST_ARCS} changes."
            self.warnings.append(Notice(code="no_arc_elasticities", detail=detail))
            return found
        slots, added = choices.available.shape[1], self.states[1].choices.grid.like
        for attribute, name in pairs:
            numeric = [column for column in changeable(choices, attribute) if column.levels is None]
            grid = self.states[1].choices.grid
            if numeric and (name == EVERY or grid.names[grid.code_of(name, attribute)] not in added):
                alone = self.states[1].choices
                if len(pairs) > 1 or query.availability or alone.available.shape[1] > slots:
                    others = (other for other in query.changes[attribute] if name == EVERY and other not in added)
                    one = dict.fromkeys(others, quote(numeric[0].name)) | {name: query.changes[attribute][name]}
                    alone = Changed(choices, Changes(changes={attribute: one})).scenario.choices
                found[attribute, name] = choices.inputs.nudges[numeric[0].name], alone
        return found

    def estimate(self, engine: Engine) -> ScenarioAnswer:
        before, after = (state.choices for state in self.states)
        if engine.capabilities.logsum:
            *shares, effects = compare_states(engine, (before, after), self._costs)
        else:
            shares, effects = [probabilities(engine, before), probabilities(engine, after)], None
        alone = {
            key: shares[1] if choices is after else probabilities(engine, choices)
            for key, (_, choices) in self._arcs.items()
        }

        def summary(tasks: np.ndarray) -> dict[str, Any]:
            base, new = (self._demand(state, found, tasks) for state, found in zip(self.states, shares, strict=True))
            arcs: dict[str, dict[str, Any]] = {}
            for (attribute, name), found in alone.items():
                arcs.setdefault(attribute, {})[name] = self._arc((attribute, name), shares[0], found, tasks)
            return {
                "weight": before.weight[tasks].sum(),
                "base": base,
                "scenario": new,
                "change": Change(
                    points={name: share - base.shares[name] for name, share in new.shares.items()},
                    totals={name: total - base.totals[name] for name, total in new.totals.items()},
                    total_revenue=new.total_revenue - base.total_revenue,
                ),
                "arc_elasticities": arcs,
                "welfare": self._welfare(effects, tasks),
                "outcomes": effects.outcomes(before.weight, tasks) if effects else None,
            }

        return ScenarioAnswer(
            **summary(np.arange(len(before))),
            method=self._method(engine),
            threshold=self._costs[0].threshold if self._costs and effects else None,
            profile=self._profile(effects) if effects else [],
            segments=[ScenarioSegment(group=group, **summary(tasks)) for group, tasks in self._segments],
        )

    def _totals(self, choices: Choices, cells: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """Weighted sums by alternative, with the new ones."""
        sums = choices.grid.by_alternative(choices.weight[tasks, None] * cells, tasks)
        return np.pad(sums, (0, len(self.states[1].choices.grid.names) - len(sums)))

    def _demand(self, state: State, shares: np.ndarray, tasks: np.ndarray) -> Demand:
        totals = self._totals(state.choices, shares[tasks], tasks)
        revenue = self._totals(state.choices, shares[tasks] * state.revenue[tasks], tasks)
        names, weight = self.states[1].choices.grid.names, state.choices.weight[tasks].sum()
        return Demand(
            shares={name: totals[code] / weight for name, code in self._names.items()},
            totals={name: totals[code] for name, code in self._names.items()},
            revenue={names[code]: revenue[code] for code in self._earning},
            total_revenue=revenue.sum(),
        )

    def _arc(self, key: tuple[str, str], before: np.ndarray, after: np.ndarray, tasks: np.ndarray) -> dict[str, Any]:
        base, (position, changed) = self._choices, self._arcs[key]
        demand = base.weight[tasks, None] * before[tasks]
        if key[1] != EVERY:
            demand = demand * (base.grid.alternative[tasks] == base.grid.code_of(*reversed(key)))
        rise = _midpoint_change(*((demand * one.attributes[tasks, :, position]).sum() for one in (base, changed)))
        totals = [self._totals(base, shares[tasks], tasks) for shares in (before, after)]
        responses = {name: _midpoint_change(totals[0][code], totals[1][code]) for name, code in self._names.items()}
        return {
            name: response / rise if rise and response is not None else None for name, response in responses.items()
        }

    def _welfare(self, effects: Effects | None, tasks: np.ndarray) -> Welfare | None:
        if not (effects and self._costs):
            return None
        return effects.welfare(self._choices.weight, tasks, self._costs[0].mean_exists)

    def _profile(self, effects: Effects) -> list[GroupOutcome]:
        weight, profile = self._choices.weight, []
        for name, labels in characteristic_groups(self._choices).items():
            for code, level in enumerate(labels.names if len(labels.names) <= _MOST_LEVELS else []):
                if len(tasks := np.flatnonzero((labels.codes == code) & (weight > 0))):
                    welfare = self._welfare(effects, tasks)
                    found = {"outcomes": effects.outcomes(weight, tasks), "mean_welfare": welfare and welfare.mean}
                    profile.append(GroupOutcome(characteristic=name, level=level, weight=weight[tasks].sum(), **found))
        return profile

    def _method(self, engine: Engine) -> str:
        query, text = self._query, "Base and scenario share their draws."
        if not engine.capabilities.logsum:
            return f"{text} This model has no logsum, so it says nothing of welfare."
        if not self._costs:
            return f"{text} No attribute is called '{query.cost}'. For welfare in money, name the price in 'cost'."
        slope = f"dV/d{query.cost}"
        text += (
            f" Welfare is the change in the logsum divided by -{slope}{f' of {query.cost_of}' if query.cost_of else ''}"
            f" for each task and draw, where that slope is below {-self._costs[0].threshold or 0:.4g}. Where utility "
            "is not linear in cost, the slope is the mean of those before and after: an approximation that ignores "
            "income effects, and is best for small changes."
        )
        if not query.cost_of:
            text += " Where alternatives differ in slope, each one's part of the change is divided by its own."
        if not self._costs[0].safe:
            text += f" This model does not keep {slope} away from zero, so the figures depend on the threshold."
        return text


def _midpoint_change(before: float, after: float) -> float | None:
    return 2 * (after - before) / (after + before) if after + before else None
