"""What queries need to know about a fitted family. It is stored, so that no request changes it."""

from ...errors import Problem
from ...families.base import Family
from ...stored.manifest import Capabilities
from ...training.prepare import Training
from ..choice_model import ChoiceModel

_TASKS_FOR_SHAPE = 3  # With fewer tasks for each person, the shape of a distribution is no finding.


def capabilities(model: ChoiceModel, training: Training, inconsistency: str | None) -> Capabilities:
    """Return all but the sensitivities, which are measured on the exported graph."""
    family = model.family
    tree = training.tree
    return Capabilities(
        link=link_name(training),
        channels=1 if tree is None else len(tree.nodes),
        leaves=1 if tree is None else tree.leaf_nests.shape[1],
        inconsistency=inconsistency,
        noise=family.noise_kinds,
        equal_weights=family.has_equal_weights,
        logsum=family.has_logsum,
        separable=family.is_separable,
        coefficients=training.names.coefficients if family.is_linear else [],
        mixtures=family.mixture_shapes,
        extrapolates=not training.spec.model.neural,
        free_signs=family.learns_shape or not family.noise_kinds,
        no_shape_claim=_why_no_shape_claim(family, training),
    )


def link_name(training: Training) -> str:
    return "logit" if training.tree is None else "nested"


def shape_warnings(family: Family, training: Training) -> list[Problem]:
    if not family.learns_shape:
        return []
    frequency = training.frequencies["train"]
    tasks_per_person = frequency.sum() / training.people.total(frequency)
    if tasks_per_person >= _TASKS_FOR_SHAPE:
        return []
    detail = (
        f"With {tasks_per_person:.2g} choices per person, the data cannot support a claim about the shape of a "
        "distribution. Its peaks move from one seed to the next. Use its mean and spread."
    )
    return [Problem("shape_unsupported", detail)]


def _why_no_shape_claim(family: Family, training: Training) -> str | None:
    if not family.learns_shape:
        return "This model's form sets the shape, so its peaks are no finding."
    warnings = shape_warnings(family, training)
    return warnings[0].detail if warnings else None
