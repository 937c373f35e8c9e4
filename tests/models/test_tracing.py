"""The tracer writes a graph that computes what torch does, on any input, or it refuses the call by name."""

import math
import operator

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper
from torch.nn import functional

from tastemix.models.estimation.export.tracing import Tracer
from tastemix.models.estimation.export.translations import element_type

WEIGHT = torch.arange(8, dtype=torch.float64).reshape(2, 4) / 7


def inputs(rows, seed):
    """Return floats x [rows,3,4], and integers n [rows,3,4] from 0 to 2."""
    random = np.random.default_rng(seed)
    return {"x": random.normal(size=(rows, 3, 4)), "n": random.integers(3, size=(rows, 3, 4))}


def trace(function):
    given = {name: torch.tensor(array) for name, array in inputs(rows=2, seed=0).items()}
    tracer = Tracer()
    for name, tensor in given.items():
        tracer.bind(tensor, name)
    with tracer:
        result = function(**given)
    tracer.node("Identity", result, output="result")
    described = [
        helper.make_tensor_value_info(name, element_type(tensor.dtype), ["rows", 3, 4])
        for name, tensor in given.items()
    ]
    output = helper.make_tensor_value_info("result", element_type(result.dtype), [None] * result.dim())
    return tracer.model(described, [output], []).SerializeToString()


def zeros():
    return torch.zeros(2, 3, 4, dtype=torch.float64)


def position(n):
    """Return a traced tensor with no axes, which torch accepts in place of an integer."""
    return n[0][0][0]


TRANSLATED = {
    "arithmetic": lambda x, n: (x + n) * 0.1 - x / 3 + x.abs() ** 1.5,
    "reflected arithmetic": lambda x, n: (1 - x) + 2 / x + 2**x + np.float64(0.1) * x,
    "functions": lambda x, n: x.exp().log().abs().sqrt() + x.floor() - x.sign(),
    "functions of integers": lambda x, n: (-n).abs() + n.sign() + torch.maximum(n, 2 - n),
    "logic": lambda x, n: ~((x > 0) & (n != 1)) | (x.isnan() == (n <= 0)),
    "where": lambda x, n: torch.where(x < 0, n, x) + torch.where(n == 0, -math.inf, x),
    "clamp": lambda x, n: x.clamp(min=0.1) + x.clamp(0),
    "a traced bound by keyword": lambda x, n: torch.clamp(WEIGHT[0], min=x),
    "a traced index by keyword": lambda x, n: WEIGHT.gather(dim=1, index=n[0][:2]),
    "traced tensors by keyword": lambda x, n: torch.cat(tensors=[x, x], dim=1),
    "a traced bias by keyword": lambda x, n: functional.linear(WEIGHT, WEIGHT, bias=x[0][0][:2]),
    "layers": lambda x, n: functional.linear(functional.silu(x) + functional.relu(x) + functional.softplus(x), WEIGHT),
    "matmul": lambda x, n: WEIGHT @ x.transpose(-1, -2),
    "calls that do nothing": lambda x, n: functional.dropout(x.double().contiguous().to("cpu"), training=False),
    "a cast": lambda x, n: (3 * x).to(torch.int64),
    "reductions from the end": lambda x, n: x.sum(-1) + x.amax(dim=-1) + x.sum(-2, True).sum(dim=-1),
    "scans from the end": lambda x, n: x.cumsum(-2) + x.log_softmax(dim=-2),
    "a sum of booleans": lambda x, n: (x > 0).sum(dim=1),
    "a sum of bytes": lambda x, n: (100 * n).to(torch.uint8).sum(dim=2),
    "a running sum of booleans": lambda x, n: (x > 0).cumsum(dim=2),
    "cat of two types": lambda x, n: torch.cat([n, x], dim=-1),
    "stack of two types": lambda x, n: torch.stack([n, x], -2),
    "split": lambda x, n: x.split(3, dim=-1)[1] + torch.split(x, [1, 3], 2)[1],
    "gather from the end": lambda x, n: x.gather(-2, n),
    "scatter": lambda x, n: x.scatter_add(1, n, x.sin()) + x.detach().scatter_reduce(-2, n, 2 * x, "amax"),
    "another's shape": lambda x, n: x[:, :1].expand_as(n) + x.flatten().reshape_as(n),
    "a cast by name": lambda x, n: torch.asarray(3 * x, dtype=torch.int64),
    "flatten to the end": lambda x, n: x.flatten(1, -1),
    "flatten from the end": lambda x, n: x.flatten(-3, -2),
    "flatten by default": lambda x, n: x.flatten(),
    "flatten one axis": lambda x, n: x.flatten(1, 1) + x,
    "unflatten the last axis": lambda x, n: x.unflatten(-1, (2, -1)),
    "squeeze from the end": lambda x, n: x.unsqueeze(-2).unsqueeze(-1).squeeze(-3),
    "reshape": lambda x, n: x.reshape(-1, x.shape[2], 3),
    "zeros": lambda x, n: torch.zeros_like(x) + x.new_zeros(4),
    "slices": lambda x, n: x[:, 1:][:, :, -3:-1],
    "positions": lambda x, n: x[:, -1][:, [3, 0]][:, torch.tensor([-1, 0, 0])],
    "traced positions": lambda x, n: WEIGHT[:, n],
    "writing to a constant before its use": lambda x, n: x + torch.ones(4).mul_(2),
}


