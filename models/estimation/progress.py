"""Tell a listener how far a fit has come."""

import math
from typing import NamedTuple

from ..display.progress import Listener


class Stage(NamedTuple):
    """A stage runs from one share of the work to another."""

    name: str
    start: float
    end: float

    def part(self, number: int, parts: int) -> Stage:
        """Return one of several equal parts, which are numbered from 0."""
        length = self.end - self.start
        return Stage(self.name, self.start + length * number / parts, self.start + length * (number + 1) / parts)


CHECKING = Stage("checking", 0, 0)
STARTING_VALUES = Stage("starting values", 0, 0.05)
ESTIMATING = Stage("estimating", 0.05, 0.7)
STANDARD_ERRORS = Stage("standard errors", 0.7, 0.85)
TRAINING = Stage("training", 0.05, 0.85)  # A neural family has this stage in place of the two above.
SCORING = Stage("scoring", 0.85, 0.95)
EXPORTING = Stage("exporting", 0.95, 1)


class Progress:
    """The work is done in equal rounds: one for the fit, and one for each bootstrap replicate."""

    def __init__(self, listener: Listener | None, rounds: int = 1) -> None:
        self._listener = listener
        self._rounds = rounds
        self._rounds_done = 0
        self._round_name: str | None = None
        self.begin(CHECKING)

    def next_round(self, name: str) -> None:
        """Start the stages again, and report them all under this name."""
        self._rounds_done += 1
        self._round_name = name

    def begin(self, stage: Stage, expected_ticks: int = 1) -> None:
        self._stage = stage
        self._expected_ticks = max(expected_ticks, 1)
        self._ticks = 0
        self.report(0)

    def report(self, share_of_stage: float) -> None:
        if self._listener is None:
            return
        stage = self._stage
        share_of_round = stage.start + (stage.end - stage.start) * share_of_stage
        self._listener((self._rounds_done + share_of_round) / self._rounds, self._round_name or stage.name)

    def tick(self) -> None:
        """Count one more step of a stage whose length is only a guess."""
        self._ticks += 1
        self.report(1 - math.exp(-self._ticks / self._expected_ticks))
