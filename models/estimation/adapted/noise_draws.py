"""Draws that a family takes as noise. They move with its parameters, which suits any spread, even one of 0."""

from typing import NamedTuple

from torch import Tensor

from ...families.base import Family
from ...families.parts.utility import Utility
from ...kernel.panel import Batch


class NoiseDraws(NamedTuple):
    noise: Tensor  # [P,S,R]
    log_ratios: Tensor | None = None  # [P,R]; None for plain draws from the population

    def utility(self, family: Family, batch: Batch) -> Utility:
        if self.log_ratios is None:
            return family(batch, self.noise)
        return family.weighted(batch, self.noise, self.log_ratios)
