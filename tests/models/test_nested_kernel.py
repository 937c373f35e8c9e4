"""The compiled code for nests, against plain autograd through the link, on random trees."""

import math
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tastemix.models import fit, kernel
from tastemix.models.estimation.choice_model import ChoiceModel
from tastemix.models.estimation.structure.nests import _log
from tastemix.models.kernel import threads, vector_math
from tastemix.models.kernel.compiled_adjusted import adjust
from tastemix.models.kernel.nested_likelihood import nested_log_likelihood
from tastemix.models.kernel.plain import plain_log_likelihood
from tastemix.models.links.nested import ABSENT, Nested

from ..surveys import estimates, log_likelihood, spec, wide_table

ROUNDING = {torch.float64: 1e-12, torch.float32: 1e-5}


def link_of(parents, nests, log_allocations, lambdas):
    ancestry = torch.eye(len(parents), dtype=torch.float64)
    for nest, parent in enumerate(parents[1:], start=1):
        ancestry[nest] += ancestry[parent]
    depth = int(ancestry.sum(dim=1).max()) - 1
    return Nested(nests, log_allocations, lambdas, torch.tensor(parents), ancestry, depth, nests.shape[2] > 1)


class Case(NamedTuple):
    link: Nested
    tensors: list  # the base, the loadings, the factors and the log-weights
    available: torch.Tensor
    upstream: torch.Tensor
    steepness: float  # A utility is only known to its own rounding, which a small lambda magnifies.


@st.composite
def cases(draw):
    people, tasks, factors, leaves, nest_count = (draw(st.integers(1, most)) for most in (5, 4, 6, 3, 8))
    alternatives = draw(st.integers(2, 7))
    draws = draw(st.sampled_from([2, 7, 45]))
    parents = [0] + [draw(st.integers(0, nest - 1)) for nest in range(1, nest_count)]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    def one_or(rows):
        return draw(st.sampled_from([rows, 1]))

    available = normal(people, tasks, alternatives) > draw(st.sampled_from([-1.0, 0.5]))  # Some tasks are padding.
    available[:, :, 0] = True
    nests = torch.randint(nest_count, (people * tasks, alternatives, leaves), generator=generator)
    log_allocations = normal(one_or(people * tasks), alternatives, leaves)
    is_zero = normal(*log_allocations.shape) > 0.7
    is_zero[:, 0, draw(st.integers(0, leaves - 1))] = False
    least, most = draw(st.sampled_from([(0.5, 1), (0.01, 0.02), (0.01, 3), (1, 1)]))
    lambdas = least * (most / least) ** torch.special.ndtr(normal(one_or(people * tasks), nest_count))
    lambdas[:, 0] = 1
    link = link_of(parents, nests, log_allocations.masked_fill(is_zero, ABSENT), lambdas)

    scale = draw(st.sampled_from([1.0, 0.02, 30.0, 3000.0]))
    rows = one_or(people)
    log_weights = normal(rows, draws).log_softmax(dim=1) if draw(st.booleans()) else None
    base = scale * normal(people, tasks, alternatives)
    loadings = scale * normal(people, tasks, alternatives, factors)
    tensors = [base, loadings, normal(rows, factors, draws), log_weights]
    return Case(link, tensors, available, normal(people), steepness=max(scale, 1) / least)


def by_definition(link, *inputs):
    """Give plain autograd nothing but the adjusted utilities, so that it can take no short cut."""
    return plain_log_likelihood(SimpleNamespace(adjusted=link.adjusted), *inputs)


def assert_agree(found, expected, wanted, case, precision):
    tolerance = ROUNDING[precision] * case.steepness
    torch.testing.assert_close(found, expected, rtol=ROUNDING[precision], atol=tolerance)
    if wanted:
        gradients = (torch.autograd.grad(value @ case.upstream, wanted) for value in (found, expected))
        for ours, theirs in zip(*gradients, strict=True):
            assert (ours - theirs).abs().max() <= tolerance * (1 + theirs.abs().max())


def wanting_gradients(case, unwanted=()):
    inputs = enumerate([*case.tensors, case.link.log_allocations, case.link.lambdas])
    return [tensor.requires_grad_() for place, tensor in inputs if tensor is not None and place not in unwanted]


def on_three_threads(patch):
    patch.setattr(threads, "_FEWEST_PER_THREAD", 1)
    patch.setattr(torch, "get_num_threads", lambda: 3)


