"""The logit-mixed logit's Hessian in closed form. Its shapes are too weakly determined to difference in float32.

    -H = E[Cov_j(x)] + Cov_prior(s) - Cov_posterior(score of a draw)        summed over people (Louis, 1982)

x holds the terms of the coefficients that do not vary, and s the shapes of the grid points.
"""

import numpy as np
import torch
from torch import Tensor

from ...families.logit_mixed import LogitMixed
from ...kernel.panel import Block
from .likelihood import KernelLikelihood

_DENSE_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}


class GridLikelihood(KernelLikelihood):
    @torch.no_grad()
    def information(self, free_values: np.ndarray) -> np.ndarray:
        family, theta = self.family, self._begin(free_values)[None]
        assert isinstance(family, LogitMixed)
        total = theta.new_zeros(theta.shape[1], theta.shape[1])
        for block, noise in self._with_noise():
            each = (block.batch.available.shape[1] + block.batch.tasks * len(family.nonrandom)) * noise.shape[2]
            size = max(_DENSE_ELEMENTS[theta.device.type] // each, 1)
            for some in (slice(start, start + size) for start in range(0, len(noise), size)):
                total += _information(family, theta, block.take(some), noise[some])
        return total.cpu().numpy()[np.ix_(self.free, self.free)]


def _information(family: LogitMixed, theta: Tensor, block: Block, noise: Tensor) -> Tensor:
    """The plain parameters come first, and then the shapes'."""
    batch, by_task, steady = block.batch, (block.batch.tasks, -1), len(family.nonrandom)
    base, loadings, points, log_prior, _ = torch.func.functional_call(family, {"theta": theta}, (batch, noise))
    utility = torch.baddbmm(
        base.masked_fill(~batch.available, -torch.inf)[..., None].to(points), loadings.to(points), points
    )
    log_shares = utility.unflatten(1, by_task).log_softmax(dim=2)  # [P,T,J,R]
    posterior = (log_prior + log_shares[:, :, 0].sum(dim=1)).softmax(dim=1)  # [P,R]
    shares, terms = log_shares.exp_(), (batch.terms @ family.plain_targets.T).unflatten(1, by_task)
    gaps = (terms - terms[:, :, :1]).to(points)  # [P,T,J,K]
    means, shapes = gaps.mT @ shares, family.shapes(points)  # [P,T,K,R] and [P,S,R]

    information = -_covariance(torch.cat([-means.sum(dim=1), shapes], dim=1), posterior, block.weight)
    information[steady:, steady:] += _covariance(shapes, log_prior.exp(), block.weight)
    squares = (gaps * (shares @ posterior[:, None, :, None])).mT @ gaps - (means * posterior[:, None, None]) @ means.mT
    information[:steady, :steady] += torch.tensordot(block.weight, squares.sum(dim=1).double(), dims=1)
    return information


def _covariance(values: Tensor, probabilities: Tensor, weight: Tensor) -> Tensor:
    """Of values [P,D,R] over their draws, summed over the people."""
    centred = values - values @ probabilities[..., None]
    return torch.tensordot(weight, ((centred * probabilities[:, None]) @ centred.mT).double(), dims=1)
