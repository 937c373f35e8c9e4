"""What every summary's answer has, and how it gets its intervals: by asking again with each stored replicate."""

from collections.abc import Callable
from typing import ClassVar, Self, TypeVar

import polars as pl

from ...display.frames import Route, answer_frame
from ...errors import InputError, warn_of
from ...serving.engine import Engine
from ...serving.population import Selection
from ...stored.manifest import Notice, Record
from ...summaries.intervals import attach_intervals

T = TypeVar("T")


class Answer(Record):
    route: ClassVar[Route]

    model: str | None = None
    """The exact version, where a registry served it."""
    warnings: list[Notice] = []
    uncertainty: str | None = None
    """How the intervals were made."""

    def frame(self) -> pl.DataFrame:
        """The main figures as a table: the segments', if there are any."""
        warn_of(self.warnings)
        return answer_frame(self.route, self.model_dump())

    def with_method(self, engine: Engine, selection: Selection) -> Self:
        self.uncertainty = interval_method(engine, selection)
        return self


def interval_method(engine: Engine, selection: Selection) -> str | None:
    if not (selection.uncertainty and (made := engine.manifest.uncertainty)):
        return None
    return (
        f"Each 90% interval is the estimate plus or minus t times its standard deviation over {made.replicates} "
        f"{made.method} replicates. It is the uncertainty of that estimate, not the spread across people."
    )


def replicated(engine: Engine, ask: Callable[[Engine], T]) -> list[T]:
    if engine.replicates is None:
        reason = "did not converge" if engine.manifest.diagnostics.converged is False else "has no replicates"
        raise InputError("no_uncertainty", f"This model {reason}, so it has no intervals. See estimation.replicates.")
    return [ask(engine.replicate(number)) for number in range(len(engine.replicates))]


def with_intervals(engine: Engine, ask: Callable[[Engine], T], wanted: bool) -> T:
    answer = ask(engine)
    if wanted:
        attach_intervals(answer, replicated(engine, ask), engine.degrees_of_freedom)
    return answer
