"""A model's graph behind a front that reads the table's own columns, so that a caller reimplements nothing.

Each input is one column: float64, or text where the model compares it with text. A task with a missing
number, an unknown label, a repeated alternative or an availability other than 0 or 1 gets NaN.
"""

import json

import onnx
from onnx import compose, helper

from .front.columns import Columns
from .front.long import LongFront
from .front.wide import WideFront
from .graphs import extract, float64_tensor
from .manifest import Manifest
from .symbols import Symbol

_INNER = "model/"  # This prefix keeps the names in the model's graph apart from the columns'.
_MODEL_INPUTS = ("attributes", "context", "available", "codes")


def standalone_graph(manifest: Manifest, graph: bytes) -> bytes:
    outputs = ("probabilities", "logsums") if manifest.capabilities.logsum else ("probabilities",)
    needed = extract(onnx.load_from_string(graph), _MODEL_INPUTS, outputs)
    inner = compose.add_prefix_graph(needed.graph, _INNER)

    columns = Columns()
    is_wide = manifest.spec.data.layout == "wide"
    front = WideFront(manifest, columns) if is_wide else LongFront(manifest, columns)
    declared_inputs = columns.declare()

    # The front feeds the model's graph, and then lays out its answers.
    xp = columns.xp
    for name in _MODEL_INPUTS:
        xp.node("Identity", front.model_inputs[name], output=_INNER + name)
    xp.nodes += inner.node
    for name in outputs:
        xp.node("Identity", front.answer(name, Symbol(xp, _INNER + name)), output=name)

    declared_outputs = [float64_tensor(name, front.output_shapes[name]) for name in outputs]
    model = xp.model(declared_inputs, declared_outputs, inner.initializer)
    helper.set_model_props(model, {"alternatives": json.dumps(manifest.inputs.alternatives)})
    return model.SerializeToString()
