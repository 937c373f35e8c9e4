"""What every summary's answer has, and how it gets its intervals: by asking again with each stored replicate."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ...data.choices import Choices
from ...display.frames import Route, answer_frame
from ...errors import warn_of
from ...serving.engine import Engine
from ...serving.population import Selection
from ...serving.variations import variations
from ...stored.manifest import Notice, Record
from ...summaries.intervals import with_intervals

Segments = Sequence[tuple[dict[str, Any], np.ndarray]]  # Each segment's defining values, and its tasks.


class Answer(Record):
    route: ClassVar[Route]

    model: str | None = None
    """The exact version, where a registry served it."""
    warnings: list[Notice] = []
    uncertainty: str | None = None
    """How the intervals were made."""
    weighted_by: str | None = None
    """What weighed the tasks: the weight, times any frequency and total count. Null where none did."""

    def frame(self) -> pl.DataFrame:
        """Return the main figures as a table. Where there are segments, the rows are theirs."""
        warn_of(self.warnings)
        return answer_frame(self.route, self.model_dump())

    def with_warnings(self, warnings: list[Notice]) -> Self:
        """Return a copy that has these warnings after its own."""
        return self.model_copy(update={"warnings": self.warnings + warnings})


def answer_with_uncertainty[AnswerT: Answer](
    engine: Engine, estimate: Callable[[Engine], AnswerT], selection: Selection, choices: Choices
) -> AnswerT:
    """Answer at the estimates and, if the selection asks for uncertainty, add intervals from other parameters."""
    answer = estimate(engine)
    if selection.uncertainty:
        others, sampling = variations(engine, selection.level)
        answer = with_intervals(answer, [estimate(other) for other in others], sampling)
    return answer.model_copy(
        update={"uncertainty": interval_method(engine, selection), "weighted_by": choices.tasks.data.weighted_by}
    )


def interval_method(engine: Engine, selection: Selection) -> str | None:
    """Say how the intervals are made, if there are any."""
    uncertainty = engine.manifest.uncertainty
    if not selection.uncertainty or uncertainty is None:
        return None
    source = "the asymptotic covariance of the estimates"
    if uncertainty.method == "bootstrap":
        source = f"{uncertainty.replicates} bootstrap replicates"
    return (
        f"Each {100 * selection.level:g}% interval is from {source}, by Fieller's method for a ratio. It is the "
        "uncertainty of that estimate, not the spread across people."
    )
