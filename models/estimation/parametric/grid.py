"""The logit-mixed logit's Hessian in closed form. Its shapes are too weakly determined to difference in float32.

    -H = E[Cov_j(x)] + Cov_prior(s) - Cov_posterior(score of a draw)        summed over people (Louis, 1982)

x holds the terms of the K coefficients that do not vary, and s the S shapes of the grid points.
"""

import numpy as np
import torch
from torch import Tensor

from ...families.logit_mixed import LogitMixed
from ...kernel.panel import Block
from ..adapted.noise_draws import NoiseDraws
from ..choice_model import BlockDraws, ChoiceModel
from .kernel_likelihood import KernelLikelihood

_DENSE_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}  # People are taken in groups that hold about this many numbers.


class GridLikelihood(KernelLikelihood):
    @torch.no_grad()
    def information(self, values: np.ndarray) -> np.ndarray:
        family = self.family
        theta = self._begin_pass(values)
        self.parameters.write(self.theta(values))
        information = theta.new_zeros(len(theta), len(theta))
        for block in self._blocks:
            people, cells = block.batch.available.shape
            per_person = (cells + block.batch.tasks * len(family.nonrandom)) * self.draw_count
            group_size = max(_DENSE_ELEMENTS[theta.device.type] // per_person, 1)
            for start in range(0, people, group_size):
                group = block.take(slice(start, start + group_size))
                information += _information(self._model, group, self._make_draws(group), self.basis.is_stretched)
        return information.cpu().numpy()[np.ix_(self.free, self.free)]


def _information(model: ChoiceModel, block: Block, draws: BlockDraws, needs_digits: bool) -> Tensor:
    """Return -H for one block. The coefficients that do not vary come first, and then the parameters of the shapes."""
    family = model.family
    assert isinstance(family, LogitMixed)
    batch = block.batch
    utility = draws.utility(family, batch)
    if needs_digits:  # Terms that nearly repeat each other leave a small difference of large sums.
        utility = utility._replace(factors=utility.factors.double())
    points = utility.factors  # [P,F,R]
    log_prior = utility.log_weights  # [P,R]
    assert log_prior is not None

    log_probabilities = model.adjusted_utilities(batch, utility).log_softmax(dim=2)  # [P,T,J,R]
    posterior = (log_prior + log_probabilities[:, :, 0].sum(dim=1)).softmax(dim=1)  # [P,R]
    probabilities = log_probabilities.exp_()

    terms = model.linked(batch, utility.base, batch.terms @ family.plain_targets.T).loadings  # [P,T,J,K]
    gaps = (terms - terms[:, :, :1]).to(points)  # [P,T,J,K], from the chosen alternative
    mean_gaps = gaps.mT @ probabilities  # [P,T,K,R]
    shapes = family.shapes(points)  # [P,S,R]

    nonrandom = len(family.nonrandom)
    scores_by_draw = torch.cat([-mean_gaps.sum(dim=1), shapes], dim=1)  # [P,K+S,R]
    information = -_covariance(scores_by_draw, posterior, block.weight)
    if isinstance(draws, NoiseDraws) and draws.log_ratios is not None:
        information[nonrandom:, nonrandom:] += block.weight.sum() * _covariance_over_grid(family)
    else:
        information[nonrandom:, nonrandom:] += _covariance(shapes, log_prior.exp().to(shapes), block.weight)

    posterior_probabilities = probabilities @ posterior[:, None, :, None]  # [P,T,J,1]
    second_moments = (gaps * posterior_probabilities).mT @ gaps  # [P,T,K,K]
    within_tasks = second_moments - (mean_gaps * posterior[:, None, None]) @ mean_gaps.mT  # [P,T,K,K]
    information[:nonrandom, :nonrandom] += torch.tensordot(block.weight, within_tasks.sum(dim=1).double(), dims=1)
    return information


def _covariance_over_grid(family: LogitMixed) -> Tensor:
    """Return the exact covariance [S,S] of the shapes. Those of different coordinates are independent."""
    shapes, logits = family.along_each_coordinate()
    each_alone = torch.eye(len(logits), dtype=logits.dtype, device=logits.device)
    weights = logits.softmax(dim=1)  # [F,G]
    centred = shapes - (weights @ shapes.T)[..., None]  # [F,order,G]
    by_coordinate = (centred * weights[:, None]) @ centred.mT
    return torch.einsum("fmn,fg->mfng", by_coordinate, each_alone).flatten(2).flatten(0, 1)


def _covariance(values: Tensor, draw_weights: Tensor, person_weights: Tensor) -> Tensor:
    """Return the covariance [D,D] of values [P,D,R] over their draws, summed over the people."""
    centred = values - values @ draw_weights[..., None]
    by_person = (centred * draw_weights[:, None]) @ centred.mT
    return torch.tensordot(person_weights, by_person.double(), dims=1)