@pytest.mark.parametrize("precision", ROUNDING)
@settings(max_examples=120)
@given(case=cases(), is_threaded=st.booleans(), unwanted=st.sets(st.integers(0, 5)))
def test_value_and_gradients_match_autograd(precision, case, is_threaded, unwanted):
    wanted = wanting_gradients(case, unwanted)
    inputs = (case.link, *case.tensors, case.available)
    with pytest.MonkeyPatch.context() as patch:
        if is_threaded:
            on_three_threads(patch)
        found = nested_log_likelihood(*inputs, precision)
    assert_agree(found, by_definition(*inputs), wanted, case, precision)


@given(case=cases())
def test_autograd_through_the_chosen_alternative_alone_matches_that_through_all(case):
    wanted = wanting_gradients(case)
    inputs = (case.link, *case.tensors, case.available)
    assert_agree(plain_log_likelihood(*inputs), by_definition(*inputs), wanted, case, torch.float64)


@pytest.mark.parametrize("precision", ROUNDING)
@given(case=cases(), is_threaded=st.booleans())
def test_adjusted_utilities_match_the_links(precision, case, is_threaded):
    link, (base, loadings, factors, _), available, _, steepness = case
    utilities = (base[..., None] + loadings @ factors[:, None]).masked_fill(~available[..., None], -math.inf)
    expected = link.adjusted(utilities.flatten(0, 1))
    with pytest.MonkeyPatch.context() as patch:
        if is_threaded:
            on_three_threads(patch)
        found = adjust(link, utilities.flatten(0, 1).to(precision), available.flatten(0, 1)).double()

    assert torch.equal(found == -math.inf, expected == -math.inf)
    found, expected = (values.clamp(min=-1e15) for values in (found, expected))  # Any such value is never chosen.
    torch.testing.assert_close(found, expected, rtol=ROUNDING[precision], atol=ROUNDING[precision] * steepness)


def two_people(tasks=1):
    """Two alternatives share a nest, a third stands alone, and the last is unavailable, in an empty nest."""
    nests = torch.tensor([[1], [1], [0], [2]]).repeat(2 * tasks, 1, 1)
    lambdas = torch.tensor([1, 0.01, 0.5], dtype=torch.float64).repeat(2 * tasks, 1)
    link = link_of([0, 0, 0], nests, torch.zeros(nests.shape, dtype=torch.float64), lambdas)
    base = torch.zeros(2, tasks, 4, dtype=torch.float64)
    tensors = [base, torch.zeros_like(base)[..., None], torch.ones(2, 1, 40), torch.full((2, 40), -math.log(40))]
    return link, tensors, torch.tensor([True, True, True, False]).expand(2, tasks, 4)


@pytest.mark.parametrize("precision", ROUNDING)
@pytest.mark.parametrize(
    ("utilities", "expected"),
    [
        ((0, 1, -1e4), -100),
        ((-5000, 15_000, 0), -2e6),
        ((0, 0, 20_000), -20_000 - 0.99 * math.log(2)),
        ((990, -math.inf, 990), -math.log(2)),
    ],
)
def test_extreme_utilities_stay_exact(utilities, expected, precision):
    link, tensors, available = two_people()
    tensors[0][..., :3] = torch.tensor(utilities)
    found = nested_log_likelihood(link, *tensors, available, precision)
    assert found.tolist() == pytest.approx([expected] * 2, rel=1e-6)


def test_a_draw_whose_utilities_overflow_leaves_the_gradient_finite():
    link, (base, loadings, factors, log_weights), available = two_people()
    loadings[:, :, 1] = 1
    factors[:] = 0
    factors[:, 0, :2] = torch.tensor([3e38, -3e38])
    wanted = base.requires_grad_(), link.lambdas.requires_grad_()
    found = nested_log_likelihood(link, base, loadings, factors, log_weights, available, torch.float32)
    expected = by_definition(link, base, loadings, factors, log_weights, available)
    results = ([value, *torch.autograd.grad(value.sum(), wanted)] for value in (found, expected))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


def test_a_long_history_does_not_underflow():
    link, tensors, available = two_people(tasks=2000)
    found = nested_log_likelihood(link, *tensors, available, torch.float32)
    assert found.tolist() == pytest.approx([2000 * math.log(0.5 * 2**0.01 / (1 + 2**0.01))] * 2, rel=1e-6)


