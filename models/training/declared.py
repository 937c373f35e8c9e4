"""Refuse declared parameters that the training choices cannot determine.

Near any point, utility is linear in them: a parameter's term is the slope of utility in it. So the test is that of
the coefficients, on these terms beside theirs. The point is arbitrary, since at a start such as 0 a term can vanish.
"""

import math

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..errors import InputError, some
from ..spec.options.base import Names
from ..spec.spec import Spec
from .identification import gather_evidence, is_uninformative

_SHIFT = (0.05, 0.1)  # An arbitrary value is between these shares of the way from its start to a bound, or of 1.
_STEP = 1e-6


def arbitrary_values(spec: Spec) -> dict[str, float]:
    """Move each free parameter a little way from its start, within its bounds."""
    random = np.random.default_rng(0)
    values = spec.first_values
    for name, declared in spec.parameters.items():
        if name not in spec.fixed:
            room = max(declared.high - values[name], declared.low - values[name], key=abs)
            size = min(abs(room), abs(values[name]) or 1)
            values[name] += math.copysign(size, room) * random.uniform(*_SHIFT)
    return values


def has_pinned_scale(spec: Spec) -> bool:
    """Say whether something that is fixed, and is not 0, sets the size of the utilities."""
    if spec.plus:
        return True
    of_family = [value for name, value in spec.fixed.items() if not spec.is_structural(name)]
    return spec.model.has_coefficients and any(of_family)


def check_declared_identified(
    spec: Spec, names: Names, choices: Choices, frequency: np.ndarray, term_scale: np.ndarray
) -> None:
    """A parameter that a nest reads has its evidence there, and is not judged here."""
    judged = sorted(set(spec.parameters) - set(spec.fixed) - spec.parameters_in(spec.nest_expressions))
    if not judged:
        return

    pinned = spec.model.pinned(names) if spec.model.has_coefficients else {}
    is_free = np.array([name not in pinned for name in names.coefficients])
    arbitrary = np.random.default_rng(0).uniform(0.5, 1, len(term_scale)) / term_scale
    coefficients = np.array(
        [pinned.get(name, value) for name, value in zip(names.coefficients, arbitrary, strict=True)]
    )

    values = arbitrary_values(spec)
    terms, plus, scale = _parts_of_utility(spec, choices, values)
    columns = [terms[..., is_free] * scale[..., None]]
    for name in judged:
        step = _STEP * (abs(values[name]) or 1)
        moved_terms, moved_plus, moved_scale = _parts_of_utility(spec, choices, values | {name: values[name] + step})
        within = (moved_terms - terms) @ coefficients + (moved_plus - plus)
        change = scale * within + (moved_scale - scale) * (terms @ coefficients + plus)
        columns.append(change[..., None] / step)

    evidence = gather_evidence(np.concatenate(columns, axis=2), choices.context, choices.observations, frequency, [])
    unidentified = np.array(judged)[is_uninformative(evidence.gram)[-len(judged) :]]
    if len(unidentified):
        detail = (
            f"{some(unidentified, most=10)} cannot be estimated: a change in it changes no training choice, or other "
            "parameters can undo it (as with a scale for every survey). Drop one, or set it in 'fixed'."
        )
        raise InputError("not_identified", detail)


def _parts_of_utility(spec: Spec, choices: Choices, values: dict[str, float]) -> tuple[np.ndarray, ...]:
    """Return the terms [N,J,K], what `plus` adds [N,J], and the scale [N,1]."""
    design = Design(spec, choices.inputs, values)
    return design.checked_terms(choices), design.checked_plus(choices), design.checked_scale(choices)
