"""A training step whose gradient is not finite is skipped, and a run that skips many of them fails."""

from itertools import count

import pytest
import torch

from tastemix.models import FitError, fit
from tastemix.models.families.neural_net import NeuralNet

from ..surveys import log_likelihood, spec, wide_table

TABLE = wide_table(people=60)
STEPS = 40


def fit_with_spoiled_steps(monkeypatch, spoiled, value=torch.nan, replicates=0):
    """Fill the gradient of some steps with `value`, and leave the loss finite. Numbers run on through the bootstrap."""
    forward = NeuralNet.forward
    step_numbers = count(1)

    def spoiling(self, batch, noise):
        utility = forward(self, batch, noise)
        if self.training and next(step_numbers) in spoiled:
            utility.base.register_hook(lambda gradient: torch.full_like(gradient, value))
        return utility

    written = spec(model={"family": "neural_net", "steps": STEPS}, estimation={"replicates": replicates})
    with monkeypatch.context() as patch:
        patch.setattr(NeuralNet, "forward", spoiling)
        return fit(TABLE, written, warn=False)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_run_with_no_finite_gradient_fails_at_the_first_check_that_shows_it(monkeypatch, value):
    with pytest.raises(FitError, match="gradient was not finite in 6 of the first 6 training steps") as raised:
        fit_with_spoiled_steps(monkeypatch, range(1, STEPS + 1), value)
    assert raised.value.code == "not_finite"


def test_a_tenth_of_the_steps_may_be_skipped_and_no_more(monkeypatch):
    unspoiled = fit_with_spoiled_steps(monkeypatch, [])
    spoiled = fit_with_spoiled_steps(monkeypatch, [1, 11, 21, 31])
    assert log_likelihood(spoiled) != log_likelihood(unspoiled)
    assert log_likelihood(spoiled) == pytest.approx(log_likelihood(unspoiled), rel=0.1)

    with pytest.raises(FitError, match="in 5 of the first 40 training steps"):
        fit_with_spoiled_steps(monkeypatch, [1, 11, 21, 31, STEPS])


def test_a_bootstrap_replicate_that_skips_many_steps_fails_the_fit(monkeypatch):
    second_replicate = range(2 * STEPS + 1, 3 * STEPS + 1)
    with pytest.raises(FitError, match="gradient was not finite"):
        fit_with_spoiled_steps(monkeypatch, second_replicate, replicates=3)
