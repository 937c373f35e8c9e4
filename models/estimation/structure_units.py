"""Measure the unit of each parameter of a structure, so that no optimiser depends on the units of the data."""

import numpy as np
import torch
from torch import Tensor

from ..kernel.panel import Batch, Panel
from .choice_model import ChoiceModel

_MEASURED_CHOICES = 2000
_STEP = 1e-6
_NUMBERS_PER_CELL = 32
_ROUNDING = 1e-6  # A smaller slope counts as none.


@torch.no_grad()
def set_units(model: ChoiceModel, panel: Panel) -> None:
    """Make each unit the change that moves the log-odds that it moves at all by about 1. The family has no noise."""
    bounded = model.structure.bounded
    if bounded is None:
        return

    squares = np.zeros(len(bounded.names))
    counts = np.zeros(len(bounded.names))
    for block in panel.sample(_MEASURED_CHOICES, seed=0).double().chunks(per_person=0, per_cell=_NUMBERS_PER_CELL):
        before = _log_odds(model, block.batch)
        for position in range(len(bounded.names)):
            bounded.theta[0, position] += _STEP
            slopes = (_log_odds(model, block.batch) - before) / _STEP
            bounded.theta[0, position] -= _STEP
            squares[position] += slopes.square().sum().item()
            counts[position] += (slopes.abs() > _ROUNDING).sum().item()
    bounded.set_units(effects=np.sqrt(squares / np.maximum(counts, 1)) * (counts > 0))


def _log_odds(model: ChoiceModel, batch: Batch) -> Tensor:
    """Return each rival's log-odds against the chosen alternative, and 0 where it is unavailable."""
    batch = model.with_terms(batch)
    utilities = model.adjusted_utilities(batch, model.family(batch, batch.terms.new_empty(1, 0, 1)))
    return (utilities[:, :, 1:] - utilities[:, :, :1]).nan_to_num(neginf=0)
