"""What a family's normal scores stand for. Each way makes them about standard normal over the population."""

import torch
from torch import Tensor

from ...families.base import Family
from ...families.logit_mixed import LogitMixed
from ...importance.proposal import ImportanceSample
from ...kernel.draws import to_noise
from .noise_draws import NoiseDraws

_QUANTILES = 1024
_EXPLORATION = 0.05  # This share of a grid's draws is spread evenly, so that a rare value can become common.


class Scores:
    """Normal noise is its own score, and uniform noise is the score's normal probability."""

    def __init__(self, family: Family) -> None:
        self._kinds = family.noise_kinds

    def draws(self, sample: ImportanceSample) -> NoiseDraws:
        return NoiseDraws(to_noise(self._kinds, sample.scores), sample.log_ratios)


class GridScores(Scores):
    """A grid's points are far from equally likely, so a score stands for a quantile of their weights as they are."""

    def __init__(self, family: LogitMixed) -> None:
        super().__init__(family)
        _, logits = family.along_each_coordinate()
        weights = (1 - _EXPLORATION) * logits.softmax(dim=1) + _EXPLORATION / logits.shape[1]
        quantiles = _quantiles(weights)  # [F,Q+1]
        self._starts = quantiles[:, :-1].float()
        self._widths = quantiles.diff(dim=1).float()

    def draws(self, sample: ImportanceSample) -> NoiseDraws:
        position = to_noise(self._kinds, sample.scores) * _QUANTILES
        interval = position.long()
        start, width = (
            table.expand(len(position), -1, -1).gather(2, interval) for table in (self._starts, self._widths)
        )
        noise = torch.addcmul(start, width, position - interval).clamp_(max=1 - torch.finfo(start.dtype).eps)
        return NoiseDraws(noise, sample.log_ratios + (width * _QUANTILES).log().sum(dim=1))


def scores_of(family: Family) -> Scores:
    return GridScores(family) if isinstance(family, LogitMixed) else Scores(family)


def _quantiles(weights: Tensor) -> Tensor:
    """Cut (0, 1) into intervals of equal weight, where each of G equal cells has one of the weights [F,G]."""
    rows, cells = weights.shape
    levels = torch.linspace(0, 1, _QUANTILES + 1, dtype=weights.dtype, device=weights.device).repeat(rows, 1)
    ends = weights.cumsum(dim=1)
    cell = torch.searchsorted(ends, levels).clamp(max=cells - 1)
    share_left = (ends.gather(1, cell) - levels) / weights.gather(1, cell)
    return ((cell + 1 - share_left) / cells).clamp(0, 1)
