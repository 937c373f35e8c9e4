"""Networks that score an alternative, with the same weights for all of them."""

import numpy as np
import torch
from torch import Tensor, nn

from ...kernel.panel import Batch
from ...training.prepare import Training
from ..base import constant
from .network import Network, Standardised


class AlternativeNetwork(nn.Module):
    """An alternative's terms, its label and the person's covariates to [P,M,outputs]. It starts at zero."""

    def __init__(
        self,
        training: Training,
        hidden: list[int],
        outputs: int,
        personal: bool = True,
        dropout: float = 0.0,
        penalty: float = 1.0,
    ) -> None:
        """Without `personal`, it sees the terms alone."""
        super().__init__()
        train, inputs = training.parts["train"], training.design.inputs
        self.terms = Standardised(training.terms[train][training.choices.available[train]])
        self.covariates = (
            Standardised(training.covariates[train]) if personal and training.covariates.shape[1] else None
        )
        self.labels = constant(np.arange(len(inputs.alternatives) if personal and inputs.labelled else 0), torch.int64)
        size = training.terms.shape[-1] + len(self.labels) + (training.covariates.shape[1] if self.covariates else 0)
        self.network = Network(size, hidden, outputs, nn.functional.silu, dropout, penalty)

    def _with_identity(self, terms: Tensor, batch: Batch) -> Tensor:
        """Append each alternative's label and the person's covariates to `terms[P,M,...,K]`."""
        features, blank = [terms], torch.zeros_like(terms.sum(dim=-1, keepdim=True))
        if len(self.labels):
            features.append((batch.codes.unsqueeze(2) == self.labels).to(terms.dtype))
        if self.covariates:
            features.append(self.covariates(batch.covariates).unsqueeze(1))
        if len(features) == 1:
            return terms
        others = [blank + (feature.unsqueeze(2) if terms.dim() == 4 else feature) for feature in features[1:]]
        return torch.cat([terms, *others], dim=-1)

    def forward(self, batch: Batch) -> Tensor:
        return self.network(self._with_identity(self.terms(batch.terms), batch))


class RegretNetwork(AlternativeNetwork):
    """Sums the network over an alternative's differences from each available one (after Chorus, 2010)."""

    def forward(self, batch: Batch) -> Tensor:
        by_task = (batch.tasks, -1)
        terms = self.terms(batch.terms).unflatten(1, by_task)  # [P,T,J,K]
        differences = (terms.unsqueeze(2) - terms.unsqueeze(3)).flatten(1, 2)  # [P,M,J,K]: the rival's less its own
        regrets = self.network(self._with_identity(differences, batch)).unflatten(1, by_task)  # [P,T,J,J,outputs]
        rivals = batch.available.unflatten(1, by_task).unsqueeze(2).unsqueeze(4).to(terms.dtype)
        return (regrets * rivals).sum(dim=3).flatten(1, 2)


class LinearScores(nn.Module):
    """Terms to [P,M,outputs], starting at `start[K,outputs]`. It lets a network learn only what is not linear."""

    def __init__(self, training: Training, start: np.ndarray) -> None:
        super().__init__()
        scale = training.term_scale[:, None]
        unit = np.maximum(1 / scale, np.linalg.norm(start[:, 1:], axis=1, keepdims=True))
        self.unit, self.weight = constant(unit), nn.Parameter(torch.as_tensor(start / unit))

    def forward(self, batch: Batch) -> Tensor:
        return batch.terms @ (self.weight * self.unit)
