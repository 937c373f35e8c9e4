"""What a value of time needs to know about each possible cost attribute. It is stored, so no request changes it."""

import numpy as np

from ..analysis.distribution import weighted_quantiles
from ..analysis.engine import Engine
from ..analysis.slopes import find_attribute, own_slopes, per_draw
from ..data.training import Training
from ..families.base import Family
from ..manifest import Sensitivity
from ..spec.labels import column_key
from ..spec.spec import EVERY

_SAMPLED_TASKS = 256
_SAMPLED_DRAWS = 128


def sensitivities(engine: Engine, family: Family, training: Training) -> dict[str, Sensitivity]:
    choices, train, found = training.choices, training.parts["train"], {}
    train = train[np.argsort(training.person[train], kind="stable")]
    passed = np.cumsum(choices.weight[train])
    tasks = train[np.searchsorted(passed, passed[-1] * (np.arange(_SAMPLED_TASKS) + 0.5) / _SAMPLED_TASKS)]
    factors, log_weights = (
        values[..., :_SAMPLED_DRAWS] for values in engine.run(("factors", "log_weights"), choices, tasks)
    )
    shaping = {column_key(column.name) for column in engine.inputs.context if column.characteristic}
    for name in engine.inputs.nudges:
        if not (readers := training.design.readers(name)) or column_key(name) in shaping:
            continue
        with np.errstate(invalid="ignore"):
            sizes = np.abs(per_draw(own_slopes(engine, choices, tasks, find_attribute(engine, choices, name)), factors))
        weights = np.exp(log_weights)[:, None] * (sizes > 0) * np.isfinite(sizes)
        counted = weights > 0
        median = weighted_quantiles(sizes[counted], weights[counted], np.array([0.5]))[0] if counted.any() else 0.0
        found[name] = Sensitivity(typical_slope=median, safe_denominator=_is_safe(family, readers))
    return found


def _is_safe(family: Family, readers: list[tuple[str, str]]) -> bool:
    """In each utility, the slope comes from coefficients that do not vary, or from one that cannot near zero."""
    by_utility = [{coefficient for coefficient, target in readers if target in (own, EVERY)} for _, own in readers]
    return family.is_linear and all(
        found <= family.steady or (len(found) == 1 and found <= family.safe_denominators) for found in by_utility
    )
