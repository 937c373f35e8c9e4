"""Check an exported graph against PyTorch, before anybody may use it."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from ...errors import FitError
from ...serving.engine import chunk_size
from ...serving.outputs import Outputs
from ...training.prepare import Training

_TOLERANCE = 1e-6
_CHECKED_TASKS = 64
_MOST_TASK_ELEMENTS = 2**17  # A task whose largest output would hold more is checked on fewer draws.
_FEWEST_DRAWS = 8

Definition = Callable[[dict[str, np.ndarray]], dict[str, Tensor]]  # From the graph's inputs to PyTorch's outputs.


def check_graph(served: Outputs, definition: Definition, training: Training) -> None:
    """Compare PyTorch on some training tasks with the graph, and with the faster path that serves it."""
    choices = training.choices
    tasks = np.linspace(0, len(choices) - 1, _CHECKED_TASKS).astype(int)

    def inputs_of(chunk: np.ndarray) -> dict[str, np.ndarray]:
        return {name: getattr(choices, name)[chunk] for name in ("attributes", "context", "available", "codes")}

    noise = served.runtime.default("draws")
    substitutes = definition(inputs_of(tasks[:1]) | {"draws": noise[:, :_FEWEST_DRAWS]})["substitutes"]  # [1,J,C,R]
    elements_per_draw = substitutes[..., 0].numel()
    draws = min(noise.shape[1], max(_MOST_TASK_ELEMENTS // elements_per_draw, _FEWEST_DRAWS))
    fewer_draws = {"draws": noise[:, :draws].copy()} if draws < noise.shape[1] else {}

    size = chunk_size(elements_per_draw * draws)
    for start in range(0, len(tasks), size):
        given = inputs_of(tasks[start : start + size]) | fewer_draws
        _compare(served, given, expected=definition(given))


def _compare(served: Outputs, given: dict[str, np.ndarray], expected: dict[str, Tensor]) -> None:
    from_graph = served.runtime.run(tuple(expected), given)
    by_fast_path = served.by_fast_path(from_graph, given["available"])
    for path, outputs in {"exported graph's": from_graph, "served": by_fast_path}.items():
        for name, values in outputs.items():
            if not _agree(values, expected[name].numpy()):
                raise FitError("export_mismatch", f"The {path} {name} differ from PyTorch's, or are not finite.")


def _agree(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.shape != expected.shape:
        return False
    if not actual.size:
        return True
    with np.errstate(invalid="ignore"):
        gaps = actual - expected
    if gaps.min() >= -_TOLERANCE and gaps.max() <= _TOLERANCE:  # This is the usual case, and much quicker to see.
        return True
    return np.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE)
