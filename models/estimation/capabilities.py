"""What analysis needs to know about a fitted family. It is stored, so that no request changes it."""

import numpy as np

from ..analysis.distribution import Ranked
from ..analysis.engine import Engine
from ..analysis.slopes import find_attribute, own_slopes, per_draw
from ..data.training import Training
from ..errors import Problem
from ..families.base import Family
from ..manifest import Capabilities, Sensitivity
from ..spec.labels import column_key
from ..spec.spec import EVERY

_SAMPLED_TASKS = 256
_SAMPLED_DRAWS = 128
_RANGE_CELLS = 100_000
_TASKS_FOR_SHAPE = 3  # per person


def capabilities(family: Family, training: Training) -> Capabilities:
    thin = shape_warnings(family, training)
    assumed = None if family.learns_shape else "This model's form sets the shape, so its peaks are no finding."
    return Capabilities(
        noise=family.noise,
        equal_weights=family.has_equal_weights,
        logsum=family.has_logsum,
        separable=family.is_separable,
        coefficients=training.names.coefficients if family.is_linear else [],
        mixtures=family.mixture_shapes,
        extrapolates=not training.spec.model.neural,
        free_signs=family.learns_shape or not family.noise,
        no_shape_claim=thin[0].detail if thin else assumed,
    )


def shape_warnings(family: Family, training: Training) -> list[Problem]:
    people = training.person[training.parts["train"]]
    each = len(people) / len(np.unique(people))
    if not family.learns_shape or each >= _TASKS_FOR_SHAPE:
        return []
    detail = (
        f"With {each:.2g} choices per person, the data cannot support a claim about the shape of a distribution. "
        "Its peaks move from one seed to the next. Use its mean and spread."
    )
    return [Problem("shape_unsupported", detail)]


def sensitivities(engine: Engine, family: Family, training: Training) -> dict[str, Sensitivity]:
    choices, train, found = training.choices, training.parts["train"], {}
    train = train[np.argsort(training.person[train], kind="stable")]
    passed = np.cumsum(choices.weight[train])
    tasks = train[np.searchsorted(passed, passed[-1] * (np.arange(_SAMPLED_TASKS) + 0.5) / _SAMPLED_TASKS)]
    factors, log_weights = (
        values[..., :_SAMPLED_DRAWS] for values in engine.run(("factors", "log_weights"), choices, tasks)
    )
    sampled = np.random.default_rng(0).permutation(train)[: _RANGE_CELLS // choices.available.shape[1]]
    shaping = {column_key(column.name) for column in engine.inputs.context if column.characteristic}
    for name in engine.inputs.nudges:
        if not (readers := training.design.readers(name)) or column_key(name) in shaping:
            continue
        attribute = find_attribute(engine, choices, name)
        with np.errstate(invalid="ignore"):
            sizes = np.abs(per_draw(own_slopes(engine, choices, tasks, attribute), factors))
        slopes = Ranked(sizes.ravel()).weighted((np.exp(log_weights)[:, None] * (sizes > 0)).ravel())
        seen = attribute.values[sampled][attribute.enters[sampled]]
        low, high = np.quantile(seen, (0.05, 0.95)) if len(seen) else (0, 0)
        found[name] = Sensitivity(
            typical_slope=slopes.quantiles((0.5,))[0] if slopes.total else 0.0,
            safe_denominator=_is_safe(family, readers),
            usual_range=(low, high),
        )
    return found


def _is_safe(family: Family, readers: list[tuple[str, str]]) -> bool:
    """In each utility, the slope comes from coefficients that do not vary, or from one that cannot near zero."""
    by_utility = [{coefficient for coefficient, target in readers if target in (own, EVERY)} for _, own in readers]
    return family.is_linear and all(
        found <= family.steady or (len(found) == 1 and found <= family.safe_denominators) for found in by_utility
    )
