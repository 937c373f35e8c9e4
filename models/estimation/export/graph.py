"""Write one self-contained float64 graph for a model."""

import math

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ...data.design import Design
from ...data.nesting import Memberships
from ...families.parts.utility import Utility
from ...kernel.panel import Batch
from ...links.nested import Nested
from ...serving.outputs import Outputs
from ...stored.noise import serving_counts, serving_noise
from ...training.prepare import Training
from ..choice_model import ChoiceModel
from ..structure.module import Setting, TaskInputs
from .capabilities import link_name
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
    "uniforms": {0: "uniform_tasks_or_1", 1: "uniform_alternatives_or_1", 2: "leaves_or_1"},
    "nest_uniforms": {0: "nest_uniform_tasks_or_1"},
    "added_nests": {0: "added_tasks_or_1", 1: "added_alternatives_or_1", 2: "added_leaves"},
    "added_allocations": {0: "added_tasks_or_1", 1: "added_alternatives_or_1", 2: "added_leaves"},
}


def export(model: ChoiceModel, training: Training) -> bytes:
    model = model.to("cpu", torch.float64).eval().requires_grad_(False)
    defaults = default_inputs(model, training.design)
    first_task = _required_inputs(training, tasks=np.array([0]))
    graph = _trace(model, training.design, defaults, first_task)
    served = Outputs(graph, link_name(training), model.family.has_equal_weights)
    check_graph(served, lambda given: answer(model, training.design, _tensors(defaults | given)), training)
    return graph


def answer(model: ChoiceModel, design: Design, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """Compute the graph's outputs from its inputs, in torch. Each task stands for a stranger."""
    available = given["available"]
    codes = given["codes"] + torch.zeros_like(available).to(torch.int64)  # [N,J], even if one row was given
    memberships = Memberships(given["added_nests"], given["added_allocations"]) if "added_nests" in given else None
    tasks = TaskInputs(
        given["attributes"], given["context"], codes, available, nudge=given["nudge"], memberships=memberships
    )
    utility = _utility(model, design, given, tasks)
    setting = model.structure.setting(tasks)

    base = utility.base + given["offsets"][given["codes"]]  # [N,J]
    if setting.plus is not None:
        base = base + setting.plus
    log_weights = utility.log_weights  # [B,R]
    if log_weights is None:
        # The noise is preferred to the factors, since it is a constant of the graph unless it is given.
        one_row_of_draws = given["draws"][:1] if model.family.noise_kinds else utility.factors[:1][:, 0]
        log_weights = torch.zeros_like(one_row_of_draws).log_softmax(dim=1)

    utilities = torch.where(available, base, -math.inf).unsqueeze(2) + utility.loadings @ utility.factors  # [N,J,R]
    outputs = _choices(setting, utilities, log_weights.exp(), given)
    if not model.family.has_logsum:
        del outputs["logsums"], outputs["logsums_by_draw"]
    outputs |= {"base": base, "loadings": utility.loadings, "factors": utility.factors, "log_weights": log_weights}
    if isinstance(setting.link, Nested):
        outputs |= _tree(setting.link)
    return outputs | (utility.extra_outputs or {})


def _utility(model: ChoiceModel, design: Design, given: dict[str, Tensor], tasks: TaskInputs) -> Utility:
    terms = design.terms(model.structure.scope(tasks), given["codes"], tasks.available)
    covariates = design.covariates(torch, tasks.context)
    batch = Batch(terms, covariates, tasks.codes, tasks.available, tasks=1)
    noise = given["draws"].unsqueeze(0)  # [1,S,R]
    return model.family(batch, noise)


def _tree(link: Nested) -> dict[str, Tensor]:
    """Return what the faster way of serving nests needs beside the utilities."""
    return {
        "leaf_nests": link.nests,
        "log_allocations": link.log_allocations,
        "lambdas": link.lambdas,
        "parents": link.parents.unsqueeze(0),
    }


def _choices(setting: Setting, utilities: Tensor, weights: Tensor, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """Put utilities [N,J,R] through the scale and the link. Every output is in the units of unscaled utility."""
    link, _, scale = setting
    if scale is not None:
        utilities = utilities * scale.unsqueeze(2)
    adjusted = link.adjusted(utilities)  # [N,J,R]
    highest = adjusted.amax(dim=1, keepdim=True)  # [N,1,R]
    odds = (adjusted - highest).exp()  # [N,J,R]
    total = odds.sum(dim=1, keepdim=True)  # [N,1,R]
    probabilities_by_draw = odds / total

    logsums_by_draw = (highest + total.log()).squeeze(1)  # [N,R]
    substitutes, channel_signs = link.substitutes(utilities, probabilities_by_draw)
    errors = link.errors(given["uniforms"], given.get("nest_uniforms", given["uniforms"]))
    outputs = {}
    if scale is not None:
        logsums_by_draw = logsums_by_draw / scale
        substitutes = substitutes * scale.sqrt().unsqueeze(2).unsqueeze(3)
        errors = errors / scale
        outputs["scale"] = scale

    return outputs | {
        "probabilities": (odds * (weights.unsqueeze(1) / total)).sum(dim=2),
        "probabilities_by_draw": probabilities_by_draw,
        "substitutes": substitutes,
        "channel_signs": channel_signs,
        "errors": errors,
        "logsums_by_draw": logsums_by_draw,
        "logsums": (logsums_by_draw * weights).sum(dim=1),
    }


def default_inputs(model: ChoiceModel, design: Design) -> dict[str, np.ndarray]:
    inputs = design.inputs
    family = model.family
    prediction_draws, _ = serving_counts(family.noise_kinds, family.has_equal_weights)
    defaults = {
        "codes": np.array([[-1]]) if inputs.any_alternatives else np.arange(len(inputs.alternatives))[None],
        "parameters": torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy(),
        "draws": serving_noise(family.noise_kinds, prediction_draws),
        "nudge": np.zeros((1, 1, len(inputs.attributes) + len(inputs.variables))),
        "uniforms": np.full((1, 1, 1), 0.5),
        "offsets": np.zeros(len(inputs.alternatives) + 1),  # The last is for the code -1.
    }
    if model.structure.nests is not None:
        defaults["nest_uniforms"] = np.full((1, len(model.structure.nests.tree.nodes), 2), 0.5)
        defaults["added_nests"] = np.zeros((1, 1, 0), dtype=np.int64)
        defaults["added_allocations"] = np.zeros((1, 1, 0))
    return defaults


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
