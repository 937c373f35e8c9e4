"""The parameters that belong to no family, and all that reads them.

    P = link(scale x (V + plus))

V is the family's utility, on terms that may themselves read the parameters.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...data.nesting import ROOT, Memberships
from ...data.scope import ArrayScope
from ...families.parts.tensors import positions
from ...links.base import Link
from ...links.logit import Logit
from ...training.prepare import Training
from .bounded import Bounded, Range
from .nests import Nests

LESS_PARENT = " less its parent's"  # With this ending, a lambda's name is that of its gap from its parent's.


class TaskInputs(NamedTuple):
    """The inputs of N tasks. Where parameters have a row for each person, each has `repeats` tasks in a row."""

    attributes: Tensor  # [N,J,A]
    context: Tensor  # [N,C]
    codes: Tensor  # [N,J]
    available: Tensor  # [N,J]
    repeats: int = 1
    nudge: Tensor | None = None
    memberships: Memberships | None = None


class Setting(NamedTuple):
    """What stands between the utilities of some tasks and their choices."""

    link: Link = Logit()
    plus: Tensor | None = None  # [N,J]
    scale: Tensor | None = None  # [N,1]


class Structure(nn.Module):
    def __init__(self, training: Training, *, held: bool = False) -> None:
        """A `held` structure has no nests and nothing to estimate: each declared parameter stays at its start."""
        super().__init__()
        spec = training.spec
        self.design = training.design
        self.nests = None if held or training.tree is None else Nests(training)
        self._own_lambdas = training.lambdas

        ranges = {
            name: Range(declared.low, declared.high, self.design.values[name])
            for name, declared in spec.parameters.items()
            if not held and name not in spec.fixed
        }
        self._constants = {name: value for name, value in self.design.values.items() if name not in ranges}
        if self.nests is not None:
            ranges |= self.nests.ranges
        self.names = list(ranges)  # Those that are estimated.
        self.bounded = Bounded(ranges) if ranges else None

        self._moving_terms = [
            name
            for name, parts in self.design.parts.items()
            if not spec.parameters_in(part.expression.text for part in parts).isdisjoint(ranges)
        ]
        self.moving_positions = positions(self._moving_terms, among=self.design.coefficients)
        self.zero = nn.Buffer(torch.zeros(1, 1, dtype=torch.float64))

    @property
    def has_moving_terms(self) -> bool:
        return bool(self._moving_terms)

    @property
    def is_held(self) -> bool:
        """Say whether the link is the logit, and nothing is left to estimate."""
        return self.nests is None and self.bounded is None

    def scope(self, tasks: TaskInputs) -> ArrayScope:
        values = self._values(None if self.bounded is None else self.bounded.theta, tasks.repeats)
        return ArrayScope(torch, self.design, tasks.attributes, tasks.context, tasks.nudge, values)

    def _values(self, theta: Tensor | None, repeats: int = 1) -> dict[str, Tensor]:
        """Return each parameter's value, [B,1]. That of a nest's own parameter is a share of its parent's lambda."""
        zero = self.zero.to(torch.float64)
        values = {name: zero + value for name, value in self._constants.items()}
        if self.bounded is None or theta is None:
            return values
        estimated = self.bounded(theta)
        if len(estimated) > 1:
            estimated = estimated.repeat_interleave(repeats, dim=0)
        return values | dict(zip(self.names, estimated.split(1, dim=1), strict=True))

    def with_moving_terms(self, terms: Tensor, tasks: TaskInputs) -> Tensor:
        """Work out again those of the terms [N,J,K] that read an estimated parameter."""
        if not self._moving_terms:
            return terms
        moving = self.design.terms(self.scope(tasks), tasks.codes, tasks.available, only=self._moving_terms)
        return terms.index_copy(2, self.moving_positions, moving.to(terms.dtype))

    def setting(self, tasks: TaskInputs) -> Setting:
        scope = self.scope(tasks)
        link = Logit()
        if self.nests is not None:
            link = self.nests.link(scope, self._zeros(scope), tasks.codes, tasks.attributes, tasks.memberships)
        return Setting(link, self.design.plus(scope, tasks.codes, tasks.available), self.design.scale(scope))

    def _zeros(self, scope: ArrayScope) -> Tensor:
        """Return a zero for each row of the parameters, [B,1]."""
        if not self.names:
            return self.zero.to(torch.float64)
        return torch.zeros_like(scope.number(self.names[0], smooth=True))

    def reported(self, theta: Tensor | None) -> dict[str, Tensor]:
        """Return, as users know them, the declared parameters, the lambdas, and each lambda less its parent's."""
        values = self._values(None if theta is None else theta[None])
        reported = {name: values[name][0, 0] for name in self.design.values}
        if self.nests is None:
            return reported

        scope = ArrayScope(torch, self.design, attributes=None, context=None, parameters=values)
        lambdas = self.nests.lambdas(scope, self._zeros(scope))[0]
        for number, node in enumerate(self.nests.tree.nodes):
            if number != ROOT and (node.lambda_text or node.lambda_name in self._own_lambdas):
                reported[node.lambda_name] = lambdas[number]
                reported[node.lambda_name + LESS_PARENT] = lambdas[number] - lambdas[node.parent]
        return reported

    @torch.no_grad()
    def estimates(self) -> dict[str, float]:
        theta = None if self.bounded is None else self.bounded.theta[0]
        return {name: value.item() for name, value in self.reported(theta).items()}

    def at_bounds(self) -> dict[str, int]:
        """Map each parameter that is at its lower bound to -1, and each at its upper bound to 1."""
        if self.bounded is None:
            return {}
        sides = self.bounded.at_bounds(self.bounded.theta[0].detach().cpu().numpy())
        return {name: int(side) for name, side in zip(self.names, sides, strict=True) if side}
