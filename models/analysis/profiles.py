"""Marginal utilities over the draws, computed once for all the alternatives and tasks that share them."""

from collections.abc import Iterator

import numpy as np

from ..data.choices import Choices
from .distribution import Distribution
from .engine import Engine
from .population import distinct_rows
from .slopes import Attribute, own_slopes, per_draw


class Profiles:
    """Cells of the task-by-alternative grid with the same characteristics and slopes have the same profile."""

    def __init__(self, engine: Engine, context: np.ndarray, slopes: np.ndarray) -> None:
        """`slopes` is [N,J,Q,F+1], for Q quantities."""
        self._engine, cells = engine, slopes.shape[:2]
        shaping = [column.characteristic for column in engine.inputs.context]
        person = context[:, shaping].repeat(cells[1], axis=0)
        slopes = slopes.reshape(-1, *slopes.shape[2:])
        with np.errstate(over="ignore"):
            rounded = slopes.reshape(len(slopes), -1).astype(np.float32)  # drops the noise of differencing
        examples, kinds = distinct_rows(np.column_stack([person, rounded]))
        self._context, self._slopes, self._kinds = (
            context[examples // cells[1]],
            slopes[examples],
            kinds.reshape(cells),
        )

    def weights(self, tasks: np.ndarray, cell_weights: np.ndarray) -> np.ndarray:
        """Each profile's weight, from the weights [N,J] of the tasks' cells."""
        return np.bincount(self._kinds[tasks].ravel(), cell_weights.ravel(), len(self._slopes))

    def draws(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of the `wanted` profiles: their numbers [U], values [U,Q,R] and draws' weights [U,R]."""

        def work(chunk: np.ndarray, draws: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            factors, log_weights = self._engine.tastes(("factors", "log_weights"), self._context[chunk], draws)
            with np.errstate(invalid="ignore"):
                return chunk, per_draw(self._slopes[chunk], factors), np.exp(log_weights)

        if wanted.any():
            yield from self._engine.in_turns(work, np.flatnonzero(wanted))

    def distribution(self, weights: np.ndarray) -> Distribution:
        """Of the first quantity, where it is finite."""
        found = Distribution()
        for chunk, values, draw_weights in self.draws(weights > 0):
            found.add(values[:, 0], weights[chunk, None] * draw_weights * np.isfinite(values[:, 0]))
        return found


def marginal_utility(engine: Engine, choices: Choices, tasks: np.ndarray, attribute: Attribute) -> Profiles:
    return Profiles(engine, choices.context[tasks], own_slopes(engine, choices, tasks, attribute)[:, :, None])
