"""What a fit would refuse or warn of, as a report."""

from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError
from ..spec.files import SpecSource, read_spec
from ..spec.spec import Spec
from ..stored.manifest import Notice, Record
from .prepare import prepare


class Check(Record):
    """The counts are null while there are errors."""

    ok: bool
    people: int | None = None
    tasks: int | None = None
    choices: dict[str, int] | None = None
    """How often each alternative was chosen."""
    errors: list[Notice] = []
    warnings: list[Notice] = []


def check(table: Any, spec: SpecSource) -> Check:
    try:
        training = prepare(table, Spec.read(read_spec(spec)))
    except InputError as error:
        return Check(ok=False, errors=Notice.of(error.problems))
    grid, tasks = training.choices.grid, len(training.chosen)
    chosen = np.bincount(grid.alternative[np.arange(tasks), training.chosen], minlength=len(grid.names))
    return Check(
        ok=True,
        people=training.person.max() + 1,
        tasks=tasks,
        choices=dict(zip(grid.names[: limits.ALTERNATIVES], chosen.tolist(), strict=False)),
        warnings=Notice.of(training.warnings),
    )
