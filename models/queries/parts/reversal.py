"""Who has a marginal utility of the unexpected sign. It may be a taste, an omitted variable or a wrong form."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from ...data.choices import Choices
from ...data.columns import Labels
from ...serving.segments import quantile_bins
from ...stored.manifest import Record
from ...summaries.intervals import Estimates

CLEAR = 0.25  # of the typical slope; a normal's tail crosses zero by less
_NOTABLE = 0.05  # share that is clearly reversed
_STANDS_OUT = 2.5  # times the share among everybody else
_SMALLEST_GROUP = 0.02


class GroupReversal(Estimates):
    estimated: ClassVar = ("share_reversed",)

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
    estimated: ClassVar = ("share",)

    share: float
    """Of the weight, where the marginal utility is positive and not near zero."""
    profile: list[GroupReversal]
    groups: list[NamedGroup]
    """Those that stand out enough to be a finding."""
    verdict: str

    def judge(self, replicates: Sequence[Self]) -> None:
        named = self.groups
        self.groups = [group for group in named if sum(group in one.groups for one in replicates) * 2 > len(replicates)]
        if self.groups != named:
            unsure = "A group stands out in the fit but not in most replicates, so it is no finding."
            self.verdict = _finding(self.groups) if self.groups else unsure


def _finding(groups: list[NamedGroup]) -> str:
    who = ", ".join(f"{group.characteristic} = {group.level}" for group in groups)
    where = f"stands out for {who}" if groups else "is found, with no group standing out"
    return f"A reversed sign {where}. It may be a real taste, an omitted variable or a wrong form of utility."


def characteristic_groups(choices: Choices) -> dict[str, Labels]:
    """Each characteristic of the model as groups: its levels, or quarters."""
    groups = {}
    for column, values in zip(choices.inputs.context, choices.context.T, strict=True):
        if column.characteristic and column.levels is not None:
            groups[column.name] = Labels(values.astype(int), column.levels)
        elif column.characteristic:
            groups[column.name] = quantile_bins(values, choices.weight, 4)
    return groups


def reversal(
    groups: dict[str, Labels],
    tasks: np.ndarray,
    weight: np.ndarray,
    reversed_: np.ndarray,
    clearly: np.ndarray,
    flexible: bool,
) -> Reversal:
    """`reversed_` and `clearly` are the parts of each task's weight. Only a `flexible` model can name a group."""
    total, all_reversed, all_clearly = weight.sum(), reversed_.sum(), clearly.sum()
    profile, named = [], []
    for name, labels in groups.items():
        sums = (np.bincount(labels.codes[tasks], part, len(labels.names)) for part in (weight, reversed_, clearly))
        for level, size, own, clear in zip(labels.names, *sums, strict=True):
            if not size:
                continue
            of_reversed = own / all_reversed if all_reversed else None
            shares = {
                "share_of_everybody": size / total,
                "share_of_reversed": of_reversed,
                "share_reversed": own / size,
            }
            profile.append(GroupReversal(characteristic=name, level=level, **shares))
            if flexible and _SMALLEST_GROUP <= size / total <= 1 - _SMALLEST_GROUP:
                elsewhere = (all_clearly - clear) / (total - size)
                if clear / size >= max(_NOTABLE, _STANDS_OUT * elsewhere):
                    named.append(NamedGroup(characteristic=name, level=level))

    if not all_reversed:
        verdict = "Nobody has a reversed sign in this model."
    elif not flexible:
        verdict = "This share follows from the form that the model assumes, so it is no finding."
    elif named or all_clearly / total >= _NOTABLE:
        verdict = _finding(named)
    else:
        verdict = "A fitted mixture puts about this much past zero even when nobody is there, so it is no finding."
    return Reversal(share=all_reversed / total, profile=profile, groups=named, verdict=verdict)