def test_a_choice_with_no_allocation_is_impossible_unless_it_has_no_rival():
    link, tensors, available = two_people()
    link.log_allocations[:, 0] = ABSENT
    available = available.clone()
    available[1, :, 1:] = False
    found = nested_log_likelihood(link, *tensors, available, torch.float32)
    assert found.tolist() == pytest.approx([ABSENT, 0], abs=1e-6)


@pytest.mark.parametrize("precision", ROUNDING)
@pytest.mark.parametrize("broken", range(6))
@pytest.mark.parametrize("place", range(3))
def test_a_number_that_is_missing_spoils_that_person_alone(broken, place, precision):
    link, tensors, available = two_people()
    [*tensors, link.log_allocations, link.lambdas][broken][1].view(-1)[place] = math.nan
    assert nested_log_likelihood(link, *tensors, available, precision).isnan().tolist() == [False, True]


@pytest.mark.parametrize("parameter", ["log_allocations", "lambdas"])
def test_a_missing_parameter_is_not_overlooked_where_the_task_does_not_use_it(parameter):
    link, tensors, available = two_people()
    getattr(link, parameter)[1, -1] = math.nan
    assert nested_log_likelihood(link, *tensors, available, torch.float32).isnan().tolist() == [False, True]
    adjusted = adjust(link, torch.zeros(2, 4, 9), available[:, 0])
    assert adjusted[:, :3].isnan().flatten(1).tolist() == [[False] * 27, [True] * 27]


@pytest.mark.parametrize("parameter", ["log_allocations", "lambdas"])
def test_plain_autograd_does_not_overlook_it_either(parameter):
    link, tensors, available = two_people()
    getattr(link, parameter)[1, -1] = math.nan
    assert plain_log_likelihood(link, *tensors, available).isnan().tolist() == [False, True]


def test_a_nest_that_the_tree_lacks_is_refused():
    link, tensors, available = two_people()
    link.nests[0, 0] = 3
    with pytest.raises(IndexError):
        nested_log_likelihood(link, *tensors, available, torch.float32)


def test_the_logarithm_has_the_precision_of_float32():
    @numba.njit
    def take_logs(values):
        for place in range(len(values)):
            values[place] = vector_math.log(values[place])

    values = np.concat([np.geomspace(1e-30, 1e30, 10_000), np.linspace(1, 2, 10_000), [np.nan]], dtype=np.float32)
    expected = np.log(values.astype(np.float64))
    take_logs(values)
    np.testing.assert_allclose(values, expected, rtol=3 * np.finfo(np.float32).eps)


def test_an_allocation_that_is_missing_does_not_pass_for_zero():
    found = _log(torch.tensor([1, 0, -1, math.nan], dtype=torch.float64))
    np.testing.assert_array_equal(found, [0, ABSENT, math.nan, math.nan])


CROSSED = {
    "parameters": {"alpha": {"start": 0.5, "bounds": [0, 1]}},
    "nests": {
        "motor": {"members": {"bus": "alpha", "car": "1"}, "lambda": "0.5"},
        "public": {"members": {"bus": "1 - alpha", "walk": "1"}},
    },
}


def test_a_fit_and_its_errors_are_those_of_plain_autograd(monkeypatch):
    written = spec(model={"family": "mixed_logit", "random": {"b_time": {}}}, estimation={"draws": 16}, **CROSSED)
    table = wide_table(people=100)
    with monkeypatch.context() as patch:
        patch.setattr(ChoiceModel, "_has_kernel", lambda *_: False)
        expected = fit(table, written)
    found = fit(table, written)
    assert log_likelihood(found) == pytest.approx(log_likelihood(expected), abs=1e-3)
    assert estimates(found) == pytest.approx(estimates(expected), rel=1e-2)
    ours, theirs = (
        {name: error for name, error in estimates(model, "robust_std_error").items() if error is not None}
        for model in (found, expected)
    )
    assert ours == pytest.approx(theirs, rel=1e-2)
    assert ours.keys() & {"alpha", "public.lambda"}  # A parameter at a bound has no error.


def test_only_a_fit_with_draws_loads_the_compiled_code(monkeypatch):
    for name in ("compiled", "compiled_adjusted", "compiled_nested"):
        monkeypatch.delattr(kernel, name, raising=False)
        monkeypatch.setitem(sys.modules, f"{kernel.__name__}.{name}", None)
    fit(wide_table(people=40), spec(**CROSSED))
    with pytest.raises(ImportError, match="compiled_"):
        fit(wide_table(people=40), spec(model={"family": "mixed_logit"}, **CROSSED))
