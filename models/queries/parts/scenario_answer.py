"""What the answer to a scenario holds."""

from typing import ClassVar, Self

from ...serving.segments import Segment
from ...stored.manifest import Record
from ...summaries.intervals import SHARE, UNBOUNDED, Estimates
from .answer import Answer
from .welfare import Outcomes, Welfare


class Demand(Estimates):
    estimated: ClassVar = {"shares": SHARE, "totals": UNBOUNDED, "revenue": UNBOUNDED, "total_revenue": UNBOUNDED}

    shares: dict[str, float]
    totals: dict[str, float]
    """The weight that chooses each alternative."""
    revenue: dict[str, float]
    total_revenue: float


class Change(Estimates):
    """The scenario less the base."""

    estimated: ClassVar = {"points": UNBOUNDED, "totals": UNBOUNDED, "total_revenue": UNBOUNDED}

    points: dict[str, float]
    """Of each share, as a fraction."""
    totals: dict[str, float]
    total_revenue: float

    @classmethod
    def between(cls, base: Demand, scenario: Demand) -> Self:
        return cls(
            points={name: share - base.shares[name] for name, share in scenario.shares.items()},
            totals={name: total - base.totals[name] for name, total in scenario.totals.items()},
            total_revenue=scenario.total_revenue - base.total_revenue,
        )


class ScenarioSummary(Estimates):
    estimated: ClassVar = {"arc_elasticities": UNBOUNDED}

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
