"""Check a table and a spec together, and assemble what a fit needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.choices import Choices
from ..data.design import Design
from ..data.nesting import Tree
from ..errors import Problem
from ..spec.estimation import Device
from ..spec.options.base import Names
from ..spec.spec import Spec
from .consistency import check_parameter_names
from .declared import arbitrary_values, check_declared_identified, has_pinned_scale
from .identification import Regressors, check_identified, free_shifts, gather_evidence
from .learning import inputs_with_ranges
from .nests import check_first_values, check_nests_identified, offers_a_choice, own_lambdas
from .reading import read_training_table
from .split import split_observations
from .units import Units, check_size
from .warnings import find_warnings

_WORTH_A_GPU = 2**24  # A GPU gains once a pass over the data simulates this many utilities.


@dataclass(frozen=True)
class Training:
    """Everything that a fit reads, checked. The arrays cover all the tasks, held out or not."""

    spec: Spec
    design: Design
    names: Names
    choices: Choices
    terms: np.ndarray  # [N,J,K]
    covariates: np.ndarray  # [N,Z]
    person: np.ndarray  # Each task's person, numbered from 0, [N].
    people: Units  # Those who keep the same tastes.
    clusters: Units  # The units of the split and of clustered errors.
    parts: dict[str, np.ndarray]  # The tasks of `train`, and of any `validation` and `test`.
    frequencies: dict[str, np.ndarray]  # How often each part has each observation, [O]. Parts may share copies.
    term_scale: np.ndarray  # How much each term typically differs between alternatives, [K].
    regressors: Regressors  # Of the coefficients and the free shifts.
    correction: np.ndarray | None  # For sampled alternatives, [N,J].
    tree: Tree | None
    lambdas: list[str]  # The nests' own parameters.
    warnings: list[Problem]

    def at(self, values: dict[str, float]) -> Training:
        """Return the same with the terms that these values of the declared parameters give."""
        design = Design(self.spec, self.design.inputs, values)
        terms = design.checked_terms(self.choices)
        evidence = gather_evidence(terms, self.covariates, self.choices.observations, self.frequencies["train"], [])
        return replace(self, design=design, terms=terms, term_scale=evidence.scale)

    @property
    def device(self) -> Device:
        """Return the spec's device, but `cpu` in place of `auto` where the fit is too small to gain from a GPU."""
        estimation = self.spec.estimation
        draws = self.spec.model.default_draws if estimation.draws is None else estimation.draws
        simulated_utilities = self.choices.observations.available.size * draws
        if estimation.device == "auto" and simulated_utilities < _WORTH_A_GPU:
            return "cpu"
        return estimation.device


def prepare(table: Any, spec: Spec) -> Training:
    """Refuse every mistake that can be seen without fitting. Mistakes in the table's cells are raised together."""
    choices, person, people, clusters, correction = read_training_table(table, spec)
    design = Design(spec, choices.inputs)
    check_size(spec, choices, people, len(design.coefficients))
    terms = design.checked_terms(choices)
    if spec.has_structure:
        design.check(choices)
    covariates = design.covariates(np, choices.context)
    names = Names(design.coefficients, design.covariate_names, spec.fixed)

    frequencies = split_observations(spec, choices, clusters)
    parts = {part: choices.observations.tasks_with(frequency) for part, frequency in frequencies.items()}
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
    evidence = gather_evidence(
        typical_terms, covariates, choices.observations, frequencies["train"], list(shifts.values())
    )
    check_identified(spec, names, list(shifts), evidence)
    check_declared_identified(spec, names, choices, frequencies["train"], evidence.scale)
    warnings = find_warnings(spec, names, choices, covariates, clusters, frequencies, train)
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
        terms=terms,
        covariates=covariates,
        person=person,
        people=people,
        clusters=clusters,
        parts=parts,
        frequencies=frequencies,
        term_scale=evidence.scale,
        regressors=Regressors([*names.coefficients, *shifts], evidence.gram),
        correction=correction,
        tree=tree,
        lambdas=lambdas,
        warnings=warnings,
    )
