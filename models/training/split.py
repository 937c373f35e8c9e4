"""Split tasks into training, validation and test parts. The same seed and shares give every family the same split."""

import numpy as np

from ..data.choices import Choices
from ..errors import InputError
from ..spec.estimation import HELD_OUT_SHARE
from ..spec.spec import Spec


def split_tasks(spec: Spec, choices: Choices, cluster: np.ndarray) -> dict[str, np.ndarray]:
    """Return the tasks of each part that has any, in the order train, validation, test.

    A held-out part's rule is a condition on tasks, or a share of the clusters. The test part takes its tasks first.
    Tasks that weigh nothing are in no part.
    """
    split = spec.estimation.split
    tasks = choices.tasks
    default_share = HELD_OUT_SHARE if spec.model.neural else 0.0
    cluster_count = int(cluster.max()) + 1
    shuffled_cluster = np.random.default_rng(spec.estimation.seed).permutation(cluster_count)[cluster]  # [N]

    parts = {}
    remaining = choices.weight > 0  # [N]
    clusters_taken = 0
    for name, given_rule in (("test", split.test), ("validation", split.validation)):
        field = f"estimation.split.{name}"
        rule = default_share if given_rule is None else given_rule
        if rule == 0:
            continue
        if isinstance(rule, str):
            selected = tasks.one_per_task(tasks.table.flags(rule, field), field)
        else:
            count = max(round(rule * cluster_count), 1)
            selected = (shuffled_cluster >= clusters_taken) & (shuffled_cluster < clusters_taken + count)
            clusters_taken += count
        parts[name] = np.flatnonzero(selected & remaining)
        if len(parts[name]) == 0:
            raise InputError("empty_split", f"{field} ({rule}) selects no task.")
        remaining &= ~selected

    if not remaining.any():
        raise InputError("empty_split", f"estimation.split leaves none of the {cluster_count:,} people to train on.")
    parts["train"] = np.flatnonzero(remaining)
    return {name: parts[name] for name in ("train", "validation", "test") if name in parts}
