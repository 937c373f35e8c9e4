"""A family with its link. It is what estimation fits and export writes, so no family knows the link."""

import math
from typing import Protocol

import torch
from torch import Tensor, nn

from ..families.base import Family
from ..families.parts.utility import Utility
from ..kernel.gpu import kernel_for
from ..kernel.interface import Kernel
from ..kernel.likelihood import panel_log_likelihood
from ..kernel.panel import Batch
from ..kernel.plain import plain_log_likelihood
from ..links.base import Link

_PLAIN_COPIES = 4  # Autograd keeps about this many numbers for each simulated utility.


class BlockDraws(Protocol):
    """The draws of a block's people."""

    def utility(self, family: Family, batch: Batch) -> Utility:
        """Return the utility in each draw, with weights that make their sum an estimate of the likelihood."""
        ...


class ChoiceModel[F: Family](nn.Module):
    def __init__(self, family: F, link: Link) -> None:
        super().__init__()
        self.family = family
        self.link = link

    def forward(self, batch: Batch, draws: BlockDraws, precision: torch.dtype) -> Tensor:
        """Return each person's log-likelihood, [P], in float64. The logit's kernels work in `precision`."""
        return self.log_likelihood(batch, draws.utility(self.family, batch), precision)

    def log_likelihood(self, batch: Batch, utility: Utility, precision: torch.dtype) -> Tensor:
        by_task = (batch.tasks, -1)
        base = utility.base.unflatten(1, by_task)
        loadings = utility.loadings.unflatten(1, by_task)
        available = batch.available.unflatten(1, by_task)
        inputs = (base, loadings, utility.factors, utility.log_weights, available)
        kernel = self._kernel(utility.factors.shape[2], base.device)
        if kernel is None:
            return plain_log_likelihood(self.link, *inputs, batch.codes.unflatten(1, by_task)).double()
        return panel_log_likelihood(kernel, *inputs, precision)

    def adjusted_utilities(self, batch: Batch, utility: Utility) -> Tensor:
        """Return utilities [P,T,J,R] whose softmax gives the probabilities. They have the precision of the factors."""
        by_task = (batch.tasks, -1)
        precision = utility.factors.dtype
        base = utility.base.masked_fill(~batch.available, -math.inf).unflatten(1, by_task)  # [P,T,J]
        base = base - base.amax(dim=2, keepdim=True)  # A large level would cost float32 its digits.
        base = base.flatten(1)[..., None].to(precision)  # [P,M,1]
        utilities = (utility.loadings.to(precision) @ utility.factors).add_(base).unflatten(1, by_task)
        codes = batch.codes.unflatten(1, by_task)
        return self.link.adjusted(utilities.flatten(0, 1), codes.flatten(0, 1)).view_as(utilities)

    def numbers_per_cell(self, draws: int, device: torch.device) -> int:
        """Estimate how many numbers the likelihood holds for each alternative of a task, beyond its terms."""
        if self._kernel(draws, device) is None:
            return self.family.numbers_per_cell + _PLAIN_COPIES * draws
        return self.family.numbers_per_cell

    def _kernel(self, draws: int, device: torch.device) -> Kernel | None:
        """Only the logit has kernels, and with a single draw they save nothing."""
        return kernel_for(device) if self.link.is_logit and draws > 1 else None
