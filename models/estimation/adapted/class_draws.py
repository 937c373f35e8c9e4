"""Draws of a latent class mixed logit. Each class has its own, and the sum over the classes is exact."""

from typing import NamedTuple

from ...families.base import Family
from ...families.latent_class_mixed import LatentClassMixed
from ...families.parts.utility import Utility
from ...kernel.panel import Batch
from ..choice_model import BlockDraws


class ClassDraws(NamedTuple):
    by_class: list[BlockDraws]

    def utility(self, family: Family, batch: Batch) -> Utility:
        assert isinstance(family, LatentClassMixed)
        one_task = batch.first_task()  # Only each class's coefficients are needed, and no task changes them.
        pairs = zip(self.by_class, family.by_class(), strict=True)
        return family.joined(batch, [draws.utility(logit, one_task) for draws, logit in pairs])
