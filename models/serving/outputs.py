"""The outputs of a model's graph, as they are served.

The graph is the definition. Each link has a faster way to some outputs, which export checks against it.
"""

from functools import cache

import numpy as np

from .mixing import MIXED, mix
from .mixing_nests import TREE, mix_nests
from .runtime import Runtime

Arrays = dict[str, np.ndarray]


class Outputs:
    def __init__(self, graph: bytes, link: str, equal_weights: bool) -> None:
        self.runtime = Runtime(graph)
        self._mix = mix_nests if link == "nested" else mix
        self._parts = ("base", "loadings", "factors")
        if not equal_weights:
            self._parts += ("log_weights",)
        if link == "nested":
            self._parts += TREE
        if "scale" in self.runtime.outputs:
            self._parts += ("scale",)

    def run(self, wanted: tuple[str, ...], inputs: Arrays) -> Arrays:
        """Return the wanted outputs, and perhaps others. Inputs that are left out take their defaults."""
        if MIXED.isdisjoint(wanted):
            return self.runtime.run(wanted, inputs)
        from_graph = self.runtime.run(_asked_of_graph(wanted, self._parts), inputs)
        mixed = self._mixed(wanted, inputs["available"], from_graph)
        return self.runtime.run(wanted, inputs) if mixed is None else from_graph | mixed

    def by_fast_path(self, from_graph: Arrays, available: np.ndarray) -> Arrays:
        """Work out again, as `run` would, those of all the graph's outputs that it does not take from the graph."""
        return self._mixed(tuple(from_graph), available, {name: from_graph[name] for name in self._parts}) or {}

    def _mixed(self, wanted: tuple[str, ...], available: np.ndarray, parts: Arrays) -> Arrays | None:
        """Mix the scaled utilities, and give the outputs in the units of the unscaled ones."""
        if "scale" not in parts:
            return self._mix(wanted, available, parts)

        scale = parts["scale"]  # [N,1]
        scaled = {"base": parts["base"] * scale, "loadings": parts["loadings"] * scale[..., None]}
        outputs = self._mix(wanted, available, parts | scaled)
        if outputs is None:
            return None
        to_unscaled = {
            "substitutes": np.sqrt(scale)[..., None, None],
            "logsums": 1 / scale[:, 0],
            "logsums_by_draw": 1 / scale,
        }
        return outputs | {name: outputs[name] * factor for name, factor in to_unscaled.items() if name in outputs}


@cache
def _asked_of_graph(wanted: tuple[str, ...], parts: tuple[str, ...]) -> tuple[str, ...]:
    """List the parts that are mixed, and then any wanted outputs that the mixing does not give."""
    unmixed = [name for name in wanted if name not in MIXED]
    return tuple(dict.fromkeys([*parts, *unmixed]))
