"""The two marginal utilities of a ratio, over the alternatives and draws of some tasks."""

import numpy as np

from ...data.choices import Choices
from ...serving.engine import Engine
from ...serving.profiles import Cloud, Profiles, Weighted
from ...serving.slopes import Attribute, Jump, own_slopes
from ...serving.tastes import Tastes
from .money import CostSlope
from .ratio import Ratio, RatioRule, Ratios

# Positions among the quantities of `ratio_profiles`.
NUMERATOR = 0
DENOMINATOR = 1


def ratio_profiles(engine: Engine, choices: Choices, attribute: Attribute | Jump, cost: CostSlope) -> Profiles:
    """Return the profiles of two quantities in every cell: the attribute's effect on utility, and dV/dcost."""

    def slopes_in(tasks: np.ndarray) -> np.ndarray:
        if isinstance(attribute, Jump):
            numerator = attribute.differences(engine, tasks)
        else:
            numerator = own_slopes(engine, choices, tasks, attribute)
        denominator = np.broadcast_to(cost.slopes(engine, tasks), numerator.shape)
        return np.stack([numerator, denominator], axis=2)

    return Profiles.of_cells(Tastes(engine, choices), choices.available.shape[1], slopes_in)


class RatioCloud:
    """One sample of the draws of some tasks, which serves for every way of weighting their cells.

    `cell_weights` [N,J] covers all the cells that will be weighed, and `enters` [N,J] says which read the attribute.
    """

    def __init__(
        self, profiles: Profiles, tasks: np.ndarray, cell_weights: np.ndarray, enters: np.ndarray, rule: RatioRule
    ) -> None:
        self._profiles = profiles
        self._profile_of_cell = profiles.of_cell[tasks]  # [N,J]
        self._enters = enters
        self._rule = rule
        self._cloud = profiles.cloud(Weighted.of_cells(self._profile_of_cell, cell_weights))
        self.attribute_slopes = self._cloud.values(NUMERATOR)  # [members,R]
        self.cost_slopes = self._cloud.values(DENOMINATOR)  # [members,R]
        self._ratios = Ratios(
            self.attribute_slopes.ravel(), self.cost_slopes.ravel(), self._cloud.classes.ravel(), rule
        )

    def report(self, cell_weights: np.ndarray, cells: np.ndarray | slice = slice(None)) -> Ratio:
        """Describe the ratio under these weights [N,J], in all the cells or at some of their flat positions.

        A rare alternative gets a sample of its own.
        """
        weights = cell_weights.ravel()[cells]
        enters = self._enters.ravel()[cells]
        weighted = Weighted.of_cells(self._profile_of_cell.ravel()[cells], weights * enters)
        cloud = self._profiles.covering(weighted, self._cloud)
        return self._ratios_in(cloud).report(
            cloud.weights(weighted).ravel(),
            total_weight=weights.sum(),
            weight_without_attribute=weights[~enters].sum(),
        )

    def _ratios_in(self, cloud: Cloud) -> Ratios:
        if cloud is self._cloud:
            return self._ratios
        return Ratios(
            cloud.values(NUMERATOR).ravel(), cloud.values(DENOMINATOR).ravel(), cloud.classes.ravel(), self._rule
        )

    def weight_above(self, slopes: np.ndarray, limit: float, cell_weights: np.ndarray) -> np.ndarray:
        """Return the part of each task's weight [N] at which `slopes`, one of this cloud's two, is above the limit."""
        share_by_profile = np.zeros(len(self._profiles.slopes))
        share_by_profile[self._cloud.members] = (self._cloud.shares * (slopes > limit)).sum(axis=1)
        share_by_cell = share_by_profile[self._profile_of_cell]
        return np.vecdot(share_by_cell, cell_weights * self._enters)
