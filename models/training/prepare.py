"""Check a table and a spec together, and assemble what a fit needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.choices import Choices, read_choices
from ..data.design import Design
from ..data.grid import Grid
from ..data.layouts import lay_out
from ..data.nesting import Tree
from ..data.table import Table
from ..errors import Problem
from ..spec.estimation import Device
from ..spec.options.base import Names
from ..spec.spec import Spec
from .consistency import check_parameter_names, check_people
from .declared import arbitrary_values, check_declared_identified, has_pinned_scale
from .identification import check_identified, free_shifts, gather_evidence
from .learning import inputs_with_ranges, learn_inputs
from .nests import check_first_values, check_nests_identified, offers_a_choice, own_lambdas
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
    correction: np.ndarray | None  # For sampled alternatives, [N,J].
    tree: Tree | None
    lambdas: list[str]  # The nests' own parameters.
    warnings: list[Problem]

    def at(self, values: dict[str, float]) -> Training:
        """Return the same with the terms that these values of the declared parameters give."""
        design = Design(self.spec, self.design.inputs, values)
        terms = design.checked_terms(self.choices)
        evidence = gather_evidence(terms, self.covariates, self.choices.available, self.chosen, self.parts["train"], [])
        return replace(self, design=design, terms=terms, term_scale=evidence.scale)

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
        _check_parameters_are_no_columns(spec, whole)
        correction = _read_correction(spec, choices.grid)
        if not whole.problems:  # The stand-ins for bad cells would seem to vary within people.
            check_people(spec, choices, person, cluster)
    chosen = choices.grid.chosen
    assert chosen is not None

    design = Design(spec, choices.inputs)
    terms = design.checked_terms(choices)
    if spec.has_structure:
        design.check(choices)
    covariates = design.covariates(np, choices.context)
    names = Names(design.coefficients, design.covariate_names, spec.fixed)

    parts = split_tasks(spec, choices, cluster)
    train = parts["train"]
    tree = Tree(spec, choices.inputs) if spec.nests else None
    offers = np.empty(0) if tree is None else offers_a_choice(tree, choices, train)
    lambdas = [] if tree is None else own_lambdas(tree, offers)
    check_parameter_names(spec, names, lambdas)

    # At a start such as 0, a power can make a term constant, so the evidence is gathered a little way off.
    shifts = free_shifts(spec, names)
    typical_terms = (
        Design(spec, choices.inputs, arbitrary_values(spec)).checked_terms(choices) if spec.parameters else terms
    )
    evidence = gather_evidence(typical_terms, covariates, choices.available, chosen, train, list(shifts.values()))
    check_identified(spec, names, list(shifts), evidence)
    check_declared_identified(spec, names, choices, train, evidence.scale)
    warnings = find_warnings(spec, names, choices, covariates, cluster, train)
    if tree is not None:
        check_nests_identified(spec, tree, offers, has_pinned_scale(spec))
        warnings += check_first_values(spec, design)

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
        correction=correction,
        tree=tree,
        lambdas=lambdas,
        warnings=warnings,
    )


def _read_training_choices(whole: Table, spec: Spec) -> Choices:
    """Arrange the table as tasks by alternatives, learn which columns the model reads, and read them."""
    grid = lay_out(whole, spec.data, known=None, with_choices=True)
    inputs = learn_inputs(spec, grid)
    if not inputs.any_alternatives:
        grid = replace(grid, names=inputs.alternatives)  # Take the spec's spelling of each alternative.
    return read_choices(grid, inputs)


def _check_parameters_are_no_columns(spec: Spec, table: Table) -> None:
    """A parameter would hide a column of the same name from every expression."""
    for name in spec.parameters:
        if name in table.source.names:
            table.report("invalid_field", f"parameters.{name}: the table has a column of that name. Rename one.")


def _read_correction(spec: Spec, grid: Grid) -> np.ndarray | None:
    text = spec.data.sampling_correction
    if text is None:
        return None
    has_row = grid.available & ~grid.added  # An outside option that has no row was not sampled.
    return grid.read(lambda table, needed: table.numbers(text, needed), has_row, "data.sampling_correction")
