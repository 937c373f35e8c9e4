"""A link that the package has never seen is fitted, exported and served, and every query is right under it."""

import inspect

import numpy as np
import polars as pl
import pytest
import torch
from scipy.integrate import simpson

from tastemix.models import FitError, fit
from tastemix.models.estimation import fit as fitting
from tastemix.models.links.base import Link
from tastemix.models.links.logit import Logit

from ..surveys import estimates, log_likelihood, probabilities, spec
from . import test_families as suite
from .test_families import FEW, TABLE, VARIANTS


class Doubled(Link):
    """A logit on doubled utilities. Its logsum and its errors are half the usual, to stay in units of utility."""

    name = "doubled"

    def adjusted(self, utilities, codes):
        best = utilities.amax(dim=1, keepdim=True)
        doubled = 2 * (utilities - best)
        return doubled + best - doubled.exp().sum(dim=1, keepdim=True).log() / 2

    def substitutes(self, utilities, probabilities, codes):
        return 2**0.5 * probabilities.unsqueeze(2)

    def errors(self, uniforms, codes):
        return Logit().errors(uniforms, codes) / 2


def under(link, work, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "link_for", lambda spec: link)
        return work(*arguments)


FAMILIES = [name for name, written in VARIANTS.items() if name in (written["family"], "mapl regret")]


@pytest.fixture(scope="module", params=FAMILIES)
def model(request):
    return under(Doubled(), suite.fitted, request.param)


def arguments_of(test):
    return set(inspect.signature(test).parameters)


SHARED_TESTS = [
    pytest.param(test, id=name, marks=getattr(test, "pytestmark", []))
    for name, test in vars(suite).items()
    if name.startswith("test_") and arguments_of(test) in ({"model"}, {"model", "tmp_path"})
]


@pytest.mark.parametrize("test", SHARED_TESTS)
def test_the_shared_suite_holds_under_another_link(model, test, request):
    """Run each test of the shared suite that takes only a fitted model, on the models above."""
    test(**{name: request.getfixturevalue(name) for name in arguments_of(test)})


def test_doubled_utilities_halve_the_estimates():
    plain = fit(TABLE, spec())
    doubled = under(Doubled(), fit, TABLE, spec())
    assert log_likelihood(doubled) == pytest.approx(log_likelihood(plain))
    assert estimates(doubled) == pytest.approx({name: value / 2 for name, value in estimates(plain).items()}, rel=1e-5)


@pytest.mark.parametrize("link", [Logit(), Doubled()], ids=lambda link: link.name)
def test_a_toll_is_worth_the_area_under_demand_where_money_differs_by_alternative(link):
    written = spec()
    written["utilities"]["car"]["b_car_cost"] = "cost"
    model = under(link, fit, TABLE, written | {"fixed": {"b_car_cost": -0.15}})
    tolls = np.linspace(0, 4, 41)
    demand = [probabilities(model, FEW.with_columns(pl.col("car_cost") + toll))[:, 1].sum() for toll in tolls]
    welfare = model.scenario(FEW, changes={"cost": {"car": "cost + 4"}}).welfare
    assert welfare.total == pytest.approx(-simpson(demand, x=tolls), rel=1e-6)


@pytest.mark.parametrize("link", [Logit(), Doubled()], ids=lambda link: link.name)
def test_substitutes_are_the_slopes_of_probabilities_and_probabilities_those_of_the_logsum(link):
    codes = torch.arange(4)[None]
    utilities = torch.tensor([0.3, -1.0, 2.0, 0.0], dtype=torch.float64)

    def adjusted(values):
        return link.adjusted(values[None, :, None], codes)[0, :, 0]

    shares = adjusted(utilities).softmax(dim=0)
    slopes = torch.func.jacrev(lambda values: adjusted(values).softmax(dim=0))(utilities)
    substitutes = link.substitutes(utilities[None, :, None], shares[None, :, None], codes)[0, :, :, 0]
    others = ~torch.eye(4, dtype=torch.bool)
    torch.testing.assert_close((substitutes @ substitutes.T)[others], -slopes[others])
    torch.testing.assert_close(torch.func.grad(lambda values: adjusted(values).logsumexp(dim=0))(utilities), shares)


def test_a_fast_path_that_is_not_the_graph_is_never_served():
    class Impostor(Doubled):
        name = "logit"

    with pytest.raises(FitError, match="served probabilities differ"):
        under(Impostor(), fit, TABLE, spec())
