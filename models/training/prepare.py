"""Check a table and a spec together, and assemble what a fit needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.choices import Choices, read_choices
from ..data.design import Design
from ..data.layouts import lay_out
from ..data.table import Table
from ..errors import Problem
from ..spec.estimation import Device
from ..spec.options.base import Names
from ..spec.spec import Spec
from .consistency import check_parameter_names, check_people
from .identification import check_identified, free_shifts, gather_evidence
from .learning import inputs_with_ranges, learn_inputs
from .split import split_tasks
from .warnings import find_warnings

_WORTH_A_GPU = 2**24  # A GPU gains once a pass over the data simulates this many utilities.


@dataclass(frozen=True)
class Training:
    """Everything that a fit reads, checked. The arrays cover all the tasks, held out or not."""

    spec: Spec
    design: Design
    names: Names
    choices: Choices
    chosen: np.ndarray  # Each task's chosen slot, [N].
    terms: np.ndarray  # [N,J,K]
    covariates: np.ndarray  # [N,Z]
    person: np.ndarray  # Each task's person, numbered from 0, [N].
    cluster: np.ndarray  # Each task's unit for the split and for standard errors, [N].
    parts: dict[str, np.ndarray]  # The tasks of `train`, and of any `validation` and `test`.
    term_scale: np.ndarray  # How much each term typically differs between alternatives, [K].
    warnings: list[Problem]

    @property
    def device(self) -> Device:
        """Return the spec's device, but `cpu` in place of `auto` where the fit is too small to gain from a GPU."""
        estimation = self.spec.estimation
        draws = self.spec.model.default_draws if estimation.draws is None else estimation.draws
        simulated_utilities = self.choices.available.size * draws
        if estimation.device == "auto" and simulated_utilities < _WORTH_A_GPU:
            return "cpu"
        return estimation.device


def prepare(table: Any, spec: Spec) -> Training:
    """Refuse every mistake that can be seen without fitting. Mistakes in the table's cells are raised together."""
    whole = Table(table, spec.data.variables)
    with whole.problems.together():
        choices = _read_training_choices(whole, spec)
        person = choices.people()
        cluster = choices.tasks.units(spec.data.cluster, "cluster") if spec.data.cluster else person
        for name in spec.characteristics:
            choices.tasks.table.column(name)  # A misspelt one is a mistake even where the model would not read it.
        if not whole.problems:  # The stand-ins for bad cells would seem to vary within people.
            check_people(spec, choices, person, cluster)
    chosen = choices.grid.chosen
    assert chosen is not None

    design = Design(spec, choices.inputs)
    terms = design.checked_terms(choices)
    covariates = design.covariates(np, choices.context)
    names = Names(design.coefficients, design.covariate_names, spec.fixed)
    check_parameter_names(spec, names)

    parts = split_tasks(spec, choices, cluster)
    train = parts["train"]
    shifts = free_shifts(spec, names)
    evidence = gather_evidence(terms, covariates, choices.available, chosen, train, list(shifts.values()))
    check_identified(spec, names, list(shifts), evidence)

    # The inputs' ranges had to wait for the split, so the design and the choices take the finished inputs here.
    inputs = inputs_with_ranges(choices, train)
    return Training(
        spec=spec,
        design=Design(spec, inputs),
        names=names,
        choices=replace(choices, inputs=inputs),
        chosen=chosen,
        terms=terms,
        covariates=covariates,
        person=person,
        cluster=cluster,
        parts=parts,
        term_scale=evidence.scale,
        warnings=find_warnings(spec, names, choices, covariates, cluster, train),
    )


def _read_training_choices(whole: Table, spec: Spec) -> Choices:
    """Arrange the table as tasks by alternatives, learn which columns the model reads, and read them."""
    grid = lay_out(whole, spec.data, known=None, with_choices=True)
    inputs = learn_inputs(spec, grid)
    if not inputs.any_alternatives:
        grid = replace(grid, names=inputs.alternatives)  # Take the spec's spelling of each alternative.
    return read_choices(grid, inputs)
