"""Warn of what is suspect in the training data or the spec, but does not prevent a fit."""

from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from ..data.choices import Choices
from ..errors import Problem, some
from ..spec.options.base import Names
from ..spec.spec import Spec
from .units import Units

_FEW_CLUSTERS = 30
_RARE_ALTERNATIVE_RATIO = 100  # An alternative is rare if another is offered over this many times as often.
_RARE_LEVEL_RATIO = 20  # A level is rare if another is over this many times as common.
_SHORTEST_LIKE_LEVEL = 3  # A text with fewer characters is a part of too many others.
_LEAST_SIMILARITY = 0.8  # On difflib's scale, from 0 to 1.


def find_warnings(
    spec: Spec,
    names: Names,
    choices: Choices,
    covariates: np.ndarray,  # [N,Z]
    clusters: Units,
    frequencies: dict[str, np.ndarray],  # [O], in each part
    train: np.ndarray,  # The positions of the training tasks.
) -> list[Problem]:
    return [
        *_unused_characteristics(spec),
        *_unused_fixed(spec),
        *_rare_alternatives(spec, choices),
        *choices.tasks.table.unmatched.values(),
        *_rare_levels(choices),
        *_split_by_row(clusters, frequencies),
        *_constant_characteristics(names, covariates, train),
        *_few_clusters(clusters, frequencies["train"]),
        *_sampled_rankings(spec),
    ]


def _unused_characteristics(spec: Spec) -> Iterator[Problem]:
    used = {use.name for target in spec.targets for use in spec.uses(target)}
    used.update(use.name for use in spec.scale_uses)
    used.update(spec.model.characteristics_used(list(spec.characteristics)))
    unused = [name for name in spec.characteristics if name not in used]
    if unused:
        detail = f"This model does not use the characteristics {some(unused, most=10)}."
        yield Problem("unused_characteristics", detail)


def _unused_fixed(spec: Spec) -> Iterator[Problem]:
    fixes_a_coefficient = not all(map(spec.is_structural, spec.fixed))
    if fixes_a_coefficient and not spec.model.has_coefficients:
        yield Problem("unused_fixed", "This family has no coefficients, so 'fixed' only steers its start.")


def _rare_alternatives(spec: Spec, choices: Choices) -> Iterator[Problem]:
    """Where the table alone lists the alternatives, a misspelt label becomes an alternative of its own."""
    if spec.data.alternatives or not choices.inputs.labelled:
        return
    grid = choices.grid
    offers = np.bincount(grid.alternative[grid.alternative >= 0], minlength=len(grid.names))
    is_rare = offers * _RARE_ALTERNATIVE_RATIO < offers.max()
    if is_rare.any():
        rare = [f"'{grid.names[position]}'" for position in np.flatnonzero(is_rare)]
        detail = f"The alternative {some(rare)} is in under 1% of the tasks. If it is misspelt, correct it."
        yield Problem("rare_alternative", detail)


def _rare_levels(choices: Choices) -> Iterator[Problem]:
    """A rare text that is nearly a common one is likely a slip, and would get coefficients of its own."""
    for column, values, needed in choices.columns():
        levels = column.levels
        if not levels:
            continue
        codes = np.broadcast_to(values, needed.shape)[needed].astype(int)
        counts = np.bincount(codes, minlength=len(levels))
        is_rare = counts * _RARE_LEVEL_RATIO < counts.max()
        rare = [levels[code] for code in np.flatnonzero(is_rare)]
        common = [levels[code] for code in np.flatnonzero(~is_rare) if len(levels[code]) >= _SHORTEST_LIKE_LEVEL]
        for level in rare:
            if level[-1].isdigit():
                continue  # Numbered levels are alike on purpose.
            like = _similar_level(level, common)
            if like is not None:
                detail = f"'{column.name}' is {level!r} in a few rows, and counts apart from '{like}'. Is it a slip?"
                yield Problem("rare_level", detail)


def _similar_level(level: str, candidates: list[str]) -> str | None:
    """Return the first candidate that is a part of `level`, or else the nearest in spelling, if any is near."""
    for candidate in candidates:
        if candidate in level:
            return candidate
    nearest = get_close_matches(level, candidates, n=1, cutoff=_LEAST_SIMILARITY)
    return nearest[0] if nearest else None


def _split_by_row(clusters: Units, frequencies: dict[str, np.ndarray]) -> Iterator[Problem]:
    if clusters.are_copied:
        return
    is_in = {part: clusters.copies(frequency) > 0 for part, frequency in frequencies.items()}
    is_in_training = is_in.pop("train")
    if any((is_in_training & is_held_out).any() for is_held_out in is_in.values()):
        detail = "Some people have choices both in and out of training, so held-out scores flatter the model."
        yield Problem("split_by_row", detail)


def _constant_characteristics(names: Names, covariates: np.ndarray, train: np.ndarray) -> Iterator[Problem]:
    is_constant = np.ptp(covariates[train], axis=0) == 0  # [Z]
    if is_constant.any():
        constant = [names.covariates[position] for position in np.flatnonzero(is_constant)]
        detail = f"{some(constant)} does not vary among the training people, so its effect was not learned."
        yield Problem("constant_characteristic", detail)


def _few_clusters(clusters: Units, frequency: np.ndarray) -> Iterator[Problem]:
    if clusters.are_copied:
        return
    cluster_count = clusters.total(frequency)
    if cluster_count < _FEW_CLUSTERS:
        detail = f"With only {cluster_count} people or clusters, clustered standard errors are too small."
        yield Problem("few_clusters", detail)


def _sampled_rankings(spec: Spec) -> Iterator[Problem]:
    if spec.data.response == "rank" and spec.data.sampling_correction:
        detail = (
            "data.sampling_correction is added at every stage of a ranking. If the sample was made to hold the ranked "
            "alternatives, that is exact only for the last stage, so keep many more alternatives than were ranked."
        )
        yield Problem("sampled_rankings", detail)
