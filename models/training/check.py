"""Report what a fit would refuse or warn of, without fitting."""

from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
from ..stored.manifest import Notice, Record
from .prepare import prepare


class Check(Record):
    """The counts are null while there are errors. A task counts as often as its frequency or its total count says."""

    ok: bool
    people: int | None = None
    tasks: int | None = None
    choices: dict[str, int] | None = None
    """How often each alternative was chosen, or ranked first."""
    errors: list[Notice] = []
    warnings: list[Notice] = []


def check(table: Any, spec: SpecSource) -> Check:
    try:
        training = prepare(table, Spec.read(read_spec(spec)))
    except InputError as error:
        return Check(ok=False, errors=Notice.of(error.problems))
    grid = training.choices.grid
    observations = training.choices.observations
    first = observations.first_stages()
    frequency = observations.frequency[first]
    chosen_alternative = grid.alternative[observations.task[first], observations.chosen[first]]
    times_chosen = np.bincount(chosen_alternative, weights=frequency, minlength=len(grid.names)).astype(np.int64)
    listed_names = grid.names[: limits.ALTERNATIVES]  # A table may have more, such as a product id in every row.
    return Check(
        ok=True,
        people=training.people.total(observations.frequency),
        tasks=int(frequency.sum()),
        choices=dict(zip(listed_names, times_chosen.tolist(), strict=False)),
        warnings=Notice.of(training.warnings),
    )
