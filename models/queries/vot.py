"""Value of time, (dV/dtime) / (dV/dcost), and willingness to pay, its negative, for each task, alternative and draw."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from ..data.choices import Choices
from ..errors import Problem
from ..serving.engine import Engine
from ..serving.population import listed_alternatives, read_population, warnings_for
from ..serving.profiles import Profiles
from ..serving.segments import Segment, SummaryQuery, segments
from ..serving.slopes import Attribute, Jump, find_attribute, own_slopes
from ..serving.tastes import Tastes
from ..stored.manifest import Notice, Record
from .parts.answer import Answer, with_intervals
from .parts.money import NEAR_ZERO, CostSlope, Money, Scale
from .parts.ratio import Ratio, Ratios, Rule
from .parts.reversal import CLEAR, Reversal, characteristic_groups, reversal
from .predict import weighting_shares


class RatioOptions(Money):
    attribute: str = "time"
    scale: Scale = 1.0
    """Multiplies the ratio: 60 turns money per minute into money per hour."""


class VotQuery(RatioOptions, SummaryQuery):
    pass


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
    method: str
    segments: list[RatioSegment]


def value_of_time(engine: Engine, table: Any, query: VotQuery) -> RatioAnswer:
    choices = read_population(engine, table, query)
    return _Question(engine, choices, query, find_attribute(engine, choices, query.attribute), 1).answer()


def willingness_to_pay(engine: Engine, table: Any, query: WtpQuery) -> RatioAnswer:
    choices = read_population(engine, table, query)
    if query.from_ is None or query.to is None:
        attribute = find_attribute(engine, choices, query.attribute)
    else:
        attribute = Jump(engine, choices, query.attribute, query.from_, query.to)
    return _Question(engine, choices, query, attribute, -1).answer()


def ratio_profiles(engine: Engine, choices: Choices, attribute: Attribute | Jump, cost: CostSlope) -> Profiles:
    """The numerator and the denominator of every cell."""
    if isinstance(attribute, Jump):
        numerator = attribute.differences(engine)
    else:
        numerator = own_slopes(engine, choices, np.arange(len(choices)), attribute)
    denominator = np.broadcast_to(cost.slopes(engine), numerator.shape)
    return Profiles.of_cells(Tastes(engine, choices), np.stack([numerator, denominator], axis=2))


class _Question:
    """What stays the same from one replicate to the next."""

    def __init__(
        self, engine: Engine, choices: Choices, query: VotQuery, attribute: Attribute | Jump, sign: int
    ) -> None:
        self.engine, self.choices, self.query, self.attribute, self.sign = engine, choices, query, attribute, sign
        self.cost = CostSlope(engine, choices, query)
        self.segments, self.groups = segments(choices, query.by), characteristic_groups(choices)
        cost = self.cost
        self.rule = Rule(
            sign * query.scale, cost.threshold, cost.typical, cost.mean_exists, engine.capabilities.no_shape_claim
        )

    def answer(self) -> RatioAnswer:
        answer = with_intervals(self.engine, self._estimate, self.query.uncertainty)
        answer.warnings = warnings_for(self.engine, self.choices) + Notice.of(self._near_the_edge())
        return answer.with_method(self.engine, self.query)

    def _estimate(self, engine: Engine) -> RatioAnswer:
        choices, everyone = self.choices, np.arange(len(self.choices))
        shares = weighting_shares(engine, choices)
        profiles = ratio_profiles(engine, choices, self.attribute, self.cost)
        return RatioAnswer(
            **self._summary(profiles, shares, everyone),
            threshold=self.rule.threshold,
            plain_mean_exists=self.cost.safe,
            method=self._method(),
            segments=[
                RatioSegment(group=group, **self._summary(profiles, shares, tasks)) for group, tasks in self.segments
            ],
        )

    def _summary(self, profiles: Profiles, shares: np.ndarray, tasks: np.ndarray) -> dict[str, Any]:
        choices, enters = self.choices, self.attribute.enters[tasks]
        in_full = choices.weight[tasks, None] * choices.available[tasks]
        split, cloud = in_full * shares[tasks], profiles.cloud(profiles.weights(tasks, in_full))
        attribute, cost = cloud.values(0), cloud.values(1)
        ratios = Ratios(attribute.ravel(), cost.ravel(), self.rule)

        def report(cells: np.ndarray) -> Ratio:
            weights = profiles.weights(tasks, cells * enters)
            own = profiles.covering(weights, cloud)
            own_ratios = ratios if own is cloud else Ratios(own.values(0).ravel(), own.values(1).ravel(), self.rule)
            return own_ratios.report(own.weights(weights).ravel(), cells.sum(), cells[~enters].sum())

        def beyond(values: np.ndarray, limit: float) -> np.ndarray:
            """The part of each task's weight whose values are above the limit."""
            by_profile = np.zeros(len(profiles.slopes))
            by_profile[cloud.members] = (cloud.shares * (values > limit)).sum(axis=1)
            return (by_profile[profiles.of_cell[tasks]] * split * enters).sum(axis=1)

        each = (
            (name, in_full * (choices.grid.alternative[tasks] == code))
            for name, code in listed_alternatives(choices).items()
        )
        return {
            "weight": choices.weight[tasks].sum(),
            "overall": report(split),
            "alternatives": {name: report(cells) for name, cells in each if cells.any()},
            "sign_reversed": self._reversals(tasks, attribute, cost, beyond),
        }

    def _reversals(
        self, tasks: np.ndarray, attribute: np.ndarray, cost: np.ndarray, beyond: Callable[..., np.ndarray]
    ) -> dict[str, Reversal]:
        capabilities, weight = self.engine.capabilities, self.choices.weight[tasks]
        slopes = {"cost": (cost, self.rule.threshold, self.rule.typical_cost)}
        if self.sign > 0:
            typical = capabilities.sensitivities[self.attribute.name].typical_slope
            slopes["attribute"] = attribute, NEAR_ZERO * typical, typical
        return {
            name: reversal(
                self.groups,
                tasks,
                weight,
                beyond(values, near),
                beyond(values, max(near, CLEAR * typical)),
                capabilities.free_signs,
            )
            for name, (values, near, typical) in slopes.items()
        }

    def _near_the_edge(self) -> list[Problem]:
        """A network's slope flattens where the training data thins out."""
        if self.engine.capabilities.coefficients or isinstance(self.attribute, Jump):
            return []
        problems = []
        for name, values, enters in (self.attribute, self.cost.attribute):
            low, high = self.engine.capabilities.sensitivities[name].usual_range
            weights = self.choices.weight[:, None] * enters
            if (weights * ((values < low) | (values > high))).sum() > weights.sum() / 2:
                detail = (
                    f"Most of these rows have '{name}' outside {low:g} to {high:g}, near the edge of the training "
                    "data. Slopes there are unreliable, and can be a fifth too low."
                )
                problems.append(Problem("near_the_edge", detail))
        return problems

    def _method(self) -> str:
        query, cost = self.query, f"dV/d{self.query.cost}"
        top = self.attribute.in_words if isinstance(self.attribute, Jump) else f"dV/d{query.attribute}"
        text = (
            f"{self.rule.factor:g} x ({top}) / ({cost}{f' of {query.cost_of}' if query.cost_of else ''}) for each "
            f"task, alternative and draw, where {cost} is below {-self.rule.threshold or 0:.4g}. Quantiles show the "
            "spread over that part of the population, not the uncertainty of the estimate."
        )
        if self.cost.safe:
            return text
        return (
            f"{text} This model does not keep {cost} away from zero, so the plain mean does not exist and the mean "
            "of the defined part depends on the threshold. Prefer the median."
        )
