"""The report on a ratio to the marginal utility of cost, for one weighted group of cells.

A ratio whose denominator can reach zero has no mean (Daly, Hess and Ortuzar, 2023), so it is described where it
is defined, with the weight of every group that this leaves out.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from ...stored.manifest import Record
from ...summaries.distribution import Distribution, Ranked, Spread
from ...summaries.intervals import SHARE
from ...summaries.shape import Polarisation
from .cost_evidence import CostEvidence
from .money import why_undefined

_OTHER_THRESHOLDS = (0.01, 0.025, 0.05, 0.1, 0.2)  # As shares of the typical |dV/dcost|.
_NOBODY = "It is defined for nobody here; see 'undefined'."
_NO_MEAN = "With a threshold of 0 the mean does not exist, since dV/dcost comes arbitrarily near 0."
_DOES_NOT_ENTER = "It does not enter here."


class Undefined(Record):
    """Shares of the weight that have no ratio."""

    attribute_does_not_enter: float
    cost_does_not_enter: float
    cost_near_zero: float
    cost_positive: float
    no_derivative: float
    class_apart: float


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

    estimated: ClassVar = Spread.estimated | {"share_defined": SHARE, "undefined": SHARE}
    ratios: ClassVar = {"mean", "sd", "median", "quantiles"}

    weight: float
    share_defined: float
    undefined: Undefined
    marginal_utilities: MarginalUtilities
    cost_slope: float | None
    """The mean dV/dcost, without any class that is apart. Its uncertainty shapes the intervals."""
    mean_at_thresholds: list[AtThreshold]
    tail: Tail | None
    """Null unless the mean is positive."""
    polarisation: Polarisation | None

    @property
    def denominator(self) -> float | None:
        return self.cost_slope


class RatioRule(NamedTuple):
    """How a ratio is formed, and what may be said of it."""

    factor: float  # The user's scale, with the ratio's sign.
    threshold: float
    typical_cost_slope: float
    mean_exists: bool
    no_shape_claim: str | None
    evidence: CostEvidence


class Ratios:
    """The ratio at each point of a cloud, sorted once for every group that weighs the points."""

    def __init__(
        self, attribute_slopes: np.ndarray, cost_slopes: np.ndarray, classes: np.ndarray, rule: RatioRule
    ) -> None:
        is_apart = rule.evidence.is_apart(classes)
        self._rule = rule
        has_derivative = np.isfinite(attribute_slopes) & np.isfinite(cost_slopes)
        self._undefined = why_undefined(cost_slopes, rule.threshold, has_derivative, is_apart)

        is_negative = has_derivative & ~is_apart & (cost_slopes < 0)
        is_defined = is_negative & (cost_slopes < -rule.threshold)
        self._ratios = np.zeros_like(cost_slopes)
        np.divide(attribute_slopes * rule.factor, cost_slopes, out=self._ratios, where=is_negative)
        self._defined_ratios = Ranked(np.where(is_defined, self._ratios, np.nan))
        self._is_divisor = has_derivative & ~is_apart & (cost_slopes != 0)
        self._divisors = cost_slopes[self._is_divisor]
        self._attribute_slopes = Ranked(attribute_slopes)
        self._cost_slopes = Ranked(np.where(cost_slopes == 0, np.nan, cost_slopes))

        self._other_thresholds = np.multiply(_OTHER_THRESHOLDS, rule.typical_cost_slope)
        self._thresholds_cleared = np.searchsorted(self._other_thresholds, np.where(is_negative, -cost_slopes, 0))

    def report(self, weights: np.ndarray, total_weight: float, weight_without_attribute: float) -> Ratio:
        """Describe one group. `weights` has one for each point, and leaves out the cells that lack the attribute."""
        defined = self._defined_ratios.weighted(weights)
        left_out = {reason: weights[points].sum() for reason, points in self._undefined.items()}
        left_out["attribute_does_not_enter"] = weight_without_attribute
        whole = defined.total + sum(left_out.values())

        spread = defined.spread(if_empty=_NOBODY)
        if defined.total and not self._rule.mean_exists:
            spread = spread.model_copy(update={"mean": None, "sd": None, "note": _NO_MEAN})
        return Ratio(
            **dict(spread),
            weight=total_weight,
            share_defined=defined.total / whole,
            undefined=Undefined(**{reason: weight / whole for reason, weight in left_out.items()}),
            marginal_utilities=MarginalUtilities(
                attribute=self._attribute_slopes.weighted(weights).spread(if_empty=_DOES_NOT_ENTER),
                cost=self._cost_slopes.weighted(weights).spread(if_empty=_DOES_NOT_ENTER),
            ),
            cost_slope=self._mean_divisor(weights),
            mean_at_thresholds=self._at_other_thresholds(weights, whole),
            tail=_tail(defined, spread.mean),
            polarisation=Polarisation.of(defined, self._rule.no_shape_claim) if defined.total else None,
        )

    def _mean_divisor(self, weights: np.ndarray) -> float | None:
        own_weights = weights[self._is_divisor]
        return float(np.average(self._divisors, weights=own_weights)) if own_weights.any() else None

    def _at_other_thresholds(self, weights: np.ndarray, whole: float) -> list[AtThreshold]:
        defined_weights = self._sum_beyond_each_threshold(weights)
        totals = self._sum_beyond_each_threshold(weights * self._ratios)
        return [
            AtThreshold(threshold=threshold, share_defined=weight / whole, mean=total / weight if weight else None)
            for threshold, weight, total in zip(self._other_thresholds, defined_weights, totals, strict=True)
        ]

    def _sum_beyond_each_threshold(self, values: np.ndarray) -> np.ndarray:
        clearing_exactly = np.bincount(self._thresholds_cleared, values, minlength=len(self._other_thresholds) + 1)
        clearing_at_least = clearing_exactly[::-1].cumsum()[::-1]
        return clearing_at_least[1:]


def _tail(ratios: Distribution, mean: float | None) -> Tail | None:
    if mean is not None and mean > 0:
        return Tail(top_1_percent=ratios.top_total(0.01) / mean, top_5_percent=ratios.top_total(0.05) / mean)
    return None
