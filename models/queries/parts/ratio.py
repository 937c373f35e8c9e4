"""The report on a ratio to the marginal utility of cost, for one weighted group of cells.

A ratio whose denominator can reach zero has no mean (Daly, Hess and Ortuzar, 2023), so it is described where it
is defined, with the weight of every group that this leaves out.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from ...stored.manifest import Record
from ...summaries.distribution import Ranked, Spread
from ...summaries.shape import Polarisation
from .money import why_undefined

_OTHER_THRESHOLDS = (0.01, 0.025, 0.05, 0.1, 0.2)  # of the typical |dV/dcost|
_NOBODY = "It is defined for nobody here; see 'undefined'."


class Undefined(Record):
    """Shares of the weight that have no ratio."""

    attribute_does_not_enter: float
    cost_does_not_enter: float
    cost_near_zero: float
    cost_positive: float
    no_derivative: float


class MarginalUtilities(Record):
    attribute: Spread
    cost: Spread


class AtThreshold(Record):
    threshold: float
    share_defined: float
    mean: float | None


class Tail(Record):
    """The share of the mean that the people with the highest values carry."""

    top_1_percent: float
    top_5_percent: float


class Ratio(Spread):
    """The figures describe the defined share."""

    estimated: ClassVar = (*Spread.estimated, "share_defined", "undefined")

    weight: float
    share_defined: float
    undefined: Undefined
    marginal_utilities: MarginalUtilities
    mean_at_thresholds: list[AtThreshold]
    tail: Tail | None
    """Null unless the mean is positive."""
    polarisation: Polarisation | None


class Rule(NamedTuple):
    factor: float  # the user's scale, with the ratio's sign
    threshold: float
    typical_cost: float
    mean_exists: bool
    no_shape_claim: str | None


class Ratios:
    """Each point's numerator and denominator, prepared once for every group that weighs them."""

    def __init__(self, attribute: np.ndarray, cost: np.ndarray, rule: Rule) -> None:
        self._rule = rule
        known = np.isfinite(attribute) & np.isfinite(cost)
        self._reasons = why_undefined(cost, rule.threshold, known)
        negative = known & (cost < 0)
        self._ratio = np.divide(attribute * rule.factor, cost, out=np.zeros_like(cost), where=negative)
        self._defined = Ranked(np.where(negative & (cost < -rule.threshold), self._ratio, np.nan))
        self._marginal = Ranked(attribute), Ranked(np.where(cost == 0, np.nan, cost))
        self._thresholds = np.multiply(_OTHER_THRESHOLDS, rule.typical_cost)
        self._cleared = np.searchsorted(self._thresholds, np.where(negative, -cost, 0))  # how many of them

    def report(self, weights: np.ndarray, total: float, without_attribute: float) -> Ratio:
        defined, rule = self._defined.weighted(weights), self._rule
        left_out = {name: weights[points].sum() for name, points in self._reasons.items()}
        left_out["attribute_does_not_enter"] = without_attribute
        whole = defined.total + sum(left_out.values())
        spread, tail = defined.spread(_NOBODY), None
        if spread.mean is not None and not rule.mean_exists:
            spread.mean = spread.sd = None
            spread.note = "With a threshold of 0 the mean does not exist, since dV/dcost comes arbitrarily near 0."
        if spread.mean is not None and spread.mean > 0:
            top_1, top_5 = (defined.top_total(share) / spread.mean for share in (0.01, 0.05))
            tail = Tail(top_1_percent=top_1, top_5_percent=top_5)
        attribute, cost = (ranked.weighted(weights).spread("It does not enter here.") for ranked in self._marginal)
        return Ratio(
            **dict(spread),
            weight=total,
            share_defined=defined.total / whole,
            undefined=Undefined(**{name: weight / whole for name, weight in left_out.items()}),
            marginal_utilities=MarginalUtilities(attribute=attribute, cost=cost),
            mean_at_thresholds=self._at_thresholds(weights, whole),
            tail=tail,
            polarisation=Polarisation.of(defined, rule.no_shape_claim) if defined.total else None,
        )

    def _at_thresholds(self, weights: np.ndarray, whole: float) -> list[AtThreshold]:
        size = len(self._thresholds) + 1
        masses, sums = (
            np.bincount(self._cleared, values, size)[::-1].cumsum()[::-1][1:]
            for values in (weights, weights * self._ratio)
        )
        return [
            AtThreshold(threshold=threshold, share_defined=mass / whole, mean=total / mass if mass else None)
            for threshold, mass, total in zip(self._thresholds, masses, sums, strict=True)
        ]
