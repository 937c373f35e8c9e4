"""Find who has a marginal utility of money that the data cannot tell from zero: a latent class, a segment, or all."""

from typing import NamedTuple

import numpy as np

from ...data.choices import Choices
from ...errors import Problem, some
from ...serving.engine import Engine
from ...serving.segments import in_words
from ...serving.slopes import per_draw
from ...serving.variations import variations
from ...stored.manifest import Record
from ...summaries.systematic import systematic_sample
from .answer import Segments
from .money import CostSlope

CLEAR_OF_ZERO = 2.58  # In standard errors.
_TASKS_PER_GROUP = 32


class ClassApart(Record):
    """A latent class that gets no figure in money, since dividing by its dV/dcost would give only noise."""

    number: int
    """From 1, as in the parameters' names."""
    share: float
    cost_slope: float
    std_error: float


class CostEvidence(NamedTuple):
    classes_apart: list[ClassApart]
    warnings: list[Problem]

    def is_apart(self, classes: np.ndarray) -> np.ndarray:
        """Say which of some draws' classes, numbered from 0, are apart."""
        return np.isin(classes + 1, [one.number for one in self.classes_apart])


def cost_evidence(engine: Engine, choices: Choices, cost: CostSlope, segments: Segments) -> CostEvidence:
    """Judge the mean of dV/dcost, on a sample of each group's tasks that have a cost."""
    weights = choices.weight * cost.attribute.enters.any(axis=1)
    if engine.replicates is None or not weights.any():
        return CostEvidence([], [])
    groups = [({}, np.arange(len(choices))), *segments]
    samples = [
        (group, systematic_sample(tasks, weights[tasks], _TASKS_PER_GROUP))
        for group, tasks in groups
        if weights[tasks].any()
    ]
    tasks, places = np.unique([tasks for _, tasks in samples], return_inverse=True)

    # The first axis is the estimates and then their variations. The others are groups, and classes.
    others, sampling = variations(engine)
    by_task = np.array([_by_class(one, choices, cost, tasks) for one in [engine, *others]])
    shares, weighted_slopes = by_task[:, :, places].mean(axis=3).swapaxes(0, 1)

    of_classes = weighted_slopes[:, 0] / np.maximum(shares[:, 0], np.finfo(float).tiny)
    class_errors = sampling.standard_error(of_classes[1:])
    is_apart = np.abs(of_classes[0]) < CLEAR_OF_ZERO * class_errors
    if (is_apart | (of_classes[0] >= 0)).all():  # With no class left, the whole model is what is weak.
        is_apart[:] = False
    apart = [
        ClassApart(number=c + 1, share=shares[0, 0, c], cost_slope=of_classes[0, c], std_error=class_errors[c])
        for c in np.flatnonzero(is_apart).tolist()
    ]

    means = weighted_slopes[..., ~is_apart].sum(axis=2) / shares[..., ~is_apart].sum(axis=2)
    weak = [
        f"{in_words(group)} (z = {mean / error:.1f})"
        for (group, _), mean, error in zip(samples, means[0], sampling.standard_error(means[1:]), strict=True)
        if abs(mean) < CLEAR_OF_ZERO * error
    ]
    return CostEvidence(apart, _warnings(cost.attribute.name, apart, weak))


def _by_class(engine: Engine, choices: Choices, cost: CostSlope, tasks: np.ndarray) -> np.ndarray:
    """Return each task's share in each class, and that times the class's mean dV/dcost, as [2,N,classes]."""
    slopes = np.nan_to_num(cost.slopes(engine, tasks), posinf=0, neginf=0)
    of_task = slopes.sum(axis=1, keepdims=True) / np.maximum(slopes.any(axis=2).sum(axis=1), 1)[:, None, None]
    factors, log_weights = engine.run(("factors", "log_weights"), choices, tasks)
    weights = np.exp(log_weights)  # [N,R]
    classes = np.broadcast_to(engine.classes_of(engine.prediction_noise()), weights.shape[1])
    is_in_class = classes[:, None] == np.arange(engine.classes)
    return np.stack([weights, weights * per_draw(of_task, factors)[:, 0]]) @ is_in_class


def _warnings(cost: str, apart: list[ClassApart], weak: list[str]) -> list[Problem]:
    problems = [
        Problem(
            "class_apart",
            f"Class {one.number}, which is {one.share:.0%} of the weight, may ignore '{cost}': its marginal utility is "
            f"{one.cost_slope:.2g} with an error of {one.std_error:.2g}. Figures in money leave it out.",
        )
        for one in apart
    ]
    if weak:
        detail = (
            f"The data can hardly tell the marginal utility of '{cost}' from zero for {some(weak)}, so a figure in "
            "money could be many times its estimate. Read its interval, which may be unbounded."
        )
        problems.append(Problem("weak_cost", detail))
    return problems
