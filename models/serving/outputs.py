"""The outputs of a model's graph, as they are served.

The graph is the definition. A link may have a faster way to some outputs, which export checks against it.
"""

import numpy as np

from .mixing import MIXED, PARTS, mix
from .runtime import Runtime


class Outputs:
    def __init__(self, graph: bytes, link: str, equal_weights: bool) -> None:
        self.runtime = Runtime(graph)
        self._is_logit = link == "logit"
        self._equal_weights = equal_weights

    def run(self, wanted: tuple[str, ...], inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the wanted outputs, and perhaps others. Inputs that are left out take their defaults."""
        if not self._is_logit or MIXED.isdisjoint(wanted):
            return self.runtime.run(wanted, inputs)
        parts = ("base", "loadings", "factors") if self._equal_weights else PARTS
        others = tuple(name for name in dict.fromkeys(wanted) if name not in MIXED and name not in parts)
        found = self.runtime.run(parts + others, inputs)
        return found | mix(wanted, inputs["available"], found)
