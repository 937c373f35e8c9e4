"""A family with its link. It is what estimation fits and export writes, so no family knows the link."""

import torch
from torch import Tensor, nn

from ..families.base import Family
from ..kernel.gpu import kernel_for
from ..kernel.interface import Kernel
from ..kernel.likelihood import panel_log_likelihood
from ..kernel.panel import Batch
from ..kernel.plain import plain_log_likelihood
from ..links.base import Link

_PLAIN_COPIES = 4  # Autograd keeps about this many numbers for each simulated utility.


class ChoiceModel[F: Family](nn.Module):
    def __init__(self, family: F, link: Link) -> None:
        super().__init__()
        self.family = family
        self.link = link

    def forward(self, batch: Batch, noise: Tensor, precision: torch.dtype) -> Tensor:
        """Return each person's log-likelihood, [P], in float64. The logit's kernels work in `precision`."""
        utility = self.family(batch, noise)
        by_task = (batch.tasks, -1)
        base = utility.base.unflatten(1, by_task)
        loadings = utility.loadings.unflatten(1, by_task)
        available = batch.available.unflatten(1, by_task)
        inputs = (base, loadings, utility.factors, utility.log_weights, available)
        kernel = self._kernel(utility.factors.shape[2], base.device)
        if kernel is None:
            return plain_log_likelihood(self.link, *inputs, batch.codes.unflatten(1, by_task)).double()
        return panel_log_likelihood(kernel, *inputs, precision)

    def numbers_per_cell(self, draws: int, device: torch.device) -> int:
        """Estimate how many numbers the likelihood holds for each alternative of a task, beyond its terms."""
        if self._kernel(draws, device) is None:
            return self.family.numbers_per_cell + _PLAIN_COPIES * draws
        return self.family.numbers_per_cell

    def _kernel(self, draws: int, device: torch.device) -> Kernel | None:
        """Only the logit has kernels, and with a single draw they save nothing."""
        return kernel_for(device) if self.link.is_logit and draws > 1 else None
