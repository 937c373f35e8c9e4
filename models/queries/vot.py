"""Value of time, (dV/dtime) / (dV/dcost), and willingness to pay, its negative, for each task, alternative and draw."""

from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from ..data.choices import Choices
from ..errors import Problem, some
from ..serving.engine import Engine
from ..serving.population import listed_alternatives, read_population, warnings_for
from ..serving.profiles import Profiles
from ..serving.segments import Segment, SummaryQuery, in_words, segments
from ..serving.slopes import Attribute, Jump, find_attribute
from ..stored.manifest import Notice, Record
from .parts.answer import Answer, answer_with_uncertainty
from .parts.cost_evidence import ClassApart, cost_evidence
from .parts.groups import Groups, Names
from .parts.money import NEAR_ZERO, CostSlope, Money, Scale
from .parts.ratio import Ratio, RatioRule
from .parts.ratio_cloud import RatioCloud, ratio_profiles
from .parts.reversal import CLEAR, Reversal, ReversedWeight, characteristic_groups, reversal
from .predict import weighting_shares


class RatioOptions(Money):
    attribute: str = "time"
    scale: Scale = 1.0
    """Multiplies the ratio: 60 turns money per minute into money per hour."""


class VotQuery(RatioOptions, SummaryQuery):
    alternatives: Names | None = None
    """List only these in the reply's `alternatives`. The overall figures still cover them all."""


class WtpQuery(VotQuery):
    model_config = ConfigDict(validate_by_name=True)

    attribute: str = Field(...)  # pyright: ignore[reportGeneralTypeIssues]
    from_: float | str | None = Field(default=None, alias="from")
    to: float | str | None = None
    """With `from`: value a whole step of the attribute, such as one level of a category against another."""

    @model_validator(mode="after")
    def _both_ends(self) -> Self:
        if (self.from_ is None) != (self.to is None):
            raise ValueError("Give both 'from' and 'to', or neither.")
        return self


class RatioSummary(Record):
    weight: float
    overall: Ratio
    """Each task's weight is split over its alternatives by their choice probabilities."""
    alternatives: dict[str, Ratio]
    """Each task counts in full for every alternative that it has available."""
    sign_reversed: dict[str, Reversal]
    """For `cost`, and in a value of time for `attribute` too."""


class RatioSegment(RatioSummary, Segment):
    pass


class RatioAnswer(RatioSummary, Answer):
    route = "vot"

    threshold: float
    plain_mean_exists: bool
    classes_apart: list[ClassApart]
    method: str
    segments: list[RatioSegment]


def value_of_time(engine: Engine, table: Any, query: VotQuery) -> RatioAnswer:
    choices = read_population(engine, table, query)
    attribute = find_attribute(engine, choices, query.attribute)
    return _Question(engine, choices, query, attribute, is_value_of_time=True).answer()


def willingness_to_pay(engine: Engine, table: Any, query: WtpQuery) -> RatioAnswer:
    choices = read_population(engine, table, query)
    if query.from_ is None or query.to is None:
        attribute = find_attribute(engine, choices, query.attribute)
    else:
        attribute = Jump(engine, choices, query.attribute, query.from_, query.to)
    return _Question(engine, choices, query, attribute, is_value_of_time=False).answer()


def _listed(choices: Choices, asked: list[str] | None) -> Groups:
    """Return the alternatives that get figures of their own."""
    return Groups.of_alternatives(choices, list(listed_alternatives(choices)) if asked is None else asked)


