"""Whether any offsets could give the shares that a calibration asks for."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from ...data.choices import Choices
from ...errors import InputError
from ...serving.population import distinct_rows

MET = 1e-6  # A share this close to its target meets it.
_SUM_TOLERANCE = 5e-5
_ROUNDING = 1e-12
_MOST_GROUPS = 5000  # At most this many groups of alternatives are checked against their availability.
_UNAVAILABLE = -1


def attainable_targets(choices: Choices, shares: dict[str, float]) -> dict[int, float]:
    """Return the target of each alternative that anybody has available, by its position in the grid's names.

    Targets that cover all such alternatives are scaled to sum to exactly 1. Impossible ones are refused.
    """
    grid = choices.grid
    targets = {grid.code_of(name, "shares"): share for name, share in shares.items()}
    if len(targets) < len(shares):
        raise InputError("invalid_field", "shares: one alternative is named twice.")

    is_offered = grid.by_alternative(choices.weight[:, None] * choices.available) > 0
    covers_all = set(np.flatnonzero(is_offered)) <= targets.keys()
    total = sum(targets.values())
    if covers_all:
        if abs(total - 1) > _SUM_TOLERANCE:
            raise _wrong_sum(total, "to 1")
        targets = {code: share / total for code, share in targets.items()}
    elif total >= 1:
        raise _wrong_sum(total, "to less than 1, to leave some for the alternatives that are not named")

    _check_availability(choices, targets)
    return {code: share for code, share in targets.items() if is_offered[code]}


def _wrong_sum(total: float, wanted: str) -> InputError:
    return InputError("impossible_targets", f"shares: they sum to {total:.6g}, and must sum {wanted}.")


def _check_availability(choices: Choices, targets: dict[int, float]) -> None:
    """Any group's share must lie strictly between that of its captives and that of all who can choose it."""
    names = [choices.grid.names[code] for code in targets]
    shares = list(targets.values())
    choice_sets, weights = _distinct_choice_sets(choices, list(targets))
    sizes = (choice_sets != _UNAVAILABLE).sum(axis=1)
    holders = _sets_holding_each(choice_sets, len(targets))
    for group in islice(_groups(len(targets)), _MOST_GROUPS):
        members_held = np.bincount(np.concatenate([holders[member] for member in group]), minlength=len(sizes))
        captive = weights[members_held == sizes].sum()
        can_choose = weights[members_held > 0].sum()
        target = sum(shares[member] for member in group)
        reason = _why_impossible(target, captive, can_choose)
        if reason is not None:
            members = " or ".join(f"'{names[member]}'" for member in group)
            raise InputError("impossible_targets", f"shares: the target for {members} is {target:.4%}, but {reason}.")


def _distinct_choice_sets(choices: Choices, codes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct choice sets [sets,J], and each one's share of the weight.

    A cell holds its alternative's position in `codes`. All the other alternatives share the position after the last.
    """
    positions = np.full(len(choices.grid.names), len(codes))
    positions[codes] = range(len(codes))
    choice_sets = np.where(choices.available, positions[choices.grid.alternative], _UNAVAILABLE)
    examples, set_of_task = distinct_rows(choice_sets.astype(float))
    return choice_sets[examples], np.bincount(set_of_task, choices.weight) / choices.weight.sum()


def _sets_holding_each(choice_sets: np.ndarray, count: int) -> list[np.ndarray]:
    """List, for each of the positions up to `count`, the choice sets that hold it."""
    sets, slots = np.nonzero(choice_sets != _UNAVAILABLE)
    positions = choice_sets[sets, slots]
    ends = np.bincount(positions, minlength=count).cumsum()
    return np.split(sets[np.argsort(positions, kind="stable")], ends)[:count]


def _groups(count: int) -> Iterator[tuple[int, ...]]:
    """Yield groups of the positions up to `count`, from single ones to those of just over half."""
    for size in range(1, count // 2 + 2):
        yield from combinations(range(count), size)


def _why_impossible(target: float, captive: float, can_choose: float) -> str | None:
    is_between = captive + _ROUNDING < target < can_choose - _ROUNDING
    is_met_anyway = max(abs(target - captive), abs(target - can_choose)) < MET
    if is_between or is_met_anyway:
        return None
    if target >= can_choose - _ROUNDING:
        return f"only {can_choose:.4%} of the weight has it available, and some of those always choose something else"
    if captive:
        return f"{captive:.4%} of the weight has nothing else available, and some of the rest always choose it"
    return "the model never gives an available alternative a share of 0. Make it unavailable instead"
