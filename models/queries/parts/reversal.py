"""Who has a marginal utility of the unexpected sign. It may be a taste, an omitted variable or a wrong form."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...data.choices import Choices
from ...data.columns import Labels
from ...serving.segments import quantile_bins
from ...stored.manifest import Record
from ...summaries.intervals import SHARE, Estimates

CLEAR = 0.25  # A slope is clearly reversed beyond this share of the typical one. A normal's tail crosses zero by less.
_NOTABLE = 0.05  # A reversal is a finding when at least this share is clearly reversed.
_STANDS_OUT = 2.5  # A group stands out with this many times the share among everybody else.
_SMALLEST_GROUP = 0.02  # Both a named group and the rest hold at least this share of the weight.
_QUARTERS = 4


class ReversedWeight(NamedTuple):
    """Each task's weight [N], and the parts of it that have the unexpected sign."""

    whole: np.ndarray
    reversed: np.ndarray
    clearly_reversed: np.ndarray


class GroupReversal(Estimates):
    estimated: ClassVar = {"share_reversed": SHARE}

    characteristic: str
    level: str
    share_of_everybody: float
    share_of_reversed: float | None
    share_reversed: float
    """Within the group."""


class NamedGroup(Record):
    characteristic: str
    level: str


class Reversal(Estimates):
    estimated: ClassVar = {"share": SHARE}

    share: float
    """Of the weight, where the marginal utility is positive and not near zero."""
    profile: list[GroupReversal]
    groups: list[NamedGroup]
    """Those that stand out enough to be a finding."""
    verdict: str

    def judged_by(self, replicates: Sequence[Self]) -> Self:
        """Keep only the groups that most replicates name too."""
        confirmed = []
        for group in self.groups:
            times_named = sum(group in replicate.groups for replicate in replicates)
            if times_named > len(replicates) / 2:
                confirmed.append(group)
        if confirmed == self.groups:
            return self
        if confirmed:
            verdict = _finding(confirmed)
        else:
            verdict = "A group stands out in the fit but not in most replicates, so it is no finding."
        return self.model_copy(update={"groups": confirmed, "verdict": verdict})


def characteristic_groups(choices: Choices) -> dict[str, Labels]:
    """Group the tasks by each characteristic of the model: by its levels, or into quarters."""
    groups = {}
    for column, values in zip(choices.inputs.context, choices.context.T, strict=True):
        if not column.characteristic:
            continue
        if column.levels is None:
            groups[column.name] = quantile_bins(values, choices.weight, _QUARTERS)
        else:
            groups[column.name] = Labels(values.astype(int), column.levels)
    return groups


def reversal(groups: dict[str, Labels], tasks: np.ndarray, weight: ReversedWeight, *, free_signs: bool) -> Reversal:
    """Say who has the unexpected sign in these tasks. Only a model with `free_signs` can name a group."""
    total = weight.whole.sum()
    total_reversed = weight.reversed.sum()
    total_clearly = weight.clearly_reversed.sum()

    profile = []
    standing_out = []
    for characteristic, labels in groups.items():
        by_level = [np.bincount(labels.codes[tasks], part, minlength=len(labels.names)) for part in weight]
        for level, size, size_reversed, size_clearly in zip(labels.names, *by_level, strict=True):
            if not size:
                continue
            profile.append(
                GroupReversal(
                    characteristic=characteristic,
                    level=level,
                    share_of_everybody=size / total,
                    share_of_reversed=size_reversed / total_reversed if total_reversed else None,
                    share_reversed=size_reversed / size,
                )
            )
            if free_signs and _stands_out(size, size_clearly, total, total_clearly):
                standing_out.append(NamedGroup(characteristic=characteristic, level=level))

    if not total_reversed:
        verdict = "Nobody has a reversed sign in this model."
    elif not free_signs:
        verdict = "This share follows from the form that the model assumes, so it is no finding."
    elif standing_out or total_clearly / total >= _NOTABLE:
        verdict = _finding(standing_out)
    else:
        verdict = "A fitted mixture puts about this much past zero even when nobody is there, so it is no finding."
    return Reversal(share=total_reversed / total, profile=profile, groups=standing_out, verdict=verdict)


def _stands_out(size: float, size_clearly: float, total: float, total_clearly: float) -> bool:
    """Compare the clearly reversed share of a group's weight with that of everybody else's."""
    if not _SMALLEST_GROUP <= size / total <= 1 - _SMALLEST_GROUP:
        return False
    share_elsewhere = (total_clearly - size_clearly) / (total - size)
    return size_clearly / size >= max(_NOTABLE, _STANDS_OUT * share_elsewhere)


def _finding(groups: list[NamedGroup]) -> str:
    who = ", ".join(f"{group.characteristic} = {group.level}" for group in groups)
    where = f"stands out for {who}" if groups else "is found, with no group standing out"
    return f"A reversed sign {where}. It may be a real taste, an omitted variable or a wrong form of utility."
