"""Where each person of a panel gets their draws."""

import math
from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor

from ...families.base import Family
from ...families.latent_class_mixed import LatentClassMixed
from ...importance.adapting import adapt
from ...importance.proposal import ImportanceSample, Normal, sample
from ...kernel.draws import Draws
from ...kernel.panel import Block, Panel
from ..choice_model import BlockDraws, ChoiceModel
from .class_draws import ClassDraws
from .evidence import BlockEvidence, Units
from .mixture_draws import MixtureDraws
from .noise_draws import NoiseDraws
from .scores import GridScores, Scores, scores_of

_PILOT_STREAM = 3  # With the seed, it picks the draws that only find the posteriors.
_DRAWS_PER_DIMENSION = 16
_FEWEST_PILOT_DRAWS = 64
_NUMBERS_PER_SLOPE = 4  # Finding a mode takes about this many numbers for each cell and score.


class Placement:
    """Plain draws from the population, for everybody."""

    is_far_from_normal = False  # Whether the posteriors are apt to be far from normal.

    def draws(self, family: Family, block: Block, source: Draws, count: int | None = None) -> BlockDraws:
        """Make a block's draws from the first `count` of the source's."""
        if isinstance(family, LatentClassMixed):
            return ClassPlacement([self] * family.classes).draws(family, block, source, count)
        return NoiseDraws(source.noise(block.people, count))

    def reach(self, family: Family, panel: Panel) -> float:
        """Say how far the parameters have moved since the placing, where the draws can follow them only as far as 1."""
        return 0


class AdaptedPlacement(Placement):
    """Draws near each person's posterior. Its tables have a row for every person's number."""

    def __init__(self, own: Normal, scores: Scores, units: Units | None) -> None:
        self.own = own
        self.scores = scores
        self.units = units
        self.is_far_from_normal = isinstance(scores, GridScores)

    def draws(self, family: Family, block: Block, source: Draws, count: int | None = None) -> BlockDraws:
        if not is_worth_adapting(block):
            return super().draws(family, block, source, count)
        if self.units is None:
            return self.scores.draws(self.sample(block, source, count))
        units = Units(*(table[block.people] for table in self.units))
        return MixtureDraws(source.noise(block.people, count), self.own.take(block.people), units)

    def sample(self, block: Block, source: Draws, count: int | None = None) -> ImportanceSample:
        return sample(torch, self.own.take(block.people), source.scores(block.people, count))


class ClassPlacement(Placement):
    """A person has a posterior within each latent class, so each class has a placement of its own."""

    def __init__(self, by_class: list[Placement]) -> None:
        self.by_class = by_class

    def draws(self, family: Family, block: Block, source: Draws, count: int | None = None) -> BlockDraws:
        by_class = [
            placement.draws(logit, block, source.of_kinds(logit.noise_kinds), count)
            for placement, logit in self._with_logits(family)
        ]
        return ClassDraws(by_class)

    def reach(self, family: Family, panel: Panel) -> float:
        return max(placement.reach(logit, panel) for placement, logit in self._with_logits(family))

    def _with_logits(self, family: Family) -> Iterator[tuple[Placement, Family]]:
        assert isinstance(family, LatentClassMixed)
        return zip(self.by_class, family.by_class(), strict=True)


def each_class(model: ChoiceModel, near: Placement | None) -> Iterator[tuple[ChoiceModel, Placement]]:
    """Yield the model as it would be if everybody were of one class, with that class's earlier placement."""
    for number, logit in enumerate(model.family.by_class()):
        of_class = deepcopy(model)
        of_class.family = logit
        yield of_class, near.by_class[number] if isinstance(near, ClassPlacement) else Placement()


def is_worth_adapting(block: Block) -> bool:
    """One choice says so little of a person's tastes that the population's draws serve as well."""
    return block.batch.tasks > 1


def can_adapt(family: Family, panel: Panel) -> bool:
    return bool(family.noise_kinds) and family.has_density and any(map(is_worth_adapting, panel.buckets))


@torch.no_grad()
def place(
    model: ChoiceModel, panel: Panel, seed: int, *, rounds: int, pilot_draws: int = 0, near: Placement | None = None
) -> Placement:
    """Adapt everybody's draws to the model as it stands, with this many rounds of moments after the mode."""
    family = model.family
    if not can_adapt(family, panel):
        return Placement()
    if isinstance(family, LatentClassMixed):
        by_class = [
            place(of_class, panel, seed, rounds=rounds, pilot_draws=pilot_draws, near=earlier)
            for of_class, earlier in each_class(model, near)
        ]
        return ClassPlacement(by_class)

    somebody = panel.buckets[0].take(slice(1)).batch.first_task()
    mixture = family.mixture(somebody)
    dimensions = len(family.noise_kinds) if mixture is None else mixture.means.shape[1]

    pilot_draws = max(pilot_draws, _FEWEST_PILOT_DRAWS, enough_for_moments(dimensions))
    pilots = [
        Draws(("normal",) * dimensions, pilot_draws, panel.people_in_table, (seed, _PILOT_STREAM, number), panel.device)
        for number in range(rounds)
    ]
    scores = scores_of(family)
    standard = Normal.standard(torch, panel.people_in_table, dimensions, panel.device)
    starts = near.own if isinstance(near, AdaptedPlacement) else standard
    own = Normal(*(field.float().clone() for field in standard))
    units = None if mixture is None else Units(*own.mean.new_zeros(2, panel.people_in_table, dimensions, 1))

    per_person = (dimensions + family.numbers_per_draw) * pilot_draws
    per_cell = _NUMBERS_PER_SLOPE * dimensions + model.numbers_per_cell(pilot_draws, panel.device)
    for block in filter(is_worth_adapting, panel.chunks(per_person, per_cell)):
        evidence = BlockEvidence(model, block.batch, scores)
        start = Normal(*(field.double() for field in starts.take(block.people)))
        found = adapt(torch, evidence, start, (pilot.noise(block.people) for pilot in pilots))
        _store(own, block.people, found)
        if units and evidence.units:
            _store(units, block.people, evidence.units)
    return AdaptedPlacement(own, scores, units)


def _store(tables: tuple[Tensor, ...], people: Tensor, rows: tuple[Tensor, ...]) -> None:
    for table, values in zip(tables, rows, strict=True):
        table[people] = values.to(table.dtype)


def enough_for_moments(dimensions: int) -> int:
    """Return the power of 2 of draws that shows a covariance of this many scores."""
    return 2 ** math.ceil(math.log2(_DRAWS_PER_DIMENSION * dimensions))
