"""What every summary's answer has, and how it gets its intervals: by asking again with each stored replicate."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ...display.frames import Route, answer_frame
from ...errors import InputError, warn_of
from ...serving.engine import Engine
from ...serving.population import Selection
from ...stored.manifest import Manifest, Notice, Record
from ...summaries.intervals import with_intervals

Segments = Sequence[tuple[dict[str, Any], np.ndarray]]  # Each segment's defining values, and its tasks.


class Answer(Record):
    route: ClassVar[Route]

    model: str | None = None
    """The exact version, where a registry served it."""
    warnings: list[Notice] = []
    uncertainty: str | None = None
    """How the intervals were made."""

    def frame(self) -> pl.DataFrame:
        """Return the main figures as a table. Where there are segments, the rows are theirs."""
        warn_of(self.warnings)
        return answer_frame(self.route, self.model_dump())

    def with_warnings(self, warnings: list[Notice]) -> Self:
        """Return a copy that has these warnings after its own."""
        return self.model_copy(update={"warnings": self.warnings + warnings})


def answer_with_uncertainty[AnswerT: Answer](
    engine: Engine, estimate: Callable[[Engine], AnswerT], selection: Selection
) -> AnswerT:
    """Answer at the estimates and, if the selection asks for uncertainty, add intervals from the replicates."""
    answer = estimate(engine)
    if not selection.uncertainty:
        return answer
    answer = with_intervals(answer, for_each_replicate(engine, estimate), engine.degrees_of_freedom)
    return answer.model_copy(update={"uncertainty": interval_method(engine, selection)})


def _why_no_replicates(manifest: Manifest) -> str:
    diagnostics = manifest.diagnostics
    if diagnostics.converged is False:
        return "This model did not converge, so it has no intervals. See its warnings."
    if diagnostics.simulation_error and manifest.covariance is None:
        return "This model's errors are mostly simulation noise, so it has no intervals. See its warnings."
    return "This model has no replicates, so it has no intervals. See estimation.replicates."


def for_each_replicate[T](engine: Engine, estimate: Callable[[Engine], T]) -> list[T]:
    if engine.replicates is None:
        raise InputError("no_uncertainty", _why_no_replicates(engine.manifest))
    return [estimate(engine.replicate(number)) for number in range(len(engine.replicates))]


def interval_method(engine: Engine, selection: Selection) -> str | None:
    """Say how the intervals are made, if there are any."""
    uncertainty = engine.manifest.uncertainty
    if not selection.uncertainty or uncertainty is None:
        return None
    return (
        f"Each 90% interval is the estimate plus or minus t times its standard deviation over {uncertainty.replicates} "
        f"{uncertainty.method} replicates. It is the uncertainty of that estimate, not the spread across people."
    )
