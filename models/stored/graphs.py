"""Build ONNX graphs, and cut or amend stored ones."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.utils import Extractor

_OPSET = 20
_IR_VERSION = 9


class Builder:
    """The nodes and constants of a graph that is being built. Equal constants are stored once."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], TensorProto] = {}

    def value(self, operand: Any) -> str:
        """Name an operand. Text is already a name, and anything else becomes a constant."""
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return self._constants[key].name

    def node(self, operator: str, *operands: Any, output: str | None = None, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        inputs = [self.value(operand) for operand in operands]
        if output is None:
            output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def model(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        initializers: Iterable[TensorProto],
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "tastemix", inputs, outputs, [*self._constants.values(), *initializers])
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="tastemix")


def extract(model: onnx.ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """Keep only what these outputs need. The other inputs become constants, at their defaults."""
    part = Extractor(model).extract_model(list(inputs), list(outputs))
    constants = [constant for constant in part.graph.initializer if constant.name not in inputs]
    part.graph.ClearField("initializer")
    part.graph.initializer.extend(constants)
    return part


def with_default(graph: bytes, name: str, vector: np.ndarray) -> bytes:
    """Return the graph with another default for one input, which may have another length."""
    model = onnx.load_from_string(graph)
    default = named(model.graph.initializer, name)
    default.CopyFrom(numpy_helper.from_array(vector, name))
    declared_shape = named(model.graph.input, name).type.tensor_type.shape
    declared_shape.dim[0].dim_value = len(vector)
    return model.SerializeToString()


def named[Named: (TensorProto, onnx.ValueInfoProto)](entries: Iterable[Named], name: str) -> Named:
    """Find an entry among a graph's inputs or initializers."""
    return next(entry for entry in entries if entry.name == name)


def float64_tensor(name: str, shape: Sequence[str | int | None]) -> onnx.ValueInfoProto:
    """Declare an input or an output of a graph."""
    return helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape)
