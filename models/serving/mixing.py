"""The logit's probabilities and logsums from the graph's `base`, `loadings`, `factors` and `log_weights`.

The graph can do this too, for callers that have nothing else. In float64, NumPy does it three times as fast.
"""

from functools import lru_cache

import numpy as np

PARTS = ("base", "loadings", "factors", "log_weights")
MIXED = frozenset({"probabilities", "logsums", "probabilities_by_draw", "logsums_by_draw", "substitutes"})
_SAFE = 1e100  # totals between this and its inverse have lost nothing
_SAFE_GAP = 300  # between bases, likewise


def mix(wanted: tuple[str, ...], available: np.ndarray, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """exp(V) is `scale` x `odds`: the base less the best one, and the random part less the first alternative's.

    With no `log_weights`, the draws weigh the same.
    """
    base, loadings, factors = parts["base"], parts["loadings"], parts["factors"]
    weights = np.exp(parts["log_weights"])[:, None] if "log_weights" in parts else _equal(factors.shape[2])  # [B,1,R]
    with np.errstate(all="ignore"):
        base, slopes = np.where(available, base, -np.inf), loadings[:, :1]
        base, gaps = base - (level := base.max(axis=1, keepdims=True)), (loadings - slopes) * available[..., None]
        scale, odds, shift = np.exp(base), np.empty((*base.shape, factors.shape[2])), None
        odds[:, 0], others = 1, odds[:, 1:]
        np.exp(np.matmul(gaps[:, 1:], factors, out=others), out=others)
        total = scale[:, None] @ odds  # [N,1,R]
        finite = np.where(available, base, 0)
        if not _is_safe(total, finite, None):  # redo those tasks, with each draw shifted by its own best
            extreme, shift = ~_is_safe(total[:, 0], finite, 1), np.zeros_like(total)
            utilities = gaps[extreme] @ (factors[extreme] if len(factors) > 1 else factors)
            utilities += base[extreme, :, None]
            shift[extreme] = best = utilities.max(axis=1, keepdims=True)
            odds[extreme] = shifted = np.exp(utilities - best)
            scale[extreme], total[extreme] = 1, shifted.sum(axis=1, keepdims=True)

        found = {}
        if "probabilities" in wanted:
            found["probabilities"] = scale * np.vecdot(odds, weights / total)
        if "probabilities_by_draw" in wanted or "substitutes" in wanted:
            odds *= 1 / total
            found["probabilities_by_draw"] = np.multiply(odds, scale[..., None], out=odds)
            found["substitutes"] = odds[:, :, None]
        if "logsums" in wanted or "logsums_by_draw" in wanted:
            logs = np.log(total, out=total) if shift is None else np.log(total) + shift
            if "logsums" in wanted:
                first = np.vecdot(slopes[:, 0], np.vecdot(factors, weights))
                found["logsums"] = (np.vecdot(logs, weights) + level)[:, 0] + first
            if "logsums_by_draw" in wanted:
                found["logsums_by_draw"] = (logs + slopes @ factors)[:, 0] + level
    return found


@lru_cache(maxsize=16)
def _equal(count: int) -> np.ndarray:
    return np.full((1, 1, count), 1 / count)


def _is_safe(total: np.ndarray, base: np.ndarray, axis: int | None) -> np.ndarray:
    return (total.max(axis) < _SAFE) & (total.min(axis) > 1 / _SAFE) & (base.min(axis) > -_SAFE_GAP)
