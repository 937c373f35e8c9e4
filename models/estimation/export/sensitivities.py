"""Measure how utility responds to each attribute, on a sample of the training tasks."""

import numpy as np

from ...data.choices import Choices
from ...data.counting import ranked
from ...data.design import PLUS
from ...families.base import Family
from ...serving.engine import Engine
from ...serving.slopes import Attribute, find_attribute, own_slopes, per_draw
from ...spec.labels import column_key
from ...spec.spec import EVERY
from ...stored.manifest import Sensitivity
from ...summaries.distribution import Ranked
from ...summaries.systematic import systematic_sample
from ...training.prepare import Training

# A typical slope is the median over at most this many tasks, cells and draws.
_SLOPE_TASKS = 256
_SLOPE_CELLS = 1024
_SLOPE_DRAWS = 128

_RANGE_CELLS = 100_000  # A usual range comes from at most this many cells.
_RANGE_TAIL = 20  # The range leaves out one value in this many at each end.


def sensitivities(engine: Engine, family: Family, training: Training) -> dict[str, Sensitivity]:
    """Return a sensitivity for each attribute that utility has a slope in."""
    choices = training.choices
    random = np.random.default_rng(0)
    train = training.parts["train"]
    train = train[np.argsort(training.person[train], kind="stable")]
    slope_tasks = systematic_sample(train, choices.weight[train], _SLOPE_TASKS)
    range_task_count = min(len(train), _RANGE_CELLS // choices.available.shape[1])
    range_tasks = random.choice(train, range_task_count, replace=False, shuffle=False)
    characteristics = {column_key(column.name) for column in engine.inputs.context if column.characteristic}

    by_attribute = {}
    for name in engine.inputs.nudges:
        readers = training.design.readers(name)
        if not readers or column_key(name) in characteristics:
            continue
        attribute = find_attribute(engine, choices, name)
        by_attribute[name] = Sensitivity(
            typical_slope=_typical_slope(engine, choices, attribute, slope_tasks, random),
            safe_denominator=_is_safe_denominator(family, readers),
            usual_range=_usual_range(attribute, range_tasks),
        )
    return by_attribute


def _typical_slope(
    engine: Engine, choices: Choices, attribute: Attribute, tasks: np.ndarray, random: np.random.Generator
) -> float:
    """Return the median size of the slopes that are not zero, over some cells of these tasks and their draws."""
    cells = np.argwhere(attribute.enters[tasks])
    rows, slots = cells[random.permutation(len(cells))[:_SLOPE_CELLS]].T
    slopes = own_slopes(engine, choices, tasks, attribute)[rows, slots, None]  # [cells,1,F+1], with the base's last

    varies_by_draw = slopes[..., :-1].any()
    if varies_by_draw:
        distinct_tasks, task_of_cell = ranked(tasks[rows])
        factors, log_weights = engine.run(("factors", "log_weights"), choices, distinct_tasks)
        with np.errstate(invalid="ignore"):
            sizes = np.abs(per_draw(slopes, factors[task_of_cell, ..., :_SLOPE_DRAWS])).ravel()
            weights = np.exp(log_weights[task_of_cell, ..., :_SLOPE_DRAWS]).ravel()
    else:
        sizes = np.abs(slopes[..., -1]).ravel()
        weights = np.ones(len(sizes))

    nonzero = Ranked(sizes).weighted(weights * (sizes > 0))
    if not nonzero.total:
        return 0.0
    (median,) = nonzero.quantiles((0.5,))
    return median


def _usual_range(attribute: Attribute, tasks: np.ndarray) -> tuple[float, float]:
    enters = attribute.enters.take(tasks, axis=0)
    values = np.sort(attribute.values.take(tasks, axis=0)[enters])
    if len(values) == 0:
        return 0, 0
    tail = len(values) // _RANGE_TAIL
    return values[tail], values[-1 - tail]


def _is_safe_denominator(family: Family, readers: list[tuple[str, str]]) -> bool:
    """In each utility, the slope must come from coefficients that do not vary, or from one that cannot near zero."""
    if not family.is_linear:
        return False
    for _, utility in readers:
        coefficients = {coefficient for coefficient, target in readers if target in (utility, EVERY)}
        none_varies = coefficients <= family.nonrandom | {PLUS}
        is_one_safe_coefficient = len(coefficients) == 1 and coefficients <= family.safe_denominators
        if not (none_varies or is_one_safe_coefficient):
            return False
    return True
