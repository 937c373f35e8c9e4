"""Draws of a mixed logit that stay where the choices hold them, while the parameters move.

A draw that moves with the parameters soon leaves a narrow posterior. And where some people choose almost without
error, it crosses cliffs, so that the likelihood is lumpy and its Hessian is noise. Here the scores take back the
part of any change in tastes that the choices would resist, and the draw's weight changes instead:

    z = z0 - gain @ (v(theta, z) - v(theta0, z))        gain = (I + H)^-1 H (dv/dz)^-1

v is linear in z about the person's mean, and H is the stiffness of the choices' log-likelihood in z. As a spread goes
to 0, so does its stiffness, and the draws move again. This is the partial centring of Papaspiliopoulos, Roberts and
Skold (2007).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...families.base import Family
from ...families.mixed_logit import MixedLogit
from ...families.parts.utility import Utility
from ...importance.proposal import ImportanceSample
from ...kernel.draws import Draws, to_noise
from ...kernel.panel import Batch, Block, Panel
from ..choice_model import BlockDraws, ChoiceModel
from .placement import AdaptedPlacement, Placement, is_worth_adapting
from .scores import Scores

_FIRMNESS = 1000  # A few draws miss most cliffs, so stiffness is multiplied by up to this where people have much of it.
_SAFE_SLOPES = 0.5  # The draws follow a change of up to this share in the spreads.
_OVERREACH_COST = 3  # In each person's log-likelihood.
_STIFFNESS_DRAWS = 128
_STIFFNESS_STREAM = 4
_DIFFERENCE = 1e-3  # The step in a score for the slope of v.
_LEAST_WEIGHT = 1e-12  # A draw with less posterior weight says nothing of the stiffness.


class _Anchor(NamedTuple):
    centre: Tensor  # [P,S,1], the person's mean score
    tastes: Tensor  # [P,S,1+S], v there and its slopes, when the draws were placed
    gain: Tensor  # [P,S,S]

    def take(self, people: Tensor) -> _Anchor:
        return _Anchor(*(table[people] for table in self))

    def taken_back(self, family: Family, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return what the scores take back at the centre [P,S,1], and its slopes in them [P,S,S]."""
        change = self.gain @ (_linearised_tastes(family, batch, self.centre) - self.tastes)
        return change[..., :1], change[..., 1:]


class _StayingDraws(NamedTuple):
    scores: Tensor  # [P,S,R], as they were placed
    log_inverse_density: Tensor  # [P,R], of the proposal
    anchor: _Anchor

    def utility(self, family: Family, batch: Batch) -> Utility:
        at_centre, slopes = self.anchor.taken_back(family, batch)
        inverse_jacobian = torch.eye(slopes.shape[1], device=slopes.device) + slopes
        jacobian = torch.linalg.inv_ex(inverse_jacobian).inverse
        shift = jacobian @ (slopes @ self.anchor.centre - at_centre)
        scores = torch.baddbmm(shift.float(), jacobian.float(), self.scores)

        log_volume = -torch.linalg.slogdet(inverse_jacobian).logabsdet
        penalty = _OVERREACH_COST * (_squared_reach(slopes) - 1).relu().square()
        log_ratios = self.log_inverse_density + (log_volume - penalty)[:, None].float() - scores.square().sum(dim=1) / 2
        return Scores(family).draws(ImportanceSample(scores, log_ratios)).utility(family, batch)


def _squared_reach(slopes: Tensor) -> Tensor:
    """Far out, the map is singular and a search would chase lucky draws. So a reach beyond 1 is penalised."""
    return (slopes / _SAFE_SLOPES).square().sum(dim=(1, 2))