class _Question:
    """What stays the same from one replicate to the next."""

    def __init__(
        self, engine: Engine, choices: Choices, query: VotQuery, attribute: Attribute | Jump, *, is_value_of_time: bool
    ) -> None:
        self._engine = engine
        self._choices = choices
        self._query = query
        self._attribute = attribute
        self._is_value_of_time = is_value_of_time
        self._cost = CostSlope(engine, choices, query)
        self._alternatives = _listed(choices, query.alternatives)
        self._segments = segments(choices, query.by)
        self._groups = characteristic_groups(choices)
        self._rule = RatioRule(
            factor=query.scale if is_value_of_time else -query.scale,
            threshold=self._cost.threshold,
            typical_cost_slope=self._cost.typical,
            mean_exists=self._cost.mean_exists,
            no_shape_claim=engine.capabilities.no_shape_claim,
            evidence=cost_evidence(engine, choices, self._cost, self._segments),
        )

    def answer(self) -> RatioAnswer:
        answer = answer_with_uncertainty(self._engine, self._estimate, self._query, self._choices)
        problems = self._rule.evidence.warnings + self._wrong_signs(answer) + self._near_the_edge()
        return answer.with_warnings(warnings_for(self._engine, self._choices) + Notice.of(problems))

    def _estimate(self, engine: Engine) -> RatioAnswer:
        shares = weighting_shares(engine, self._choices)
        profiles = ratio_profiles(engine, self._choices, self._attribute, self._cost)
        return RatioAnswer(
            **self._summary(profiles, shares, np.arange(len(self._choices))),
            threshold=self._cost.threshold,
            plain_mean_exists=self._cost.avoids_zero,
            classes_apart=self._rule.evidence.classes_apart,
            method=self._method(),
            segments=[
                RatioSegment(group=group, **self._summary(profiles, shares, tasks)) for group, tasks in self._segments
            ],
        )

    def _summary(self, profiles: Profiles, shares: np.ndarray, tasks: np.ndarray) -> dict[str, Any]:
        """Return the fields of a `RatioSummary` of these tasks."""
        choices = self._choices
        full_weights = choices.weight[tasks, None] * choices.available[tasks]  # [N,J]
        split_weights = full_weights * shares[tasks]  # [N,J]
        cloud = RatioCloud(profiles, tasks, full_weights, self._attribute.enters[tasks], self._rule)

        alternatives = {}
        for name, cells in self._alternatives.cells_by_group(tasks).items():
            if full_weights.ravel()[cells].any():
                alternatives[name] = cloud.report(full_weights, cells)
        return {
            "weight": choices.weight[tasks].sum(),
            "overall": cloud.report(split_weights),
            "alternatives": alternatives,
            "sign_reversed": self._reversals(cloud, split_weights, tasks),
        }

    def _reversals(self, cloud: RatioCloud, split_weights: np.ndarray, tasks: np.ndarray) -> dict[str, Reversal]:
        """Say who likes a higher cost and, in a value of time, who likes more of the attribute."""
        capabilities = self._engine.capabilities

        def reversal_of(slopes: np.ndarray, near_zero: float, typical: float) -> Reversal:
            weight = ReversedWeight(
                whole=self._choices.weight[tasks],
                reversed=cloud.weight_above(slopes, near_zero, split_weights),
                clearly_reversed=cloud.weight_above(slopes, max(near_zero, CLEAR * typical), split_weights),
            )
            return reversal(self._groups, tasks, weight, free_signs=capabilities.free_signs)

        reversals = {"cost": reversal_of(cloud.cost_slopes, self._cost.threshold, self._cost.typical)}
        if self._is_value_of_time:
            typical = capabilities.sensitivities[self._attribute.name].typical_slope
            reversals["attribute"] = reversal_of(cloud.attribute_slopes, NEAR_ZERO * typical, typical)
        return reversals

    def _wrong_signs(self, answer: RatioAnswer) -> list[Problem]:
        """Warn where most people, overall or in a segment, like a higher cost or, in a value of time, more time."""
        names = {"cost": self._cost.attribute.name}
        if self._is_value_of_time:
            names["attribute"] = self._attribute.name
        parts = [({}, answer.overall), *((segment.group, segment.overall) for segment in answer.segments)]

        problems = []
        for role, name in names.items():
            medians = [(group, getattr(ratio.marginal_utilities, role).median or 0) for group, ratio in parts]
            if groups := [in_words(group) for group, median in medians if median > 0]:
                detail = (
                    f"Utility rises with '{name}' for most of {some(groups)}, which is the wrong sign. This figure "
                    "is then no value of it. Look for an omitted variable, or a wrong form of utility."
                )
                problems.append(Problem("wrong_sign", detail))
        return problems

    def _near_the_edge(self) -> list[Problem]:
        """Warn where most of the weight lies where the training data thins out, since a network's slope flattens."""
        capabilities = self._engine.capabilities
        if capabilities.coefficients or isinstance(self._attribute, Jump):
            return []
        problems = []
        for attribute in (self._attribute, self._cost.attribute):
            low, high = capabilities.sensitivities[attribute.name].usual_range
            is_outside = (attribute.values < low) | (attribute.values > high)
            weights = self._choices.weight[:, None] * attribute.enters
            if (weights * is_outside).sum() > weights.sum() / 2:
                detail = (
                    f"Most of these rows have '{attribute.name}' outside {low:g} to {high:g}, near the edge of the "
                    "training data. Slopes there are unreliable, and can be a fifth too low."
                )
                problems.append(Problem("near_the_edge", detail))
        return problems

    def _method(self) -> str:
        query = self._query
        numerator = self._attribute.in_words if isinstance(self._attribute, Jump) else f"dV/d{query.attribute}"
        text = (
            f"{self._rule.factor:g} x ({numerator}) / ({query.divisor_in_words()}) for each task, alternative and "
            f"draw, where dV/d{query.cost} is below {self._cost.limit_in_words()}. Quantiles show the spread over "
            "that part of the population, not the uncertainty of the estimate."
        )
        if not self._cost.avoids_zero:
            text += (
                f" This model does not keep dV/d{query.cost} away from zero, so the plain mean does not exist and the "
                "mean of the defined part depends on the threshold. Prefer the median."
            )
        return text
