"""Build ONNX graphs, and cut or amend stored ones."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor

_OPSET, _IR_VERSION = 20, 9


class Builder:
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}

    def value(self, operand: Any) -> str:
        """A name as it is, or the name of a constant that holds the operand."""
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return self._constants[key].name

    def node(self, operator: str, *operands: Any, output: str | None = None, **attributes: Any) -> str:
        inputs = [self.value(operand) for operand in operands]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def model(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        initializers: Iterable[onnx.TensorProto],
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "tastemix", inputs, outputs, [*self._constants.values(), *initializers])
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="tastemix")


def extract(model: onnx.ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """Only what these outputs need. The other inputs become constants, at their defaults."""
    part = Extractor(model).extract_model(list(inputs), list(outputs))
    constants = [constant for constant in part.graph.initializer if constant.name not in inputs]
    part.graph.ClearField("initializer")
    part.graph.initializer.extend(constants)
    return part


def with_default(graph: bytes, name: str, vector: np.ndarray) -> bytes:
    """With another default for one input, which may have another length."""
    model = onnx.load_from_string(graph)
    next(one for one in model.graph.initializer if one.name == name).CopyFrom(numpy_helper.from_array(vector, name))
    next(one for one in model.graph.input if one.name == name).type.tensor_type.shape.dim[0].dim_value = len(vector)
    return model.SerializeToString()
