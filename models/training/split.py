"""Training, validation and test parts. The same seed and shares give every family the same split."""

import numpy as np

from ..data.choices import Choices
from ..errors import InputError
from ..spec.estimation import HELD_OUT_SHARE
from ..spec.spec import Spec


def split_tasks(spec: Spec, choices: Choices, cluster: np.ndarray) -> dict[str, np.ndarray]:
    """The tasks of each part that has any. Shares go by cluster, and tasks that weigh nothing are left out."""
    split, tasks = spec.estimation.split, choices.tasks
    clusters = int(cluster.max()) + 1
    rank = np.random.default_rng(spec.estimation.seed).permutation(clusters)[cluster]
    parts, remaining, taken = {}, choices.weight > 0, 0
    for name, rule in (("test", split.test), ("validation", split.validation)):
        if rule is None:
            rule = HELD_OUT_SHARE if spec.model.neural else 0.0
        if isinstance(rule, str):
            field = f"estimation.split.{name}"
            inside = tasks.one_per_task(tasks.table.flags(rule, field), field)
        else:
            count = max(round(rule * clusters), 1) if rule else 0
            inside, taken = (rank >= taken) & (rank < taken + count), taken + count
        if (inside & remaining).any():
            parts[name] = np.flatnonzero(inside & remaining)
        elif rule:
            raise InputError("empty_split", f"estimation.split.{name} ({rule}) selects no task.")
        remaining &= ~inside
    if not remaining.any():
        raise InputError("empty_split", f"estimation.split leaves none of the {clusters:,} people to train on.")
    return {"train": np.flatnonzero(remaining), **dict(reversed(parts.items()))}
