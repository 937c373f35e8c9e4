"""What a block's choices say of its people's tastes, in the terms that importance sampling asks for."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...families.parts.mixture import Sample
from ...families.parts.utility import Utility
from ...importance.proposal import ImportanceSample
from ...kernel.panel import Batch
from ..choice_model import ChoiceModel
from .scores import Scores


class Units(NamedTuple):
    """A mixture has no normal scores, so its values count in these units: value = centre + scale x score."""

    centre: Tensor  # [B,F,1]
    scale: Tensor  # [B,F,1]


class BlockEvidence:
    def __init__(self, model: ChoiceModel, batch: Batch, scores: Scores) -> None:
        self.available = batch.available.unflatten(1, (batch.tasks, -1))
        self._model = model
        self._batch = model.with_terms(batch)
        self._scores = scores
        self._cells: Utility | None = None
        mixture = model.family.mixture(batch)
        self.units = None if mixture is None else Units(*mixture.moments())

    def utilities(self, scores: Tensor) -> Tensor:
        scores = scores.float()
        utility = self._utility(ImportanceSample(scores, torch.zeros_like(scores[:, 0])))
        return self._model.adjusted_utilities(self._batch, utility)

    def posterior(self, draws: ImportanceSample) -> Tensor:
        """A draw's posterior weight is the derivative of the log-likelihood by its log-weight."""
        utility = self._utility(draws)
        assert utility.log_weights is not None
        with torch.enable_grad():
            log_weights = utility.log_weights.detach().requires_grad_()
            weighted = utility._replace(log_weights=log_weights)
            by_person = self._model.log_likelihood(self._batch, weighted, torch.float32)
            return torch.autograd.grad(by_person.sum(), log_weights)[0].float()

    def _utility(self, draws: ImportanceSample) -> Utility:
        """No draw changes the base or the loadings, so after the first call the family sees one task of each person."""
        batch = self._batch if self._cells is None else self._batch.first_task()
        family = self._model.family
        if self.units is None:
            utility = self._scores.draws(draws).utility(family, batch)
        else:
            values = self.units.centre + self.units.scale * draws.scores
            utility = family.at(batch, Sample(values, draws.log_ratios))
        self._cells = self._cells or utility
        return utility._replace(base=self._cells.base, loadings=self._cells.loadings)
