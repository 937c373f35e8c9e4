"""A model's graph on ONNX Runtime."""

import os

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from ..stored.graphs import extract

_ERRORS_ONLY = 3

# The package's ORT_DISABLE_TELEMETRY misses a copy that was loaded earlier, and the event tracing of Windows.
onnxruntime.disable_telemetry_events()


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runtime:
    def __init__(self, graph: bytes) -> None:
        self._model = onnx.load_from_string(graph)
        self._sessions: dict[tuple[tuple[str, ...], ...], onnxruntime.InferenceSession] = {}

    def run(self, outputs: tuple[str, ...], inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Inputs that are left out take their defaults."""
        key = outputs, tuple(inputs)
        if key not in self._sessions:
            self._sessions[key] = self._open(*key)
        return dict(zip(outputs, self._sessions[key].run(None, inputs), strict=True))  # pyright: ignore

    def default(self, name: str) -> np.ndarray:
        """Return the value that an input takes when it is left out."""
        return numpy_helper.to_array(next(one for one in self._model.graph.initializer if one.name == name))

    def _open(self, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> onnxruntime.InferenceSession:
        """ONNX Runtime computes every node it is given, so give it only what these outputs need."""
        part = extract(self._model, inputs, outputs)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # requests and chunks are what run in parallel
        options.log_severity_level = _ERRORS_ONLY
        return onnxruntime.InferenceSession(part.SerializeToString(), options, providers=["CPUExecutionProvider"])
