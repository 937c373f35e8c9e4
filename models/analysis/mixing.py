"""Probabilities and logsums from the graph's `base`, `loadings`, `factors` and `log_weights`.

The graph can do this too, for callers that have nothing else. In float64, NumPy does it three times as fast.
"""

import numpy as np

PARTS = ("base", "loadings", "factors", "log_weights")
MIXED = frozenset({"probabilities", "logsums", "probabilities_by_draw", "logsums_by_draw"})
_OVERFLOW = 1e300


def mix(wanted: tuple[str, ...], available: np.ndarray, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Utilities are taken less that of the alternative with the best base, so a total is never below 1."""
    base, loadings, factors, log_weights = (parts[name] for name in PARTS)
    with np.errstate(all="ignore"):
        base = np.where(available, base, -np.inf)
        level, slopes = base.max(axis=1, keepdims=True), loadings[np.arange(len(base)), base.argmax(axis=1), None]
        base, gaps = base - level, (loadings - slopes) * available[..., None]
        scale, odds, shift = np.exp(base), gaps @ factors, None
        total = scale[:, None] @ np.exp(odds, out=odds)  # [N,1,R]
        if not total.max() < _OVERFLOW:  # redo those tasks, with each draw shifted by its own best
            extreme, shift = ~(total.max(axis=(1, 2)) < _OVERFLOW), np.zeros_like(total)
            utilities = gaps[extreme] @ (factors[extreme] if len(factors) > 1 else factors) + base[extreme, :, None]
            shift[extreme] = best = utilities.max(axis=1, keepdims=True)
            odds[extreme] = shifted = np.exp(utilities - best)
            scale[extreme], total[extreme] = 1, shifted.sum(axis=1, keepdims=True)

        weights, found = np.exp(log_weights)[..., None], {}
        if "probabilities" in wanted:
            found["probabilities"] = scale * (odds @ (weights.mT / total).mT)[..., 0]
        if "probabilities_by_draw" in wanted:
            odds *= scale[..., None]
            found["probabilities_by_draw"] = np.multiply(odds, 1 / total, out=odds)
        if "logsums" in wanted or "logsums_by_draw" in wanted:
            logs = np.log(total, out=total) if shift is None else np.log(total) + shift
            if "logsums" in wanted:
                found["logsums"] = (logs @ weights + slopes @ (factors @ weights))[:, 0, 0] + level[:, 0]
            if "logsums_by_draw" in wanted:
                found["logsums_by_draw"] = (logs + slopes @ factors)[:, 0] + level
    return found
