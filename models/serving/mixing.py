"""The logit's probabilities and logsums, from the graph's `base`, `loadings`, `factors` and `log_weights`.

    V_jr = base_j + loadings_j @ factors_r
    P_jr = exp(V_jr) / sum_i exp(V_ir)        logsum_r = log sum_i exp(V_ir)

The graph can do this too, for callers that have nothing else. In float64, NumPy does it three times as fast.

Shapes: N tasks, J alternatives, F factors, R draws. B is N, or 1 where all tasks share their draws.
"""

from functools import lru_cache

import numpy as np

MIXED = frozenset({"probabilities", "logsums", "probabilities_by_draw", "logsums_by_draw", "substitutes"})

# Within these bounds, nothing is lost to overflow or underflow.
_LARGEST_TOTAL = 1e100
_SMALLEST_TOTAL = 1 / _LARGEST_TOTAL
_LOWEST_BASE_GAP = -300


@np.errstate(all="ignore")
def mix(wanted: tuple[str, ...], available: np.ndarray, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the wanted outputs that are in `MIXED`."""
    factors = parts["factors"]  # [B,F,R]
    weights = draw_weights(parts)  # [B,1,R]

    # Only differences in utility matter. Measure the base from the best one, and the loadings from the first.
    base = np.where(available, parts["base"], -np.inf)  # [N,J]
    best_base = base.max(axis=1, keepdims=True)  # [N,1]
    first_loadings = parts["loadings"][:, :1]  # [N,1,F]
    loading_gaps = (parts["loadings"] - first_loadings) * available[..., None]  # [N,J,F]
    softmax = _Softmax(base - best_base, loading_gaps, factors, available)

    outputs = {}
    if "probabilities" in wanted:
        outputs["probabilities"] = softmax.scale * np.vecdot(softmax.odds, weights / softmax.total)

    if "probabilities_by_draw" in wanted or "substitutes" in wanted:
        by_draw = softmax.odds  # The odds are not needed again, so their memory is reused.
        by_draw *= 1 / softmax.total
        by_draw *= softmax.scale[..., None]
        outputs["probabilities_by_draw"] = by_draw
        outputs["substitutes"] = by_draw[:, :, None]

    if "logsums" in wanted or "logsums_by_draw" in wanted:
        log_total = np.log(softmax.total, out=softmax.total)  # [N,1,R]
        if softmax.shift is not None:
            log_total += softmax.shift
        # A logsum needs the level of utility, so add back what the differences left out.
        if "logsums" in wanted:
            mean_of_first = np.vecdot(first_loadings[:, 0], np.vecdot(factors, weights))  # [N]
            outputs["logsums"] = (np.vecdot(log_total, weights) + best_base)[:, 0] + mean_of_first
        if "logsums_by_draw" in wanted:
            outputs["logsums_by_draw"] = (log_total + first_loadings @ factors)[:, 0] + best_base
    return outputs


def draw_weights(parts: dict[str, np.ndarray]) -> np.ndarray:
    """Return the draws' weights [B,1,R]. With no `log_weights` among the parts, they are equal."""
    if "log_weights" in parts:
        return np.exp(parts["log_weights"])[:, None]
    return _equal_weights(parts["factors"].shape[2])


class _Softmax:
    """The softmax of G = base_gaps + loading_gaps @ factors, in pieces that take few passes over the draws.

    exp(G_jr - shift_r) = scale_j * odds_jr, and total_r is their sum over the alternatives.
    """

    scale: np.ndarray  # [N,J]
    odds: np.ndarray  # [N,J,R]
    total: np.ndarray  # [N,1,R]
    shift: np.ndarray | None = None  # [N,1,R], or None where no task needs one

    def __init__(
        self, base_gaps: np.ndarray, loading_gaps: np.ndarray, factors: np.ndarray, available: np.ndarray
    ) -> None:
        self.scale = np.exp(base_gaps)
        self.odds = np.empty((*base_gaps.shape, factors.shape[2]))
        self.odds[:, 0] = 1  # The first alternative's loading gaps are 0.
        others = self.odds[:, 1:]
        np.matmul(loading_gaps[:, 1:], factors, out=others)
        np.exp(others, out=others)
        self.total = self.scale[:, None] @ self.odds

        available_gaps = np.where(available, base_gaps, 0)
        if not _is_safe(self.total, available_gaps, axis=None):
            extreme = ~_is_safe(self.total[:, 0], available_gaps, axis=1)
            self._redo_with_shift(extreme, base_gaps, loading_gaps, factors)

    def _redo_with_shift(
        self, extreme: np.ndarray, base_gaps: np.ndarray, loading_gaps: np.ndarray, factors: np.ndarray
    ) -> None:
        """Redo the `extreme` tasks [N], with each draw's utilities shifted by their own maximum."""
        if len(factors) > 1:
            factors = factors[extreme]
        utilities = loading_gaps[extreme] @ factors
        utilities += base_gaps[extreme, :, None]
        highest = utilities.max(axis=1, keepdims=True)
        odds = np.exp(utilities - highest)

        self.shift = np.zeros_like(self.total)
        self.shift[extreme] = highest
        self.scale[extreme] = 1
        self.odds[extreme] = odds
        self.total[extreme] = odds.sum(axis=1, keepdims=True)


@lru_cache(maxsize=16)
def _equal_weights(draws: int) -> np.ndarray:
    return np.full((1, 1, draws), 1 / draws)


def _is_safe(total: np.ndarray, base_gaps: np.ndarray, axis: int | None) -> np.ndarray:
    has_safe_totals = (total.max(axis) < _LARGEST_TOTAL) & (total.min(axis) > _SMALLEST_TOTAL)
    return has_safe_totals & (base_gaps.min(axis) > _LOWEST_BASE_GAP)