@pytest.mark.parametrize("function", TRANSLATED.values(), ids=TRANSLATED)
def test_the_graph_agrees_with_torch_on_other_inputs(function):
    other = inputs(rows=5, seed=1)
    expected = function(**{name: torch.tensor(array) for name, array in other.items()})
    (actual,) = onnxruntime.InferenceSession(trace(function)).run(None, other)
    torch.testing.assert_close(torch.tensor(actual), expected, rtol=1e-12, atol=1e-12)


# Each case has the name that its error must give.
REFUSED = {
    "an unknown call": ("tanh", lambda x, n: x.tanh()),
    "an unknown property": ("mT", lambda x, n: x.mT),
    "the data": ("data", lambda x, n: x.data),
    "a copy": ("tensor", lambda x, n: torch.tensor([position(n), 1])),
    "a call that does nothing only at the traced size": ("sum_to_size", lambda x, n: x.sum_to_size(2, 3, 4)),
    "where as a method": ("Tensor.where", lambda x, n: (x > 0).where(n > 0, x)),
    # These index in ways that have no translation.
    "a step": ("getitem", lambda x, n: x[::2]),
    "a step on an earlier axis": ("getitem", lambda x, n: x[::2, 0]),
    "two axes": ("getitem", lambda x, n: x[0, 1]),
    "an ellipsis": ("getitem", lambda x, n: x[..., 0]),
    "a new axis": ("getitem", lambda x, n: x[:, None]),
    "True as an index": ("getitem", lambda x, n: x[True]),
    "a mask": ("getitem", lambda x, n: x[x > 0]),
    "a list of booleans": ("getitem", lambda x, n: x[:, [True, False, True]]),
    "a traced end of a slice": ("getitem", lambda x, n: WEIGHT[:, : position(n)]),
    "a traced position in a list": ("getitem", lambda x, n: WEIGHT[:, [position(n), 0]]),
    "traced positions on two axes": ("getitem", lambda x, n: zeros()[:, n, n]),
    # These write to a tensor.
    "add_": ("add_", lambda x, n: x.add_(1)),
    "+=": ("add_", lambda x, n: operator.iadd(x, 1)),
    "|=": ("ior", lambda x, n: operator.ior(x > 0, n > 0)),
    "unsqueeze_": ("unsqueeze_", lambda x, n: x.unsqueeze_(0)),
    "assignment": ("setitem", lambda x, n: operator.setitem(x, 0, 1.0)),
    "out": ("exp", lambda x, n: torch.exp(x, out=zeros())),
    "a traced out": ("exp", lambda x, n: torch.exp(zeros(), out=x)),
    "inplace relu": ("relu", lambda x, n: functional.relu(x, inplace=True)),
    "inplace silu": ("silu", lambda x, n: functional.silu(x, True)),
    "inplace dropout": ("dropout", lambda x, n: functional.dropout(x, inplace=True)),
    "+= on a constant": ("add_", lambda x, n: operator.iadd(zeros(), x)),
    "copy_ to a constant": ("copy_", lambda x, n: zeros().copy_(x)),
    "assignment to a constant": ("setitem", lambda x, n: operator.setitem(zeros(), 0, x[0])),
    "assignment under a traced mask": ("setitem", lambda x, n: operator.setitem(zeros(), x > 0, 1.0)),
    # These have arguments that change their meaning.
    "alpha": ("add", lambda x, n: torch.add(x, x, alpha=2)),
    "alpha, reflected": ("rsub", lambda x, n: torch.rsub(x, 1, alpha=2)),
    "rounding_mode": ("div", lambda x, n: x.div(2, rounding_mode="floor")),
    "a traced operand by keyword": ("mul", lambda x, n: torch.mul(zeros(), other=x)),
    "an upper bound": ("clamp", lambda x, n: x.clamp(min=0, max=1)),
    "beta": ("softplus", lambda x, n: functional.softplus(x, beta=2)),
    "another reduction": ("scatter_reduce", lambda x, n: x.scatter_reduce(1, n, x, "mean")),
    "a smaller index": ("scatter_add", lambda x, n: x.scatter_add(1, n[:, :1], x)),
    "a dtype": ("sum", lambda x, n: x.sum(dim=1, dtype=torch.float32)),
    "several axes": ("sum", lambda x, n: x.sum(dim=(1, 2))),
    "a traced axis": ("unsqueeze", lambda x, n: x.unsqueeze(position(n))),
    "a traced size": ("reshape", lambda x, n: x.reshape(-1, position(n) + 1)),
    "a traced size of zeros": ("new_zeros", lambda x, n: x.new_zeros(position(n))),
    # ONNX would give these another meaning, or none.
    "division of integers": ("div", lambda x, n: n / 2),
    "exp of integers": ("exp", lambda x, n: n.exp()),
    "bitwise and": ("and", lambda x, n: n & 1),
    "bitwise not": ("invert", lambda x, n: ~n),
    "addition of booleans": ("add", lambda x, n: (x > 0) + (n > 0)),
    "a choice of booleans": ("where", lambda x, n: torch.where(x > 0, n > 0, n > 1)),
    "squeeze of a longer axis": ("squeeze", lambda x, n: x.squeeze(1)),
    "reshape to nothing": ("reshape", lambda x, n: x[:, :0].reshape(0, 4)),
    "a sum with no axes": ("sum", lambda x, n: position(n).sum(dim=0)),
    # These take a value out of the trace.
    "item": ("item", lambda x, n: x * position(n).item()),
    "a branch": ("bool", lambda x, n: x if position(n) > 0 else -x),
    "float": ("float", lambda x, n: x * math.exp(position(n))),
    "int": ("int", lambda x, n: x * int(position(n))),
    "an index of a list": ("index", lambda x, n: [x, x, x][position(n)]),
    "numpy": ("numpy", lambda x, n: torch.from_numpy(x.numpy())),
    "an array": ("array", lambda x, n: torch.from_numpy(np.asarray(x))),
    "tolist": ("tolist", lambda x, n: torch.tensor(x.tolist())),
    "equal": ("equal", lambda x, n: x * torch.equal(x, x)),
    "an alias that torch does not announce": ("mul", lambda x, n: 2 * torch.nn.Parameter(x, requires_grad=False)),
}


@pytest.mark.parametrize(("call", "function"), REFUSED.values(), ids=REFUSED)
def test_a_call_that_cannot_be_translated_is_refused_by_name(call, function):
    with pytest.raises(NotImplementedError, match=f"torch's {call} has no ONNX translation"):
        trace(function)


def test_a_view_that_was_taken_before_the_trace_does_not_become_a_constant():
    parameter = torch.ones(2, 3)
    transposed = parameter.T
    tracer = Tracer()
    tracer.bind(parameter, "parameter")
    with pytest.raises(NotImplementedError, match=r"torch's exp .* shares its memory"), tracer:
        transposed.exp()
    with pytest.raises(NotImplementedError, match="shares its memory"):
        tracer.node("Identity", transposed, output="result")
