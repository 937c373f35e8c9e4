"""Run a model's graph on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from ..stored.graphs import extract, named

_ERRORS_ONLY = 3

# The package's ORT_DISABLE_TELEMETRY misses a copy that was loaded earlier, and the event tracing of Windows.
onnxruntime.disable_telemetry_events()


class Runtime:
    """ONNX Runtime computes every node that it is given, so each set of outputs and inputs has its own session."""

    def __init__(self, graph: bytes) -> None:
        self._model = onnx.load_from_string(graph)
        self.outputs = {output.name for output in self._model.graph.output}
        self._sessions: dict[tuple[tuple[str, ...], ...], onnxruntime.InferenceSession] = {}

    def run(self, outputs: tuple[str, ...], inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the outputs by name. Inputs that are left out take their defaults."""
        signature = (outputs, tuple(inputs))
        if signature not in self._sessions:
            self._sessions[signature] = self._open(*signature)
        arrays = self._sessions[signature].run(None, inputs)
        return dict(zip(outputs, arrays, strict=True))  # pyright: ignore

    def default(self, name: str) -> np.ndarray:
        """Return the value that an input takes when it is left out."""
        return numpy_helper.to_array(named(self._model.graph.initializer, name))

    def _open(self, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> onnxruntime.InferenceSession:
        part = extract(self._model, inputs, outputs)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Requests and chunks are what run in parallel.
        options.log_severity_level = _ERRORS_ONLY
        return onnxruntime.InferenceSession(part.SerializeToString(), options, providers=["CPUExecutionProvider"])
