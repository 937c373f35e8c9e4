"""Draws for a search for the maximum. Many passes over the data share one placing, so it is worth some care."""

from ...kernel.panel import Panel
from ..choice_model import ChoiceModel
from .placement import Placement, place
from .staying import staying_if_needed

ROUGH_DRAWS = 64  # This many are enough to bring a search near the maximum.
_DRAWS_PER_PILOT_DRAW = 8
_AMPLE_PILOT_DRAWS = 256
_FURTHER_ROUNDS = 2


def place_for_search(model: ChoiceModel, panel: Panel, seed: int, draw_count: int, near: Placement) -> Placement:
    """Adapt the draws to the model as it stands. The more there are to be, the more go to finding the posteriors."""
    pilot_draws = max(draw_count // _DRAWS_PER_PILOT_DRAW, min(draw_count, _AMPLE_PILOT_DRAWS))
    rounds = 1 if draw_count <= ROUGH_DRAWS else 2
    if near.is_far_from_normal:
        rounds += _FURTHER_ROUNDS
    moving = place(model, panel, seed, rounds=rounds, pilot_draws=pilot_draws, near=near)
    return staying_if_needed(model, panel, moving, seed)
