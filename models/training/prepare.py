"""A table and a spec, checked together and ready to fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from .. import limits
from ..data.choices import Choices, read_choices
from ..data.counting import count_distinct, firsts
from ..data.design import Design
from ..data.inputs import Inputs, learn_inputs
from ..data.layouts import lay_out
from ..data.table import Table
from ..errors import InputError, Problem, TooLargeError, some, suggest
from ..spec.estimation import Device
from ..spec.options.base import Names
from ..spec.spec import Spec
from .identification import Evidence, unidentified
from .split import split_tasks

_FEW_CLUSTERS = 30
_WORTH_A_GPU = 2**26  # simulated utilities per pass over the data


@dataclass(frozen=True)
class Training:
    spec: Spec
    design: Design
    names: Names
    choices: Choices
    chosen: np.ndarray  # [N]
    terms: np.ndarray  # [N,J,K]
    covariates: np.ndarray  # [N,Z]
    person: np.ndarray  # [N]
    cluster: np.ndarray  # [N]
    parts: dict[str, np.ndarray]  # train, validation and test to their tasks
    term_scale: np.ndarray  # [K], how much each term typically differs between alternatives
    warnings: list[Problem]

    @property
    def device(self) -> Device:
        """The spec's, but `cpu` in place of `auto` where the fit is too small to gain from a GPU."""
        estimation = self.spec.estimation
        work = self.choices.available.size * (estimation.draws or self.spec.model.default_draws)
        return "cpu" if estimation.device == "auto" and work < _WORTH_A_GPU else estimation.device


def prepare(table: Any, spec: Spec) -> Training:
    """Find every mistake that can be seen without fitting."""
    whole = Table(table, spec.data.variables)
    with whole.problems.together():
        grid = lay_out(whole, spec.data, known=None, with_choices=True)
        tasks, inputs = grid.tasks, learn_inputs(spec, grid)
        choices = read_choices(grid, inputs)
        person = choices.people()
        cluster = tasks.units(spec.data.cluster, "cluster") if spec.data.cluster else person
        for name in spec.characteristics:
            tasks.table.column(name)  # a misspelt one is a mistake even where the model would not read it
        if not tasks.table.problems:
            _check_people(spec, choices, inputs, person, cluster)

    design = Design(spec, inputs)
    terms, covariates = design.checked_terms(choices), design.covariates(np, choices.context)
    names = Names(design.coefficients, design.covariate_names, spec.fixed)
    _check_parameters(spec, names)
    parts = split_tasks(spec, choices, cluster)
    assert grid.chosen is not None
    train = parts["train"]
    shifts = _free_shifts(spec, names)
    evidence = Evidence.of(terms, covariates, grid.available, grid.chosen, train, list(shifts.values()))
    _check_identified(spec, names, list(shifts), evidence)
    _record_ranges(choices, train)
    training = Training(
        spec, design, names, choices, grid.chosen, terms, covariates, person, cluster, parts, evidence.scale, []
    )
    training.warnings.extend(_warnings(training))
    return training


def _check_people(spec: Spec, choices: Choices, inputs: Inputs, person: np.ndarray, cluster: np.ndarray) -> None:
    finer = "make 'person' finer (the id and the trip purpose, say) with the id as 'cluster'"
    constant = [
        ("The weight", choices.weight, f"Give each person one weight, or {finer}."),
        ("The cluster", cluster, "If person ids restart in each cluster, list both columns in 'person'."),
    ]
    for position, column in enumerate(inputs.context):
        if column.characteristic and spec.model.has_random_tastes:
            remedy = f"Tastes are drawn once per person, so use it in an interaction in the utility, or {finer}."
            constant.append((f"The characteristic '{column.name}'", choices.context[:, position], remedy))
    first_task = firsts(person)
    for what, values, remedy in constant:
        if len(people := np.unique(person[values != values[first_task][person]])):
            ids = some(choices.tasks.ids(spec.data.person, first_task[people[:5]]))
            detail = f"{what} varies within {len(people):,} of the people, such as {ids}. {remedy}"
            choices.tasks.table.report("varies_within_person", detail)


