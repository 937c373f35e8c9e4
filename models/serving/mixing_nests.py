"""The nested link's outputs, from the graph's utilities and its tree. `links/nested.py` has the definition.

    odds of a leaf  = exp((V_j + log alpha) / lambda)
    total of a nest = sum of its children's odds
    odds of a nest  = total ** (lambda / parent's lambda)

The graph works in logarithms, which no utility can upset. This is several times as fast, and declines where odds
would underflow. Shapes: N tasks, J alternatives, L leaves for each, C nests with the root, R draws.
"""

import numpy as np

from .mixing import draw_weights

TREE = ("leaf_nests", "log_allocations", "lambdas", "parents")
_SMALLEST_TOTAL = 1e-250


@np.errstate(all="ignore")
def mix_nests(
    wanted: tuple[str, ...], available: np.ndarray, parts: dict[str, np.ndarray]
) -> dict[str, np.ndarray] | None:
    """Return the wanted outputs that are in `MIXED`, or None if only the graph can give them."""
    lambdas = parts["lambdas"][0]  # [C]
    parents = parts["parents"][0]  # [C]
    nests = parts["leaf_nests"]  # [N,J,L]
    tasks, slots, leaves = nests.shape
    allocations = np.exp(parts["log_allocations"]) * available[..., None]
    is_in_nest = (nests[..., None] == np.arange(len(lambdas))) & (allocations[..., None] > 0)  # [N,J,L,C]
    membership = is_in_nest.reshape(tasks, slots * leaves, -1).astype(float)  # [N,JL,C]

    utilities = np.where(available[..., None], parts["base"][..., None] + parts["loadings"] @ parts["factors"], -np.inf)
    highest = utilities.max(axis=1, keepdims=True)  # [N,1,R]
    odds = (utilities - highest)[:, :, None] + np.log(allocations)[..., None]  # [N,J,L,R]
    odds /= lambdas[nests][..., None]
    np.exp(odds, out=odds)

    # Go up the tree for each nest's total and odds. A parent comes before its children.
    totals = membership.mT @ odds.reshape(tasks, slots * leaves, -1)  # [N,C,R]
    is_occupied = membership.any(axis=1)  # [N,C]
    of_nests = np.ones_like(totals)
    for nest in range(len(lambdas) - 1, 0, -1):
        of_nests[:, nest] = totals[:, nest] ** (lambdas[nest] / lambdas[parents[nest]])
        totals[:, parents[nest]] += of_nests[:, nest]
        is_occupied[:, parents[nest]] |= is_occupied[:, nest]
    totals[~is_occupied] = 1
    if not (is_occupied[:, 0].all() and totals.min() > _SMALLEST_TOTAL and totals.max() < 1 / _SMALLEST_TOTAL):
        return None

    # Come down again, turning each nest's odds into its probability.
    for nest in range(1, len(lambdas)):
        of_nests[:, nest] *= of_nests[:, parents[nest]] / totals[:, parents[nest]]
    odds *= (membership @ (of_nests / totals)).reshape(odds.shape)  # They are now the leaves' probabilities.

    weights = draw_weights(parts)  # [B,1,R]
    by_draw = odds.sum(axis=2)
    outputs = {"probabilities_by_draw": by_draw, "probabilities": np.vecdot(by_draw, weights)}
    if "logsums" in wanted or "logsums_by_draw" in wanted:
        outputs["logsums_by_draw"] = highest[:, 0] + np.log(totals[:, 0])
        outputs["logsums"] = np.vecdot(outputs["logsums_by_draw"], weights[:, 0])
    if "substitutes" in wanted:
        outputs["substitutes"] = _substitutes(is_in_nest.astype(float).mT @ odds, of_nests, lambdas, parents)
    return outputs


def _substitutes(through: np.ndarray, of_nests: np.ndarray, lambdas: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """`through` [N,J,C,R] is each alternative's probability as a leaf of each nest, and is changed in place."""
    for nest in range(len(lambdas) - 1, 0, -1):
        through[:, :, parents[nest]] += through[:, :, nest]
    closeness = np.abs(1 / lambdas - 1 / lambdas[parents])
    closeness[0] = 1
    through *= np.sqrt(closeness[:, None] / np.maximum(of_nests, np.finfo(float).tiny))[:, None]
    return through
