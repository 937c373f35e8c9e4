"""The outputs of a model's graph, as they are served.

The graph is the definition. A link may have a faster way to some outputs, which export checks against it.
"""

from functools import cache

import numpy as np

from .mixing import MIXED, PARTS, mix
from .runtime import Runtime


class Outputs:
    def __init__(self, graph: bytes, link: str, equal_weights: bool) -> None:
        self.runtime = Runtime(graph)
        self._is_logit = link in ("logit", "scaled_logit")
        self._parts = ("base", "loadings", "factors") if equal_weights else PARTS
        if link == "scaled_logit":
            self._parts += ("scale",)

    def run(self, wanted: tuple[str, ...], inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the wanted outputs, and perhaps others. Inputs that are left out take their defaults."""
        if not self._is_logit or MIXED.isdisjoint(wanted):
            return self.runtime.run(wanted, inputs)
        from_graph = self.runtime.run(_asked_of_graph(wanted, self._parts), inputs)
        return from_graph | mix(wanted, inputs["available"], from_graph)

    def by_fast_path(self, from_graph: dict[str, np.ndarray], available: np.ndarray) -> dict[str, np.ndarray]:
        """Work out again, as `run` would, those of all the graph's outputs that it does not take from the graph."""
        if not self._is_logit:
            return {}
        return mix(tuple(from_graph), available, {name: from_graph[name] for name in self._parts})


@cache
def _asked_of_graph(wanted: tuple[str, ...], parts: tuple[str, ...]) -> tuple[str, ...]:
    """List the parts that `mix` reads, and then any wanted outputs that it does not give."""
    unmixed = [name for name in wanted if name not in MIXED]
    return tuple(dict.fromkeys([*parts, *unmixed]))
