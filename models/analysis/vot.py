"""Value of time: (dV/dtime) / (dV/dcost) for each task, alternative and draw.

A ratio whose denominator can reach zero has no mean (Daly, Hess and Ortuzar, 2023), so it is reported where it
is defined, with the weight of every group that this leaves out.
"""

from collections import Counter
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..data.choices import Choices
from ..errors import InputError, suggest
from ..manifest import Record
from ..spec.labels import label_key
from .distribution import Distribution, Spread
from .engine import Engine
from .population import Answer, listed_alternatives, read_population, warnings_for
from .predict import run_on_all
from .profiles import Profiles
from .segments import Segment, SummaryQuery, segments
from .slopes import find_attribute, own_slopes

_THRESHOLD = 0.05  # of the training population's median |dV/dcost|


class VotQuery(SummaryQuery):
    attribute: str = "time"
    cost: str = "cost"
    cost_of: str | None = None
    """Take dV/dcost from this alternative, which gives a free mode a value of time."""
    scale: Annotated[float, Field(gt=0, le=1e12)] = 1.0
    """Multiplies the ratio: 60 turns money per minute into money per hour."""
    threshold: Annotated[float, Field(ge=0)] | None = None
    """The ratio is defined where dV/dcost is below minus this. Left out, it comes with the model."""


class Undefined(Record):
    """Shares of the weight that have no value of time."""

    attribute_does_not_enter: float = 0.0
    cost_does_not_enter: float = 0.0
    cost_near_zero: float = 0.0
    cost_positive: float = 0.0
    no_derivative: float = 0.0


class Vot(Spread):
    """The figures describe the defined share."""

    weight: float
    share_defined: float
    undefined: Undefined


class VotSummary(Record):
    weight: float
    overall: Vot
    """Each task's weight is split over its alternatives by their choice probabilities."""
    alternatives: dict[str, Vot]
    """Each task counts in full for every alternative that it has available."""


class VotSegment(VotSummary, Segment):
    pass


class VotAnswer(VotSummary, Answer):
    threshold: float
    plain_mean_exists: bool
    method: str
    segments: list[VotSegment]


def value_of_time(engine: Engine, table: Any, query: VotQuery) -> VotAnswer:
    choices = read_population(engine, table, query)
    everyone, groups = np.arange(len(choices)), segments(choices, query.by)
    time, cost = (find_attribute(engine, choices, name) for name in (query.attribute, query.cost))
    sensitivity = engine.can.sensitivities[cost.name]
    safe = sensitivity.safe_denominator
    threshold = query.threshold
    if threshold is None:
        threshold = 0.0 if safe else _THRESHOLD * sensitivity.typical_slope

    probabilities = run_on_all(engine, choices, ("probabilities",))[0]
    time_slopes, cost_slopes = (own_slopes(engine, choices, everyone, attribute) for attribute in (time, cost))
    if query.cost_of is not None:
        cost_slopes = np.broadcast_to(_borrowed(engine, choices, cost_slopes, query.cost_of), time_slopes.shape)
    profiles = Profiles(engine, choices.context, np.stack([time_slopes, cost_slopes], axis=2))
    alternatives = listed_alternatives(choices)

    def summary(tasks: np.ndarray) -> dict[str, Any]:
        weight = choices.weight[tasks, None] * choices.available[tasks]
        cells = [weight * probabilities[tasks]]
        cells += [weight * (choices.grid.alternative[tasks] == code) for code in alternatives.values()]
        tallies = [_Tally(profiles, tasks, weights, time.enters[tasks]) for weights in cells]
        for chunk, values, draw_weights in profiles.draws(np.any([tally.weights for tally in tallies], axis=0)):
            ratios, reasons = _classify(values[:, 0] * query.scale, values[:, 1], threshold)
            for tally in tallies:
                tally.add(chunk, ratios, reasons, draw_weights)
        overall, *each = (tally.report(mean_exists=safe or threshold > 0) for tally in tallies)
        by_name = {name: found for name, found in zip(alternatives, each, strict=True) if found.weight}
        return {"weight": choices.weight[tasks].sum(), "overall": overall, "alternatives": by_name}

    return VotAnswer(
        **summary(everyone),
        threshold=threshold,
        plain_mean_exists=safe,
        method=_method(query, threshold, safe),
        segments=[VotSegment(group=group, **summary(tasks)) for group, tasks in groups],
        warnings=warnings_for(engine, choices),
    )


