"""What analysis needs to know about a fitted family. It is stored, so that no request changes it."""

import numpy as np

from ...data.choices import Choices
from ...data.counting import count_distinct, ranked
from ...errors import Problem
from ...families.base import Family
from ...serving.engine import Engine
from ...serving.slopes import find_attribute, own_slopes, per_draw
from ...spec.labels import column_key
from ...spec.spec import EVERY
from ...stored.manifest import Capabilities, Sensitivity
from ...summaries.distribution import Ranked
from ...training.prepare import Training
from ..choice_model import ChoiceModel

_SAMPLED_TASKS, _SAMPLED_CELLS = 256, 1024
_SAMPLED_DRAWS = 128
_RANGE_CELLS = 100_000
_TASKS_FOR_SHAPE = 3  # per person


def capabilities(model: ChoiceModel, training: Training) -> Capabilities:
    family = model.family
    thin = shape_warnings(family, training)
    assumed = None if family.learns_shape else "This model's form sets the shape, so its peaks are no finding."
    return Capabilities(
        link=model.link.name,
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
    each = len(people) / count_distinct(people)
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
    random, slots = np.random.default_rng(0), choices.available.shape[1]
    sampled = random.choice(train, min(len(train), _RANGE_CELLS // slots), replace=False, shuffle=False)
    shaping = {column_key(column.name) for column in engine.inputs.context if column.characteristic}
    for name in engine.inputs.nudges:
        if not (readers := training.design.readers(name)) or column_key(name) in shaping:
            continue
        attribute = find_attribute(engine, choices, name)
        cells = np.argwhere(attribute.enters[tasks])
        task, slot = cells[random.permutation(len(cells))[:_SAMPLED_CELLS]].T
        slope = own_slopes(engine, choices, tasks, attribute)[task, slot, None]
        seen = np.sort(attribute.values.take(sampled, axis=0)[attribute.enters.take(sampled, axis=0)])
        low, high = seen[[len(seen) // 20, -1 - len(seen) // 20]] if len(seen) else (0, 0)
        found[name] = Sensitivity(
            typical_slope=_median_size(engine, choices, tasks[task], slope),
            safe_denominator=_is_safe(family, readers),
            usual_range=(low, high),
        )
    return found


def _median_size(engine: Engine, choices: Choices, tasks: np.ndarray, slope: np.ndarray) -> float:
    """Of the slopes [N,1,F+1] that are not zero, over the draws of the task of each."""
    sizes, weights = np.abs(slope[..., -1]), np.ones(len(tasks))
    if slope[..., :-1].any():
        distinct, row = ranked(tasks)
        drawn = engine.run(("factors", "log_weights"), choices, distinct)
        factors, log_weights = (values[row, ..., :_SAMPLED_DRAWS] for values in drawn)
        with np.errstate(invalid="ignore"):
            sizes, weights = np.abs(per_draw(slope, factors)), np.exp(log_weights)
    spread = Ranked(sizes.ravel()).weighted(weights.ravel() * (sizes.ravel() > 0))
    return spread.quantiles((0.5,))[0] if spread.total else 0.0


def _is_safe(family: Family, readers: list[tuple[str, str]]) -> bool:
    """In each utility, the slope comes from coefficients that do not vary, or from one that cannot near zero."""
    by_utility = [{coefficient for coefficient, target in readers if target in (own, EVERY)} for _, own in readers]
    return family.is_linear and all(
        found <= family.nonrandom or (len(found) == 1 and found <= family.safe_denominators) for found in by_utility
    )
