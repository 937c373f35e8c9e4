"""Check that a person's tasks agree with each other, and that the spec's parameter names agree with its model."""

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..data.counting import firsts
from ..data.tasks import IDS_SHOWN
from ..errors import InputError, Problem, TooLargeError, some, suggest
from ..spec.options.base import Names
from ..spec.spec import Spec

_FINER_PERSON = "make 'person' finer (the id and the trip purpose, say) with the id as 'cluster'"


def check_people(spec: Spec, choices: Choices, person: np.ndarray, cluster: np.ndarray) -> None:
    """Report a weight or a cluster that varies within a person, and such a characteristic if tastes are random."""
    tasks = choices.tasks
    first_task = firsts(person)  # [P]

    def check_constant(values: np.ndarray, what: str, remedy: str) -> None:
        differs_from_first = values != values[first_task][person]  # [N]
        people = np.unique(person[differs_from_first])
        if len(people) > 0:
            examples = tasks.ids(spec.data.person, first_task[people[:IDS_SHOWN]])
            detail = f"{what} varies within {len(people):,} of the people, such as {some(examples)}. {remedy}"
            tasks.table.report("varies_within_person", detail)

    check_constant(choices.copy_weight, "The weight", f"Give each person one weight, or {_FINER_PERSON}.")
    check_constant(cluster, "The cluster", "If person ids restart in each cluster, list both columns in 'person'.")
    if spec.model.has_random_tastes:
        remedy = f"Tastes are drawn once per person, so use it in an interaction in the utility, or {_FINER_PERSON}."
        for position, column in enumerate(choices.inputs.context):
            if column.characteristic:
                check_constant(choices.context[:, position], f"The characteristic '{column.name}'", remedy)


def check_parameter_names(spec: Spec, names: Names, lambdas: list[str]) -> None:
    """Refuse too many parameters, two with one name, and names in `fixed` or `start` that the model lacks."""
    for name in spec.parameters:
        if name in names.coefficients:
            raise InputError("invalid_field", f"parameters.{name}: a coefficient has that name. Rename one.")

    parameters = [*spec.model.parameters(names), *spec.parameters, *lambdas]
    if len(parameters) > limits.PARAMETERS:
        raise TooLargeError("too_large", f"A model may have at most {limits.PARAMETERS:,} named parameters.")
    if len(set(parameters)) < len(parameters):
        raise InputError("invalid_field", "Two parameters would have one name. Use no dots in coefficient names.")
    problems = []
    for field, values in (("fixed", spec.fixed), ("start", spec.start)):
        for name in values:
            if name not in parameters:
                detail = f"{field}: '{name}' is not a parameter of this model. {suggest(name, parameters)}"
                problems.append(Problem("unknown_name", detail))
    if problems:
        raise InputError.of(problems)
