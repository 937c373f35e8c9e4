"""Networks that score an alternative, with the same weights for all alternatives."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...kernel.panel import Batch
from ...training.prepare import Training
from .network import Perceptron, Standardiser
from .tensors import constant


class NetworkInputs(NamedTuple):
    """What a network sees of an alternative. The training values set the size and the scale of its inputs."""

    terms: np.ndarray  # [available cells,K]
    covariates: np.ndarray  # [N,Z]
    label_count: int  # 0 where alternatives have no labels.

    @staticmethod
    def of(training: Training) -> NetworkInputs:
        train = training.parts["train"]
        inputs = training.design.inputs
        return NetworkInputs(
            terms=training.terms[train][training.choices.available[train]],
            covariates=training.covariates[train],
            label_count=len(inputs.alternatives) if inputs.labelled else 0,
        )

    def terms_only(self) -> NetworkInputs:
        return NetworkInputs(self.terms, covariates=self.covariates[:, :0], label_count=0)


class AlternativeNetwork(nn.Module):
    """Map an alternative's terms, its label and the person's covariates to [P,M,outputs], which start at zero."""

    def __init__(
        self, inputs: NetworkInputs, hidden: list[int], *, outputs: int, dropout: float = 0.0, penalty: float = 1.0
    ) -> None:
        super().__init__()
        covariate_count = inputs.covariates.shape[1]
        self.standardise_terms = Standardiser(inputs.terms)
        self.standardise_covariates = Standardiser(inputs.covariates) if covariate_count else None
        self.label_codes = constant(np.arange(inputs.label_count), torch.int64)
        feature_count = inputs.terms.shape[1] + inputs.label_count + covariate_count
        self.perceptron = Perceptron(
            feature_count, hidden, outputs, activation=nn.functional.silu, dropout=dropout, penalty=penalty
        )

    def forward(self, batch: Batch) -> Tensor:
        return self.perceptron(self._features(self.standardise_terms(batch.terms), batch))

    def _features(self, terms: Tensor, batch: Batch) -> Tensor:
        """Append each alternative's label and the person's covariates to terms [P,M,K], or [P,M,J,K] by rival."""
        extras = []
        if len(self.label_codes):
            extras.append((batch.codes.unsqueeze(2) == self.label_codes).to(terms.dtype))  # [P,M,labels]
        if self.standardise_covariates is not None:
            extras.append(self.standardise_covariates(batch.covariates).unsqueeze(1))  # [P,1,Z]
        if not extras:
            return terms

        is_by_rival = terms.dim() == 4
        if is_by_rival:
            extras = [extra.unsqueeze(2) for extra in extras]
        # Adding zeros broadcasts each extra without reading a size, which the exported graph would hold fixed.
        zeros = torch.zeros_like(terms.sum(dim=-1, keepdim=True))
        broadcast_extras = [zeros + extra for extra in extras]
        return torch.cat([terms, *broadcast_extras], dim=-1)


class RegretNetwork(AlternativeNetwork):
    """Sum the network over an alternative's differences from each available one (after Chorus, 2010)."""

    def forward(self, batch: Batch) -> Tensor:
        by_task = (batch.tasks, -1)
        terms = self.standardise_terms(batch.terms).unflatten(1, by_task)  # [P,T,J,K]
        rival_terms = terms.unsqueeze(2)  # [P,T,1,J,K]
        own_terms = terms.unsqueeze(3)  # [P,T,J,1,K]
        differences = (rival_terms - own_terms).flatten(1, 2)  # [P,M,J,K]
        regrets = self.perceptron(self._features(differences, batch)).unflatten(1, by_task)  # [P,T,J,J,outputs]
        rival_available = batch.available.unflatten(1, by_task).unsqueeze(2).unsqueeze(4)  # [P,T,1,J,1]
        return (regrets * rival_available.to(terms.dtype)).sum(dim=3).flatten(1, 2)


class LinearScores(nn.Module):
    """A linear map from terms to [P,M,outputs], so that a network beside it need learn only what is not linear.

    Its weights begin at `start` [K,outputs], whose first column gives the base and whose others give the loadings.
    """

    def __init__(self, term_scale: np.ndarray, start: np.ndarray) -> None:
        super().__init__()
        spread = np.linalg.norm(start[:, 1:], axis=1, keepdims=True)
        units = np.maximum(1 / term_scale[:, None], spread)  # [K,1]
        self.units = constant(units)
        self.weight = nn.Parameter(torch.as_tensor(start / units))

    def forward(self, batch: Batch) -> Tensor:
        return batch.terms @ (self.weight * self.units)