def _borrowed(engine: Engine, choices: Choices, slopes: np.ndarray, lender: str) -> np.ndarray:
    """One alternative's slopes, [N,1,F+1]; 0 in tasks where it is unavailable."""
    names = choices.grid.names
    codes = [code for code, name in enumerate(names) if label_key(name) == label_key(lender)]
    if not codes:
        raise InputError("unknown_alternative", f"cost_of: '{lender}' is not an alternative. {suggest(lender, names)}")
    return np.where((choices.grid.alternative == codes[0])[..., None], slopes, 0.0).sum(axis=1, keepdims=True)


_REASONS = ("defined", "cost_near_zero", "cost_positive", "cost_does_not_enter", "no_derivative")


def _classify(time: np.ndarray, cost: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's ratio, and its position in `_REASONS`."""
    reasons = (cost >= -threshold).astype(np.intp) + (cost > threshold)
    reasons[cost == 0] = _REASONS.index("cost_does_not_enter")
    reasons[~np.isfinite(time + cost)] = _REASONS.index("no_derivative")
    return np.divide(time, cost, out=np.zeros_like(time), where=reasons == 0), reasons


class _Tally:
    """The value of time over some weighted cells."""

    def __init__(self, profiles: Profiles, tasks: np.ndarray, cell_weights: np.ndarray, enters: np.ndarray) -> None:
        self.total = float(cell_weights.sum())
        self.weights = profiles.weights(tasks, cell_weights * enters)
        self.defined = Distribution()
        self.left_out = Counter({"attribute_does_not_enter": cell_weights[~enters].sum()})

    def add(self, chunk: np.ndarray, ratios: np.ndarray, reasons: np.ndarray, draw_weights: np.ndarray) -> None:
        own = np.flatnonzero(self.weights[chunk])
        weights, reasons = self.weights[chunk[own], None] * draw_weights[own], reasons[own]
        self.defined.add(ratios[own], weights * (reasons == 0))
        by_reason = np.bincount(reasons.ravel(), weights.ravel(), len(_REASONS))
        self.left_out.update(dict(zip(_REASONS[1:], by_reason[1:], strict=True)))

    def report(self, mean_exists: bool) -> Vot:
        spread = self.defined.spread(if_empty="The value of time is defined for nobody here; see 'undefined'.")
        if spread.mean is not None and not mean_exists:
            spread.mean = spread.sd = None
            spread.note = "With a threshold of 0 the mean does not exist, since dV/dcost comes arbitrarily near 0."
        whole = self.defined.weight + sum(self.left_out.values()) or 1.0
        undefined = Undefined(**{reason: weight / whole for reason, weight in self.left_out.items()})
        return Vot(**dict(spread), weight=self.total, share_defined=self.defined.weight / whole, undefined=undefined)


def _method(query: VotQuery, threshold: float, safe: bool) -> str:
    lender = f" of {query.cost_of}" if query.cost_of else ""
    text = (
        f"{query.scale:g} x (dV/d{query.attribute}) / (dV/d{query.cost}{lender}) for each task, alternative and "
        f"draw, where dV/d{query.cost} is below {-threshold or 0:.4g}. The figures show the spread over that "
        "part of the population, not the uncertainty of the estimate."
    )
    if safe:
        return text
    return (
        f"{text} This model does not keep dV/d{query.cost} away from zero, so the plain mean does not exist and "
        "the mean of the defined part depends on the threshold. Prefer the median."
    )
