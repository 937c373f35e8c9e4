"""All the parameters of a parametric model as one vector: the family's, and then the structure's."""

import numpy as np
import torch
from torch import Tensor

from ...families.parametric import ParametricFamily
from ..choice_model import ChoiceModel

_OTHER_STARTS = 0.5  # Another start moves the structure's parameters by about this many of their units.


class Theta:
    def __init__(self, model: ChoiceModel[ParametricFamily]) -> None:
        self._family = family = model.family
        self._structure = model.structure
        self._bounded = model.structure.bounded
        self._count = len(family.parameter_names)  # The family's.
        self.names = family.parameter_names + model.structure.names
        self.device = family.theta.device

        self.free = np.array([name not in family.fixed for name in self.names])
        self.free_names = [name for name in self.names if name not in family.fixed]
        self.fixed_values = self.vector(family.fixed, 0.0)
        self._structure_start = dict(zip(model.structure.names, self.read()[self._count :], strict=True))

    def vector(self, values: dict[str, float], otherwise: float) -> np.ndarray:
        """Put values by name into the order of `theta`."""
        return np.array([values.get(name, otherwise) for name in self.names], dtype=float)

    def start(self, given: dict[str, float]) -> dict[str, float]:
        """Return the first start. The structure has already taken in what is `given` for it."""
        return self._family.start | given | self._structure_start

    def another_start(self, random: np.random.Generator) -> dict[str, float]:
        of_family = self._family.another_start(random)
        return of_family | {name: random.normal(start, _OTHER_STARTS) for name, start in self._structure_start.items()}

    def by_module(self, theta: Tensor) -> dict[str, Tensor]:
        """Part `theta` [B,D] by the names that the model has for its parameters."""
        if self._bounded is None:
            return {"family.theta": theta}
        return {"family.theta": theta[:, : self._count], "structure.bounded.theta": theta[:, self._count :]}

    def read(self) -> np.ndarray:
        """Return the values that the model now has."""
        own = (self._family.theta,) if self._bounded is None else (self._family.theta, self._bounded.theta)
        return torch.cat(own, dim=1)[0].detach().cpu().numpy()

    @torch.no_grad()
    def write(self, theta: np.ndarray) -> None:
        self._family.set_theta(theta[: self._count])
        if self._bounded is not None:
            self._bounded.theta.copy_(torch.as_tensor(theta[self._count :]))

    def signs(self, theta: np.ndarray) -> np.ndarray:
        """Return the multipliers, each 1 or -1, that give the same model in its conventional form."""
        return np.concatenate([self._family.signs(theta[: self._count]), np.ones(len(theta) - self._count)])

    def derived(self, theta: Tensor) -> dict[str, Tensor]:
        """Return what is reported beside the family's parameters. The structure's own count as derived."""
        of_structure = self._structure.reported(None if self._bounded is None else theta[self._count :])
        return self._family.derived(theta[: self._count]) | of_structure

    def stepped(self, theta: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return `theta` after each of these steps in the free parameters, [steps,D]. None leaves its bounds."""
        all_steps = np.zeros((len(steps), len(theta)))
        all_steps[:, self.free] = steps
        vectors = theta + all_steps
        if self._bounded is not None:
            vectors[:, self._count :] = self._bounded.stepped(theta[self._count :], all_steps[:, self._count :])
        return vectors
