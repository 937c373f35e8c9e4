"""A parametric model's weighted log-likelihood, as a function of its free parameters."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ...kernel.panel import Panel
from ..choice_model import ChoiceModel
from .basis import Basis
from .theta import Theta

_ROUNDING_STEPS = 10  # One person's log-likelihood may be off by about this many times the machine epsilon.


class Evaluation(NamedTuple):
    log_likelihood: float
    gradient: np.ndarray  # [D]


class PersonScores(NamedTuple):
    first_observations: np.ndarray  # [P]
    scores: np.ndarray  # [P,D], with the weights, and summed over each person's copies
    copies: np.ndarray  # [P]

    def outer_products(self) -> np.ndarray:
        """Sum the outer product [D,D] of each copy's own score."""
        scaled = self.scores / np.sqrt(self.copies)[:, None]
        return scaled.T @ scaled


class Likelihood:
    """A subclass supplies `_evaluate` and `scores`, and `information` if that has a closed form."""

    is_adapted = False  # Whether its draws follow each person's posterior.

    def __init__(
        self, model: ChoiceModel[ParametricFamily], panel: Panel, precision: torch.dtype, on_pass: Callable[[], None]
    ) -> None:
        self.family = family = model.family
        self.parameters = Theta(model)
        self.panel = panel
        self.precision = precision

        self.free = self.parameters.free
        self.may_diverge = np.array([name in family.may_diverge for name in self.parameters.free_names], dtype=bool)
        self.basis = Basis.of(family, self.parameters.free_names, self.parameters.vector(family.units, 1.0)[self.free])
        self._on_pass = on_pass
        self._last_values = np.empty(0)
        self._last_evaluation: Evaluation | None = None

    def __call__(self, values: np.ndarray) -> Evaluation:
        """Evaluate the log-likelihood and its gradient. The last answer is kept, since a search often asks again."""
        if self._last_evaluation is None or not np.array_equal(self._last_values, values):
            self._last_evaluation = self._evaluate(values)
            self._last_values = values.copy()
        return self._last_evaluation

    @property
    def rounding(self) -> float:
        """Return a change in the log-likelihood that rounding can make. Large counts multiply it."""
        return _ROUNDING_STEPS * torch.finfo(self.precision).eps * float(np.linalg.norm(self.panel.weights()))

    def theta(self, values: np.ndarray) -> np.ndarray:
        theta = self.parameters.fixed_values.copy()
        theta[self.free] = values
        return theta

    def log_likelihood(self, values: np.ndarray) -> float:
        return self(values).log_likelihood

    def adapt(self, values: np.ndarray) -> None:
        """Place each person's draws on their posterior under these values, if draws are adapted."""

    def reach(self, values: np.ndarray) -> float:
        """Say how far these values are from where the draws were adapted, if they can follow only as far as 1."""
        return 0

    def information(self, values: np.ndarray) -> np.ndarray | None:
        """Return minus the Hessian [D,D], or None if it has no closed form."""
        return None

    def scores(self, values: np.ndarray) -> Iterator[PersonScores]:
        """Yield, for each block, its people's gradients of the log-likelihood."""
        raise NotImplementedError

    def _evaluate(self, values: np.ndarray) -> Evaluation:
        raise NotImplementedError

    def _begin_pass(self, values: np.ndarray) -> Tensor:
        """Report one more pass over the data, and return its `theta` on the model's device."""
        self._on_pass()
        return torch.as_tensor(self.theta(values), device=self.parameters.device)
