"""Write one self-contained float64 graph for a model."""

import math

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ...data.design import ArrayScope, Design
from ...families.parts.utility import Utility
from ...kernel.panel import Batch
from ...serving.outputs import Outputs
from ...stored.noise import serving_counts, serving_noise
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from .checking import check_graph
from .tracing import Tracer
from .translations import element_type

_REQUIRED_INPUTS = ("attributes", "context", "available")
_DYNAMIC_AXES = {  # For each input, these are the positions and names of the axes that may have any size.
    "attributes": {0: "tasks", 1: "alternatives"},
    "context": {0: "tasks"},
    "available": {0: "tasks", 1: "alternatives"},
    "codes": {0: "tasks_or_1", 1: "alternatives_or_1"},
    "nudge": {0: "nudged_tasks_or_1", 1: "nudged_alternatives_or_1"},
    "draws": {1: "draws"},
    "uniforms": {0: "uniform_tasks_or_1", 1: "uniform_alternatives_or_1"},
}


def export(model: ChoiceModel, training: Training) -> bytes:
    model = model.to("cpu", torch.float64).eval().requires_grad_(False)
    defaults = default_inputs(model, training.design)
    first_task = _required_inputs(training, tasks=np.array([0]))
    graph = _trace(model, training.design, defaults, first_task)
    served = Outputs(graph, model.link.name, model.family.has_equal_weights)
    check_graph(served, lambda given: answer(model, training.design, _tensors(defaults | given)), training)
    return graph


def answer(model: ChoiceModel, design: Design, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """Compute the graph's outputs from its inputs, in torch. Each task stands for a stranger."""
    available = given["available"]
    codes = given["codes"] + torch.zeros_like(available).to(torch.int64)  # [N,J], even if one row was given
    utility = _utility(model, design, given, codes)
    base = utility.base + given["offsets"][given["codes"]]  # [N,J]
    log_weights = utility.log_weights  # [B,R]
    if log_weights is None:
        # The noise is preferred to the factors, since it is a constant of the graph unless it is given.
        one_row_of_draws = given["draws"][:1] if model.family.noise_kinds else utility.factors[:1][:, 0]
        log_weights = torch.zeros_like(one_row_of_draws).log_softmax(dim=1)

    utilities = torch.where(available, base, -math.inf).unsqueeze(2) + utility.loadings @ utility.factors  # [N,J,R]
    adjusted = model.link.adjusted(utilities, codes)  # [N,J,R]
    highest = adjusted.amax(dim=1, keepdim=True)  # [N,1,R]
    odds = (adjusted - highest).exp()  # [N,J,R]
    total = odds.sum(dim=1, keepdim=True)  # [N,1,R]
    weights = log_weights.exp().unsqueeze(1)  # [B,1,R]
    probabilities = (odds * (weights / total)).sum(dim=2)
    probabilities_by_draw = odds / total

    outputs = {
        "probabilities": probabilities,
        "probabilities_by_draw": probabilities_by_draw,
        "substitutes": model.link.substitutes(utilities, probabilities_by_draw, codes),
        "channel_signs": torch.ones(1, 1, dtype=torch.float64),
        "errors": model.link.errors(given["uniforms"], codes),
    }
    if model.family.has_logsum:
        logsums_by_draw = (highest + total.log()).squeeze(1)  # [N,R]
        outputs["logsums_by_draw"] = logsums_by_draw
        outputs["logsums"] = (logsums_by_draw * weights.squeeze(1)).sum(dim=1)
    outputs |= {"base": base, "loadings": utility.loadings, "factors": utility.factors, "log_weights": log_weights}
    return outputs | (utility.extra_outputs or {})


def _utility(model: ChoiceModel, design: Design, given: dict[str, Tensor], codes: Tensor) -> Utility:
    scope = ArrayScope(torch, design, given["attributes"], given["context"], given["nudge"])
    terms = design.terms(scope, given["codes"], given["available"])
    covariates = design.covariates(torch, given["context"])
    batch = Batch(terms, covariates, codes, given["available"], tasks=1)
    noise = given["draws"].unsqueeze(0)  # [1,S,R]
    return model.family(batch, noise)


def default_inputs(model: ChoiceModel, design: Design) -> dict[str, np.ndarray]:
    inputs = design.inputs
    family = model.family
    prediction_draws, _ = serving_counts(family.noise_kinds, family.has_equal_weights)
    return {
        "codes": np.array([[-1]]) if inputs.any_alternatives else np.arange(len(inputs.alternatives))[None],
        "parameters": torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy(),
        "draws": serving_noise(family.noise_kinds, prediction_draws),
        "nudge": np.zeros((1, 1, len(inputs.attributes) + len(inputs.variables))),
        "uniforms": np.full((1, 1), 0.5),
        "offsets": np.zeros(len(inputs.alternatives) + 1),  # The last is for the code -1.
    }


def _required_inputs(training: Training, tasks: np.ndarray) -> dict[str, np.ndarray]:
    return {name: getattr(training.choices, name)[tasks] for name in _REQUIRED_INPUTS}


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _trace(model: ChoiceModel, design: Design, defaults: dict[str, np.ndarray], task: dict[str, np.ndarray]) -> bytes:
    """Run `answer` on one task, and write down what it does."""
    given = _tensors(task | defaults)
    given["codes"] = given["codes"][:, :1]  # A long table's first task may not fill every slot.
    tracer = Tracer()
    for name, tensor in given.items():
        tracer.bind(tensor, name)
    _bind_parameters(tracer, model)
    with tracer:
        outputs = answer(model, design, given)
    for name, tensor in outputs.items():
        tracer.node("Identity", tensor, output=name)

    return tracer.model(
        [_describe_input(name, tensor) for name, tensor in given.items()],
        [_describe_output(name, tensor) for name, tensor in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in defaults.items()],
    ).SerializeToString()


def _bind_parameters(tracer: Tracer, model: ChoiceModel) -> None:
    """Cut each of the model's parameters out of the graph's one input for all of them."""
    start = 0
    for parameter in model.parameters():
        stop = start + parameter.numel()
        flat = tracer.node("Slice", "parameters", [start], [stop])
        tracer.bind(parameter, tracer.node("Reshape", flat, list(parameter.shape)))
        start = stop


def _describe_input(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    dynamic_axes = _DYNAMIC_AXES.get(name, {})
    shape = [dynamic_axes.get(axis, size) for axis, size in enumerate(tensor.shape)]
    return helper.make_tensor_value_info(name, element_type(tensor.dtype), shape)


def _describe_output(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(tensor.dtype), [None] * tensor.dim())
