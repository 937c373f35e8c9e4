"""A population before and after a change: demand, revenue, arc elasticities, welfare, and who gains and loses.

`parts/states.py` makes the changes, `parts/effects.py` compares the two states task by task, and this file and
`parts/welfare.py` add the tasks up, for everybody and for each segment.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..errors import Problem, some
from ..serving.engine import Engine
from ..serving.population import check_reply_size, listed_alternatives, read_population, warnings_for
from ..serving.segments import SummaryQuery, in_words, segments
from ..spec.labels import column_key, label_key
from ..stored.manifest import Notice
from .parts.answer import answer_with_uncertainty
from .parts.arcs import MOST_ARCS, arc_elasticity, attribute_change, count_changes, single_changes
from .parts.changes import Changes
from .parts.cost_evidence import CostEvidence, cost_evidence
from .parts.effects import Effects, Pricing, compare_states
from .parts.joining import own_error_warnings, with_named_nests
from .parts.money import CostSlope, Money
from .parts.path import Path
from .parts.reversal import characteristic_groups
from .parts.scales import mixed_scales
from .parts.scenario_answer import Change, Demand, GroupOutcome, ScenarioAnswer, ScenarioSegment
from .parts.states import State, States, apply_changes
from .parts.welfare import Outcomes, Welfare
from .predict import probabilities

_MOST_LEVELS = 20  # The profile leaves out a characteristic with more levels.
_FIGURES_PER_ALTERNATIVE = 6  # A share and a total for each of the base, the scenario and the change.


class ScenarioQuery(Changes, Money, SummaryQuery):
    pass


def scenario(engine: Engine, table: Any, query: ScenarioQuery) -> ScenarioAnswer:
    spec = engine.manifest.spec
    base = read_population(engine, table, query)
    states = apply_changes(base, query)
    joined = states.scenario._replace(choices=with_named_nests(spec, states.scenario.choices, query.add))
    states = states._replace(scenario=joined)
    question = _Question(engine, states, query)
    answer = answer_with_uncertainty(engine, question.estimate, query, base)
    warnings = warnings_for(engine, states.scenario.choices, *query.expressions())
    problems = mixed_scales(engine, base) + own_error_warnings(spec, query.add) + states.warnings + question.omissions()
    problems += question.doubts_about_money() + _wrong_way(answer, query)
    return answer.with_warnings(warnings + Notice.of(problems))


class _Forecast(NamedTuple):
    """What one set of parameters says of each task."""

    before: np.ndarray  # [N,J] probabilities
    after: np.ndarray  # [N,J] probabilities
    after_single_changes: list[np.ndarray]  # [N,J] probabilities
    effects: Effects | None  # None for a model that says nothing of welfare.


class _Question:
    """What stays the same from one replicate to the next."""

    def __init__(self, engine: Engine, states: States, query: ScenarioQuery) -> None:
        self._query = query
        self._states = states
        self._before = states.base.choices
        self._after = states.scenario.choices
        self._segments = segments(self._before, query.by)
        self._listed = listed_alternatives(self._after)
        self._revenue_codes = [self._after.grid.code_of(name, "revenue") for name in query.revenue]
        self._has_arcs = count_changes(query) <= MOST_ARCS
        self._single_changes = single_changes(self._before, self._after, query) if self._has_arcs else []
        figures_per_summary = len(self._listed) * (len(self._single_changes) + _FIGURES_PER_ALTERNATIVE)
        check_reply_size((len(self._segments) + 1) * figures_per_summary)

        # A model with no cost just gets no welfare, but a user who asks for money is told what is wrong.
        asks_for_money = not query.model_fields_set.isdisjoint(Money.model_fields)
        has_cost = column_key(query.cost) in map(column_key, engine.capabilities.sensitivities)
        self._pricing = None
        if asks_for_money or has_cost:
            cost = CostSlope(engine, self._before, query)
            path = Path(engine, self._before, self._after, cost.attribute.name)
            evidence = CostEvidence(classes_apart=[], warnings=[])
            if not path.moves_only_prices and _why_no_welfare(engine) is None:  # Only then is dV/dcost a divisor.
                evidence = cost_evidence(engine, self._before, cost, self._segments)
            self._pricing = Pricing(cost, path, evidence)

    def omissions(self) -> list[Problem]:
        """Warn of what the answer leaves out for its size."""
        problems = []
        if not self._listed:
            detail = f"With over {limits.ALTERNATIVES:,} alternatives, none is listed in the shares and totals."
            problems.append(Problem("too_many_alternatives", detail))
        if not self._has_arcs:
            detail = f"Arc elasticities are given for at most {MOST_ARCS} changes."
            problems.append(Problem("no_arc_elasticities", detail))
        return problems

    def doubts_about_money(self) -> list[Problem]:
        return [] if self._pricing is None else self._pricing.evidence.warnings

    def estimate(self, engine: Engine) -> ScenarioAnswer:
        """Answer with one set of parameters: the estimates, or a replicate."""
        forecast = self._forecast(engine)
        cost = None if self._pricing is None else self._pricing.cost
        return ScenarioAnswer(
            **self._summary(forecast, np.arange(len(self._before))),
            method=_method(self._query, self._pricing, _why_no_welfare(engine)),
            threshold=None if cost is None or forecast.effects is None else cost.threshold,
            profile=[] if forecast.effects is None else self._profile(forecast.effects),
            segments=[
                ScenarioSegment(group=group, **self._summary(forecast, tasks)) for group, tasks in self._segments
            ],
        )

    def _forecast(self, engine: Engine) -> _Forecast:
        if _why_no_welfare(engine) is None:
            effects = compare_states(engine, self._states, self._pricing)
            before = effects.probabilities_before
            after = effects.probabilities_after
        else:
            effects = None
            before = probabilities(engine, self._before)
            after = probabilities(engine, self._after)
        after_single_changes = [
            after if change.choices is self._after else probabilities(engine, change.choices)
            for change in self._single_changes
        ]
        return _Forecast(before, after, after_single_changes, effects)

    def _summary(self, forecast: _Forecast, tasks: np.ndarray) -> dict[str, Any]:
        """Return the fields of a `ScenarioSummary` of these tasks."""
        weight = self._before.weight
        base = self._demand(self._states.base, forecast.before, tasks)
        scenario = self._demand(self._states.scenario, forecast.after, tasks)
        return {
            "weight": weight[tasks].sum(),
            "base": base,
            "scenario": scenario,
            "change": Change.between(base, scenario),
            "arc_elasticities": self._arc_elasticities(forecast, base, tasks),
            "welfare": self._welfare(forecast.effects, tasks),
            "outcomes": None if forecast.effects is None else Outcomes.of(forecast.effects, weight, tasks),
        }

    def _demand(self, state: State, probabilities: np.ndarray, tasks: np.ndarray) -> Demand:
        totals = self._by_alternative(state.choices, probabilities[tasks], tasks)
        revenue = self._by_alternative(state.choices, probabilities[tasks] * state.revenue[tasks], tasks)
        weight = state.choices.weight[tasks].sum()
        return Demand(
            shares={name: totals[code] / weight for name, code in self._listed.items()},
            totals={name: totals[code] for name, code in self._listed.items()},
            revenue={self._after.grid.names[code]: revenue[code] for code in self._revenue_codes},
            total_revenue=revenue.sum(),
        )

    def _by_alternative(self, choices: Choices, cells: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """Return the weighted sum of these tasks' cells for each of the scenario's alternatives, new ones too."""
        sums = choices.grid.by_alternative(choices.weight[tasks, None] * cells, tasks)
        return np.pad(sums, (0, len(self._after.grid.names) - len(sums)))

    def _arc_elasticities(self, forecast: _Forecast, base: Demand, tasks: np.ndarray) -> dict[str, dict[str, Any]]:
        elasticities: dict[str, dict[str, Any]] = {}
        for change, after in zip(self._single_changes, forecast.after_single_changes, strict=True):
            rise = attribute_change(self._before, change, forecast.before, tasks)
            totals = self._by_alternative(self._before, after[tasks], tasks)
            by_changed = elasticities.setdefault(change.attribute, {})
            by_changed[change.alternative] = {
                name: arc_elasticity(base.totals[name], totals[code], rise) for name, code in self._listed.items()
            }
        return elasticities

    def _welfare(self, effects: Effects | None, tasks: np.ndarray) -> Welfare | None:
        if effects is None or effects.money is None or self._pricing is None:
            return None
        return Welfare.of(effects.money, self._before.weight, tasks, mean_exists=self._pricing.mean_exists)

    def _profile(self, effects: Effects) -> list[GroupOutcome]:
        """Say who gains and loses at each level of each characteristic."""
        weight = self._before.weight
        profile = []
        for characteristic, labels in characteristic_groups(self._before).items():
            if len(labels.names) > _MOST_LEVELS:
                continue
            for code, level in enumerate(labels.names):
                tasks = np.flatnonzero((labels.codes == code) & (weight > 0))
                if not len(tasks):
                    continue
                welfare = self._welfare(effects, tasks)
                profile.append(
                    GroupOutcome(
                        characteristic=characteristic,
                        level=level,
                        weight=weight[tasks].sum(),
                        outcomes=Outcomes.of(effects, weight, tasks),
                        mean_welfare=None if welfare is None else welfare.mean,
                    )
                )
        return profile


def _wrong_way(answer: ScenarioAnswer, query: ScenarioQuery) -> list[Problem]:
    """Warn where an alternative gains demand from its own higher cost or longer time, or loses it from a lower one."""
    bads = {column_key(query.cost), "time"}
    found = []
    for group, summary in [({}, answer), *((segment.group, segment) for segment in answer.segments)]:
        for attribute, by_changed in summary.arc_elasticities.items():
            for changed, by_affected in by_changed.items():
                own = {label_key(name): value for name, value in by_affected.items()}.get(label_key(changed))
                if column_key(attribute) in bads and (own or 0) > 0:
                    found.append(f"'{changed}' with its {attribute}, for {in_words(group)}")
    if not found:
        return []
    return [Problem("wrong_way", f"Demand moves the wrong way: it rises for {some(found)}. Check the model's signs.")]


def _why_no_welfare(engine: Engine) -> str | None:
    if not engine.capabilities.logsum:
        return "This model has no logsum, so it says nothing of welfare."
    if engine.capabilities.inconsistency:
        return f"{engine.capabilities.inconsistency} It says nothing of welfare."
    return None


def _method(query: ScenarioQuery, pricing: Pricing | None, why_no_welfare: str | None) -> str:
    text = "Base and scenario share their draws."
    if why_no_welfare:
        return f"{text} {why_no_welfare}"
    if pricing is None:
        return f"{text} No attribute is called '{query.cost}'. For welfare in money, name the price in 'cost'."
    if pricing.path.moves_only_prices:
        return f"{text} Only prices change, so welfare is the area under the demand curves, and everybody has it."

    cost = pricing.cost
    text += (
        " Welfare is added up along the straight path of the changes, for each task and draw: the area under demand "
        f"for a price, and for all else the change in the logsum divided by -{query.divisor_in_words()}. It counts "
        f"those for whom that slope is below {cost.limit_in_words()}."
    )
    if not query.cost_of:
        text += " Where alternatives differ in slope, each one's part of the change is divided by its own."
    if not cost.avoids_zero:
        text += f" This model does not keep dV/d{query.cost} away from zero, so the figures depend on the threshold."
    return text
