"""Give the graph of an older format what today's queries ask of it. The stored file stays as it is."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .graphs import float64_tensor


def upgraded(graph: bytes, format_version: int) -> bytes:
    return _with_the_logit_link(graph) if format_version == 1 else graph


def _with_the_logit_link(graph: bytes) -> bytes:
    """Add `uniforms`, `errors`, `substitutes` and `channel_signs`.

    Every model of format 1 is a logit, so its substitutes are its probabilities and its errors are -log(-log(u)).
    """
    model = onnx.load_from_string(graph)
    model.graph.input.append(float64_tensor("uniforms", ["uniform_tasks_or_1", "uniform_alternatives_or_1", 1]))
    model.graph.initializer.append(numpy_helper.from_array(np.full((1, 1, 1), 0.5), "uniforms"))
    model.graph.initializer.append(numpy_helper.from_array(np.array([2], dtype=np.int64), "link/channel_axis"))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((1, 1)), "link/signs"))
    model.graph.node.extend(
        [
            helper.make_node("Unsqueeze", ["probabilities_by_draw", "link/channel_axis"], ["substitutes"]),
            helper.make_node("Identity", ["link/signs"], ["channel_signs"]),
            helper.make_node("Squeeze", ["uniforms", "link/channel_axis"], ["link/uniform"]),
            helper.make_node("Log", ["link/uniform"], ["link/log_uniform"]),
            helper.make_node("Neg", ["link/log_uniform"], ["link/exponential"]),
            helper.make_node("Log", ["link/exponential"], ["link/log_exponential"]),
            helper.make_node("Neg", ["link/log_exponential"], ["errors"]),
        ]
    )
    for name, axes in {"substitutes": 4, "channel_signs": 2, "errors": 2}.items():
        model.graph.output.append(float64_tensor(name, [None] * axes))
    return model.SerializeToString()
