"""Draws for a search for the maximum. Many passes over the data share one placing, so it is worth some care."""

import torch

from ...families.latent_class_mixed import LatentClassMixed
from ...families.mixed_logit import MixedLogit
from ...kernel.panel import Panel
from ..choice_model import ChoiceModel
from .placement import AdaptedPlacement, ClassPlacement, Placement, each_class, place
from .staying import staying

ROUGH_DRAWS = 64  # This many are enough to bring a search near the maximum.
_DRAWS_PER_PILOT_DRAW = 8
_AMPLE_PILOT_DRAWS = 256
_FURTHER_ROUNDS = 2  # Posteriors that are far from normal take this many more rounds of moments.
_NARROW = 20  # Moving draws fail where a score's posterior precision has a larger root mean square than this.
_CLIFF = 12  # They also fail where one spread of a taste changes the log-odds of a choice by more than this.


def place_for_search(model: ChoiceModel, panel: Panel, seed: int, draw_count: int, near: Placement) -> Placement:
    """Adapt the draws to the model as it stands. The more there are to be, the more go to finding the posteriors."""
    if isinstance(model.family, LatentClassMixed):
        classes = each_class(model, near)
        return ClassPlacement([place_for_search(one, panel, seed, draw_count, earlier) for one, earlier in classes])

    pilot_draws = max(draw_count // _DRAWS_PER_PILOT_DRAW, min(draw_count, _AMPLE_PILOT_DRAWS))
    rounds = 1 if draw_count <= ROUGH_DRAWS else 2
    if near.is_far_from_normal:
        rounds += _FURTHER_ROUNDS
    moving = place(model, panel, seed, rounds=rounds, pilot_draws=pilot_draws, near=near)
    if not (isinstance(model.family, MixedLogit) and isinstance(moving, AdaptedPlacement)):
        return moving

    # Draws that stay cost a few times as much, so they move wherever that will do.
    has_cliffs = _has_cliffs(model, panel)
    if has_cliffs or _has_narrow_posteriors(moving, panel):
        return staying(model, panel, moving, seed, firmly=has_cliffs)
    return moving


def _has_narrow_posteriors(placement: AdaptedPlacement, panel: Panel) -> bool:
    precisions = placement.own.inverse_root[panel.numbers()].square().sum(dim=1)  # [P,S]
    return bool(precisions.square().mean(dim=0).max().sqrt() > _NARROW)


@torch.no_grad()
def _has_cliffs(model: ChoiceModel[MixedLogit], panel: Panel) -> bool:
    """Say whether a small change of score can turn some choice from nearly certain to nearly impossible."""
    family = model.family
    if not family.is_linear_in_variates:
        return True  # Some draws scale up every utility, however small the loadings.
    dimensions = len(family.noise_kinds)
    for block in panel.chunks(per_person=0, per_cell=2 * dimensions):
        batch = model.with_terms(block.batch)
        utility = family(batch, batch.terms.new_zeros(1, dimensions, 1))
        loadings = model.linked(batch, utility.base, utility.loadings).loadings
        gaps = (loadings - loadings[:, :, :1]).flatten(1, 2) * batch.available[..., None]
        if gaps.abs().max() > _CLIFF:
            return True
    return False
