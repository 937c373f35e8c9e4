"""One self-contained float64 graph per model, checked against PyTorch before anybody may use it."""

import math

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ...data.design import Arrays, Design
from ...errors import FitError
from ...kernel.panel import Batch
from ...serving.outputs import Outputs
from ...stored.noise import serving_counts, serving_noise
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from .tracing import Tracer, element_type

TOLERANCE = 1e-6
_CHECKED_TASKS = 64
_REQUIRED = ("attributes", "context", "available")
_DYNAMIC_AXES = {
    "attributes": ["tasks", "alternatives"],
    "context": ["tasks"],
    "available": ["tasks", "alternatives"],
    "codes": ["tasks_or_1", "alternatives_or_1"],
    "nudge": ["nudged_tasks_or_1", "nudged_alternatives_or_1"],
    "draws": [None, "draws"],
    "uniforms": ["uniform_tasks_or_1", "uniform_alternatives_or_1"],
}


def answer(model: ChoiceModel, design: Design, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """The graph's outputs, in torch. Each task stands for a stranger."""
    family, link = model.family, model.link
    available, codes = given["available"], given["codes"]
    terms = design.terms(Arrays(torch, design, given["attributes"], given["context"], given["nudge"]), codes, available)
    every_code = codes + torch.zeros_like(available).to(torch.int64)
    batch = Batch(terms, design.covariates(torch, given["context"]), every_code, available, tasks=1)
    base, loadings, draws, log_weights, described = family(batch, given["draws"].unsqueeze(0))
    base = base + given["offsets"][codes]
    if log_weights is None:
        per_draw = given["draws"][:1] if family.noise else draws[:1][:, 0]  # the first is a constant of the graph
        log_weights = torch.zeros_like(per_draw).log_softmax(dim=1)

    utilities = torch.where(available, base, -math.inf).unsqueeze(2) + loadings @ draws  # [N,J,R]
    adjusted = link.adjusted(utilities, every_code)
    best = adjusted.amax(dim=1, keepdim=True)
    odds = (adjusted - best).exp()
    total, weights = odds.sum(dim=1, keepdim=True), log_weights.exp().unsqueeze(1)
    outputs = {"probabilities": (odds * (weights / total)).sum(dim=2)}
    outputs["probabilities_by_draw"] = odds / total
    outputs["substitutes"] = link.substitutes(utilities, outputs["probabilities_by_draw"], every_code)
    outputs["errors"] = link.errors(given["uniforms"], every_code)
    if family.has_logsum:
        outputs["logsums_by_draw"] = (best + total.log()).squeeze(1)
        outputs["logsums"] = (outputs["logsums_by_draw"] * weights.squeeze(1)).sum(dim=1)
    kernel = {"base": base, "loadings": loadings, "factors": draws, "log_weights": log_weights}
    return outputs | kernel | (described or {})


def export(model: ChoiceModel, training: Training) -> bytes:
    model = model.to("cpu", torch.float64).eval().requires_grad_(False)
    design = training.design
    defaults = default_inputs(model, design)
    graph = _trace(model, design, defaults, _tasks(training, np.zeros(1, dtype=int)))

    rows = np.linspace(0, len(training.terms) - 1, _CHECKED_TASKS).astype(int)
    given = _tasks(training, rows) | {"codes": training.choices.codes[rows]}
    expected = answer(model, design, _tensors(defaults | given))
    served = Outputs(graph, model.link.name, model.family.has_equal_weights)
    for path, run in (("exported graph's", served.runtime.run), ("served", served.run)):
        found = run(tuple(expected), given)
        for name, tensor in expected.items():
            if not _agree(found[name], tensor.numpy()):
                raise FitError("export_mismatch", f"The {path} {name} differ from PyTorch's, or are not finite.")
    return graph


def _agree(found: np.ndarray, wanted: np.ndarray) -> bool:
    return found.shape == wanted.shape and np.allclose(found, wanted, rtol=TOLERANCE, atol=TOLERANCE)


def default_inputs(model: ChoiceModel, design: Design) -> dict[str, np.ndarray]:
    inputs, family = design.inputs, model.family
    return {
        "codes": np.array([[-1]]) if inputs.any_alternatives else np.arange(len(inputs.alternatives))[None],
        "parameters": torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy(),
        "draws": serving_noise(family.noise, serving_counts(family.noise, family.has_equal_weights)[0]),
        "nudge": np.zeros((1, 1, len(inputs.attributes) + len(inputs.variables))),
        "uniforms": np.full((1, 1), 0.5),
        "offsets": np.zeros(len(inputs.alternatives) + 1),  # the last is for the code -1
    }


def _tasks(training: Training, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: getattr(training.choices, name)[rows] for name in _REQUIRED}


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _trace(model: ChoiceModel, design: Design, defaults: dict[str, np.ndarray], task: dict[str, np.ndarray]) -> bytes:
    given, tracer = _tensors(task | defaults), Tracer()
    if not design.inputs.any_alternatives:  # a long table's first task may not fill every slot
        given["codes"] = given["codes"][:, :1]
    for name, tensor in given.items():
        tracer.bind(tensor, name)
    start = 0
    for parameter in model.parameters():
        piece = tracer.node("Slice", "parameters", [start], [start := start + parameter.numel()])
        tracer.bind(parameter, tracer.node("Reshape", piece, list(parameter.shape)))
    with tracer:
        outputs = answer(model, design, given)
    for name, tensor in outputs.items():
        tracer.node("Identity", tensor, output=name)

    return tracer.model(
        [_describe(name, tensor, _input_shape(name, tensor)) for name, tensor in given.items()],
        [_describe(name, tensor, [None] * tensor.dim()) for name, tensor in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in defaults.items()],
    ).SerializeToString()


def _input_shape(name: str, tensor: Tensor) -> list[int | str | None]:
    named = dict(enumerate(_DYNAMIC_AXES.get(name, [])))
    return [named.get(axis) or size for axis, size in enumerate(tensor.shape)]


def _describe(name: str, tensor: Tensor, shape: list) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(tensor.dtype), shape)
