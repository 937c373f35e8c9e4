"""Turn a tree of nests and the values of its parameters into the link of some tasks."""

import math
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from ...data.nesting import ROOT, Memberships, Node
from ...data.scope import ArrayScope
from ...families.parts.tensors import constant
from ...links.nested import ABSENT, Nested
from ...spec.expressions import parse, quote
from ...training.prepare import Training
from .bounded import Range

_START = 0.8  # A nest's lambda starts at this share of its parent's. At 1, allocations would have no slope.
_SMALLEST = 0.01  # And it stays above this share.
_TINY = 1e-300


class Nests(nn.Module):
    """A nest's own parameter is its lambda as a share of its parent's, so that simple bounds keep them in order."""

    def __init__(self, training: Training) -> None:
        super().__init__()
        assert training.tree is not None
        self.tree = tree = training.tree
        self._code_count = len(training.design.inputs.alternatives)
        fixed = training.spec.fixed
        estimated = [name for name in training.lambdas if name not in fixed]

        # Each lambda is a product of expressions: its own, and those of its parents for as long as it is a share.
        own_texts = []
        products = np.eye(len(tree.nodes))
        for number, node in enumerate(tree.nodes):
            if node.lambda_text is None and node.lambda_name not in fixed:
                own_texts.append(quote(node.lambda_name) if node.lambda_name in estimated else "1")
                products[number] += products[node.parent]
            else:
                own_texts.append(node.lambda_text or repr(fixed[node.lambda_name]))
        self._lambda_texts = list(dict.fromkeys(own_texts))
        self.products = constant(products @ np.eye(len(self._lambda_texts))[_places(own_texts, self._lambda_texts)])

        allocations = list(chain.from_iterable(tree.leaf_allocations))
        self._allocation_texts = list(dict.fromkeys(allocations))
        places = np.reshape(_places(allocations, self._allocation_texts), tree.leaf_nests.shape)
        self.leaf_allocations = constant(places, torch.int64)
        self.leaf_nests = constant(tree.leaf_nests, torch.int64)

        ancestry = tree.ancestry()
        self.parents = constant(tree.parents, torch.int64)
        self.ancestry = constant(ancestry)
        self._depth = int(ancestry.sum(axis=1).max()) - 1
        self.ranges = _ranges(training, tree.nodes, estimated)

    def lambdas(self, scope: ArrayScope, zeros: Tensor) -> Tensor:
        """Return every nest's lambda, [B,M]. `zeros` [B,1] has a row for each set of parameters."""
        own = _evaluated(self._lambda_texts, scope, zeros)
        return (own.log() @ self.products.to(own.dtype).transpose(0, 1)).exp()

    def link(
        self, scope: ArrayScope, zeros: Tensor, codes: Tensor, attributes: Tensor, added: Memberships | None
    ) -> Nested:
        codes = torch.where(codes < self._code_count, codes, -1)  # A calibration may list more alternatives.
        nests = self.tree.nests_of(torch, self.leaf_nests[codes], attributes)  # [N,J,L]
        places = self.leaf_allocations[codes]
        logs = _log(_evaluated(self._allocation_texts, scope, zeros))  # [B,texts]
        in_every_task = logs + torch.zeros_like(codes[:, :1])
        log_allocations = in_every_task.gather(1, places.flatten(1, 2)).reshape_as(places)

        if added is not None:
            in_every_cell = torch.zeros_like(nests[:, :, :1])
            is_replaced = added.allocations.sum(dim=2, keepdim=True) > 0
            nests = torch.cat([nests, added.nests + in_every_cell], dim=2)
            own = torch.where(is_replaced, ABSENT, log_allocations)
            log_allocations = torch.cat([own, _log(added.allocations) + in_every_cell], dim=2)

        return Nested(
            nests=nests,
            log_allocations=log_allocations,
            lambdas=self.lambdas(scope, zeros),
            parents=self.parents,
            ancestry=self.ancestry,
            depth=self._depth,
            is_crossed=added is not None or self.leaf_nests.shape[1] > 1,
        )


def _log(allocations: Tensor) -> Tensor:
    """An allocation of 0 gives ABSENT. One that is negative or NaN gives NaN."""
    logs = torch.where(allocations > 0, allocations.clamp(min=_TINY).log(), math.nan)
    return torch.where(allocations == 0, ABSENT, logs)


def _places(texts: list[str], among: list[str]) -> list[int]:
    return [among.index(text) for text in texts]


def _evaluated(texts: list[str], scope: ArrayScope, zeros: Tensor) -> Tensor:
    return torch.cat([zeros + parse(text)(scope) for text in texts], dim=1)


def _ranges(training: Training, nodes: list[Node], estimated: list[str]) -> dict[str, Range]:
    """Return the range of each estimated share. The spec's `start` gives a lambda itself."""
    spec = training.spec
    given = spec.start | spec.fixed
    scope = ArrayScope(np, training.design, attributes=None, context=None)
    first_lambdas = [1.0]
    ranges = {}
    for node in nodes[ROOT + 1 :]:
        of_parent = first_lambdas[node.parent]
        if node.lambda_name in estimated:
            share = np.clip(given.get(node.lambda_name, _START * of_parent) / of_parent, _SMALLEST, 1)
            ranges[node.lambda_name] = Range(_SMALLEST, 1, share)
            first_lambdas.append(share * of_parent)
        elif node.lambda_text:
            first_lambdas.append(float(parse(node.lambda_text)(scope)))
        else:
            first_lambdas.append(given.get(node.lambda_name, of_parent))
    return ranges