def _check_parameters(spec: Spec, names: Names) -> None:
    parameters = spec.model.parameters(names)
    if len(parameters) > limits.PARAMETERS:
        raise TooLargeError("too_large", f"A model may have at most {limits.PARAMETERS:,} named parameters.")
    if len(set(parameters)) < len(parameters):
        raise InputError("invalid_field", "Two parameters would have one name. Use no dots in coefficient names.")
    problems = [
        Problem("unknown_name", f"{field}: '{name}' is not a parameter of this model. {suggest(name, parameters)}")
        for field, values in (("fixed", spec.fixed), ("start", spec.start))
        for name in values
        if name not in parameters
    ]
    if problems:
        raise InputError.of(problems)


def _free_shifts(spec: Spec, names: Names) -> dict[str, tuple[int, int]]:
    """Each parameter's term and covariate."""
    return {
        f"{name}.{covariate}": (names.coefficients.index(name), names.covariates.index(covariate))
        for name, shifting in spec.model.shifts(names).items()
        for covariate in shifting
        if f"{name}.{covariate}" not in spec.fixed
    }


def _check_identified(spec: Spec, names: Names, shifts: list[str], evidence: Evidence) -> None:
    if not evidence.gram.any():
        raise InputError("not_identified", "No term differs between the alternatives of any training task.")
    pinned = spec.model.pinned(names)
    free = np.array([name not in pinned for name in names.coefficients])
    if spec.model.has_coefficients and (problems := unidentified(names.coefficients, shifts, evidence, free)):
        raise InputError.of(problems)


def _record_ranges(choices: Choices, train: np.ndarray) -> None:
    in_training = np.bincount(train, minlength=len(choices))[:, None] > 0
    for column, values, needed in choices.columns():
        if len(seen := np.broadcast_to(values, needed.shape)[needed & in_training]):
            column.low, column.high = float(seen.min()), float(seen.max())


def _warnings(training: Training) -> list[Problem]:
    spec, choices, train = training.spec, training.choices, training.parts["train"]
    found = []
    read = {use.name for target in spec.utilities for use in spec.uses(target)}
    read.update(spec.model.characteristics_used(list(spec.characteristics)))
    if unused := [name for name in spec.characteristics if name not in read]:
        detail = f"This model does not use the characteristics {some(unused, 10)}."
        found.append(Problem("unused_characteristics", detail))
    if spec.fixed and not spec.model.has_coefficients:
        found.append(Problem("unused_fixed", "This family has no coefficients, so 'fixed' only steers its start."))
    if training.design.inputs.labelled and not spec.data.alternatives:
        grid = choices.grid
        offered = np.bincount(grid.alternative[grid.alternative >= 0], minlength=len(grid.names))
        if rare := [
            f"'{name}'" for name, count in zip(grid.names, offered, strict=True) if count * 100 < offered.max()
        ]:
            detail = f"The alternative {some(rare)} is in under 1% of the tasks. If it is misspelt, correct it."
            found.append(Problem("rare_alternative", detail))
    found += [*choices.tasks.table.unmatched.values(), *_stray_levels(choices)]
    held_out = np.delete(np.arange(len(choices)), train)
    if np.isin(training.cluster[held_out[choices.weight[held_out] > 0]], training.cluster[train]).any():
        detail = "Some people have choices both in and out of training, so held-out scores flatter the model."
        found.append(Problem("split_by_row", detail))
    if unseen := np.array(training.names.covariates)[np.ptp(training.covariates[train], axis=0) == 0].tolist():
        detail = f"{some(unseen)} does not vary among the training people, so its effect was not learned."
        found.append(Problem("constant_characteristic", detail))
    clusters = count_distinct(training.cluster[train])
    if (spec.data.person or spec.data.cluster) and clusters < _FEW_CLUSTERS:
        detail = f"With only {clusters} people or clusters, clustered standard errors are too small."
        found.append(Problem("few_clusters", detail))
    return found


def _stray_levels(choices: Choices) -> Iterator[Problem]:
    """A rare text that is nearly a common one is likely a slip, and would get coefficients of its own."""
    for column, values, needed in choices.columns():
        if not (levels := column.levels):
            continue
        counts = np.bincount(np.broadcast_to(values, needed.shape)[needed].astype(int), minlength=len(levels))
        is_rare = counts * 20 < counts.max()
        common = [level for level, rare in zip(levels, is_rare, strict=True) if not rare and len(level) > 2]
        for level in (level for level, rare in zip(levels, is_rare, strict=True) if rare and not level[-1].isdigit()):
            if like := [other for other in common if other in level] or get_close_matches(level, common, 1, 0.8):
                detail = f"'{column.name}' is {level!r} in a few rows, and counts apart from '{like[0]}'. Is it a slip?"
                yield Problem("rare_level", detail)