class _StayingPlacement(AdaptedPlacement):
    def __init__(self, moving: AdaptedPlacement, anchors: _Anchor) -> None:
        super().__init__(moving.own, moving.scores, moving.units)
        self.is_far_from_normal = True
        self._anchors = anchors

    def draws(self, family: Family, block: Block, source: Draws, count: int | None = None) -> BlockDraws:
        if not is_worth_adapting(block):
            return super().draws(family, block, source, count)
        scores, log_ratios = self.sample(block, source, count)
        return _StayingDraws(scores, log_ratios + scores.square().sum(dim=1) / 2, self._anchors.take(block.people))

    @torch.no_grad()
    def reach(self, family: Family, panel: Panel) -> float:
        slopes = [self._anchors.take(bucket.people).taken_back(family, bucket.batch)[1] for bucket in panel.buckets]
        return _squared_reach(torch.cat(slopes)).max().sqrt().item()


def staying(model: ChoiceModel, panel: Panel, placement: AdaptedPlacement, seed: int, *, firmly: bool) -> Placement:
    """Return the same draws, anchored where they are."""
    family = model.family
    everybody, dimensions = placement.own.mean.shape
    source = Draws(family.noise_kinds, _STIFFNESS_DRAWS, everybody, (seed, _STIFFNESS_STREAM), panel.device)
    centres = placement.own.mean[..., None].double()
    tastes = centres.new_zeros(everybody, dimensions, 1 + dimensions)
    stiffness = centres.new_zeros(everybody, dimensions, dimensions)
    per_person = (dimensions + family.numbers_per_draw) * source.count
    per_cell = dimensions + model.numbers_per_cell(source.count, panel.device)
    for block in filter(is_worth_adapting, panel.chunks(per_person, per_cell)):
        tastes[block.people] = _linearised_tastes(family, block.batch, centres[block.people]).detach()
        stiffness[block.people] = _stiffness(model, block.batch, placement.sample(block, source))

    if firmly:
        firming = _firming(stiffness[panel.numbers()].mean(dim=0))
        stiffness = firming @ stiffness @ firming
    return _StayingPlacement(placement, _Anchor(centres, tastes, _gain(stiffness, slopes=tastes[..., 1:])))


def _linearised_tastes(family: Family, batch: Batch, centre: Tensor) -> Tensor:
    """Return v at the centre, and then its slope in each score, [P,S,1+S]."""
    assert isinstance(family, MixedLogit)
    beside = centre + _DIFFERENCE * torch.eye(centre.shape[1], dtype=centre.dtype, device=centre.device)
    noise = to_noise(family.noise_kinds, torch.cat([centre, beside], dim=2))
    at_centre, at_beside = family.latent_tastes(batch.covariates, noise).tensor_split([1], dim=2)
    return torch.cat([at_centre, (at_beside - at_centre) / _DIFFERENCE], dim=2)


@torch.enable_grad()
def _stiffness(model: ChoiceModel, batch: Batch, draws: ImportanceSample) -> Tensor:
    """Average g g' over the posterior [P,S,S], where g is the gradient of the choices' log-likelihood in the scores."""
    inputs = ImportanceSample(*(tensor.requires_grad_() for tensor in draws))
    by_person = model(batch, Scores(model.family).draws(inputs), torch.float32)
    weighted_gradients, posterior = torch.autograd.grad(by_person.sum(), inputs)
    roots = weighted_gradients.double() / posterior[:, None].clamp(min=_LEAST_WEIGHT).sqrt()
    roots = roots.nan_to_num(posinf=0, neginf=0)
    return roots @ roots.mT


def _firming(typical_stiffness: Tensor) -> Tensor:
    """Return the square root [S,S] of what multiplies stiffness. It is near 1 along any direction that has little."""
    sizes, directions = torch.linalg.eigh(typical_stiffness)
    return directions * (1 + _FIRMNESS * sizes.clamp(max=1) ** 2).sqrt() @ directions.T


def _gain(stiffness: Tensor, slopes: Tensor) -> Tensor:
    """The slopes are lower triangular. Where a spread is exactly 0 its stiffness is too, and any slope will do."""
    identity = torch.eye(slopes.shape[1], dtype=slopes.dtype, device=slopes.device)
    share_resisted = torch.linalg.solve(identity + stiffness, stiffness)
    invertible = slopes + identity * (slopes == 0)
    return torch.linalg.solve_triangular(invertible, share_resisted, upper=False, left=False)
