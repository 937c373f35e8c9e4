"""Let tasks take turns with balanced parts of the draws, where a rough sum over many tasks will do.

Between them the tasks use every draw, so most of each one's simulation error cancels from the sum.
"""

from collections.abc import Iterator

import numpy as np

from ...serving.engine import Engine
from ...serving.profiles import power_of_two_within

_FEWEST_TASKS = 8  # In one turn.
_FEWEST_DRAWS = 16  # For one task.


def turn_count(engine: Engine, tasks: np.ndarray, wanted: float) -> int:
    """Return a power of two that is no more than `wanted`, and leaves each turn enough tasks and draws."""
    possible = min(engine.prediction_draws / _FEWEST_DRAWS, len(tasks) / _FEWEST_TASKS)
    return power_of_two_within(min(wanted, possible))


def in_turns(engine: Engine, tasks: np.ndarray, turns: int) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Yield each turn's tasks, and what to give the graph for them. A single turn leaves the engine its own draws."""
    if turns == 1:
        yield tasks, {}
        return
    noise = engine.noise(engine.prediction_draws)
    for turn, part in enumerate(np.split(noise, turns, axis=1)):
        yield tasks[turn::turns], {"draws": np.ascontiguousarray(part)}
