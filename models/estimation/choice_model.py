"""A family with its structure. It is what estimation fits and export writes, so no family knows of nests or scales."""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ..families.base import Family
from ..families.parts.utility import Utility
from ..kernel.gpu import kernel_for
from ..kernel.likelihood import panel_log_likelihood
from ..kernel.nested_likelihood import nested_log_likelihood
from ..kernel.panel import Batch
from ..kernel.plain import plain_log_likelihood
from ..links.base import Link
from ..links.nested import Nested
from .structure.module import Setting, Structure, TaskInputs

_PLAIN_COPIES = 4  # Autograd keeps about this many numbers for each simulated utility.
_NESTED_COPIES = 12  # And this many for each leaf of a nest.
_NUMBERS_PER_LEAF = 4  # With a kernel, a leaf takes about this many numbers for all its draws together.


class BlockDraws(Protocol):
    """The draws of a block's people."""

    def utility(self, family: Family, batch: Batch) -> Utility:
        """Return the utility in each draw, with weights that make their sum an estimate of the likelihood."""
        ...


class Linked(NamedTuple):
    """Utilities as the link takes them."""

    link: Link
    base: Tensor  # [P,T,J]
    loadings: Tensor  # [P,T,J,F]
    available: Tensor  # [P,T,J]


class ChoiceModel[F: Family](nn.Module):
    def __init__(self, family: F, structure: Structure) -> None:
        super().__init__()
        self.family = family
        self.structure = structure

    def forward(self, batch: Batch, draws: BlockDraws, precision: torch.dtype) -> Tensor:
        """Return each person's log-likelihood, [P], in float64. The kernels work in `precision`."""
        batch = self.with_terms(batch)
        return self.log_likelihood(batch, draws.utility(self.family, batch), precision)

    def with_terms(self, batch: Batch) -> Batch:
        """Return the batch as the family must see it: with the terms that the declared parameters now give."""
        if batch.attributes is None:
            return batch
        terms = self.structure.with_moving_terms(_by_task(batch.terms, batch), _task_inputs(batch))
        return batch._replace(terms=terms.reshape(batch.terms.shape))

    def linked(self, batch: Batch, base: Tensor, loadings: Tensor) -> Linked:
        """Add `plus` to a family's utility, scale it, and then correct it for the sampling of alternatives."""
        setting = Setting() if batch.attributes is None else self.structure.setting(_task_inputs(batch))
        by_task = (batch.tasks, -1)
        base = base.unflatten(1, by_task)
        loadings = loadings.unflatten(1, by_task)
        if setting.plus is not None:
            base = base + setting.plus.to(base.dtype).reshape(base.shape)
        if setting.scale is not None:
            scale = setting.scale.to(base.dtype).reshape(-1, batch.tasks, 1)
            base = base * scale
            loadings = loadings * scale[..., None]
        if batch.correction is not None:
            base = base + batch.correction.unflatten(1, by_task)
        return Linked(setting.link, base, loadings, batch.available.unflatten(1, by_task))

    def log_likelihood(self, batch: Batch, utility: Utility, precision: torch.dtype) -> Tensor:
        link, base, loadings, available = self.linked(batch, utility.base, utility.loadings)
        inputs = (base, loadings, utility.factors, utility.log_weights, available)
        if not self._has_kernel(utility.factors.shape[2], base.device):
            return plain_log_likelihood(link, *inputs).double()
        if isinstance(link, Nested):
            return nested_log_likelihood(link, *inputs, precision)
        kernel = kernel_for(base.device)
        assert kernel is not None
        return panel_log_likelihood(kernel, *inputs, precision)

    def adjusted_utilities(self, batch: Batch, utility: Utility) -> Tensor:
        """Return utilities [P,T,J,R] whose softmax gives the probabilities. They have the precision of the factors."""
        link, base, loadings, available = self.linked(batch, utility.base, utility.loadings)
        precision = utility.factors.dtype
        base = base.masked_fill(~available, -math.inf)
        base = base - base.amax(dim=2, keepdim=True)  # A large level would cost float32 its digits.
        utilities = (loadings.flatten(1, 2).to(precision) @ utility.factors).add_(
            base.flatten(1)[..., None].to(precision)
        )
        by_task = _by_task(utilities, batch)
        if isinstance(link, Nested) and not torch.is_grad_enabled() and self._has_kernel(by_task.shape[2], base.device):
            from ..kernel.compiled_adjusted import adjust  # Numba is slow to load, and one draw does not need it.

            adjusted = adjust(link, by_task, available.flatten(0, 1))
        else:
            adjusted = link.adjusted(by_task)
        return adjusted.reshape(*base.shape, -1)

    def numbers_per_cell(self, draws: int, device: torch.device) -> int:
        """Estimate how many numbers the likelihood holds for each alternative of a task, beyond its terms."""
        nests = self.structure.nests
        leaves = 0 if nests is None else nests.leaf_nests.shape[1]
        if self._has_kernel(draws, device):
            return self.family.numbers_per_cell + _NUMBERS_PER_LEAF * leaves
        copies = _PLAIN_COPIES if nests is None else _NESTED_COPIES * leaves
        return self.family.numbers_per_cell + copies * draws

    def _has_kernel(self, draws: int, device: torch.device) -> bool:
        """With a single draw a kernel saves nothing. Nests have one only on a CPU."""
        if draws == 1:
            return False
        if self.structure.nests is not None:
            return device.type == "cpu"
        return kernel_for(device) is not None


def _by_task(values: Tensor, batch: Batch) -> Tensor:
    """Turn values [P,M,...] into [N,J,...]."""
    return values.unflatten(1, (batch.tasks, -1)).flatten(0, 1)


def _task_inputs(batch: Batch) -> TaskInputs:
    assert batch.attributes is not None
    assert batch.context is not None
    return TaskInputs(
        attributes=_by_task(batch.attributes, batch),
        context=batch.context.flatten(0, 1),
        codes=_by_task(batch.codes, batch),
        available=_by_task(batch.available, batch),
        repeats=batch.tasks,
    )
