"""What an optimiser reports, while it runs and when it is done."""

import math
from typing import NamedTuple

from ..display.progress import Listener
from ..errors import Problem
from ..stored.manifest import Covariance, Diagnostics, Parameter
from .parametric.likelihood import Likelihood


class Outcome(NamedTuple):
    parameters: dict[str, Parameter]
    covariance: Covariance | None
    free_parameters: int
    maximum: float | None  # the training log-likelihood, where one was maximised on fixed draws
    diagnostics: Diagnostics
    warnings: list[Problem]
    likelihood: Likelihood | None = None  # the one that was maximised, perhaps on fewer draws


class Progress:
    def __init__(self, listener: Listener | None, rounds: int = 1) -> None:
        self._listener = listener or (lambda share, stage: None)
        self._rounds, self._round, self._round_name = rounds, 0, None
        self.begin("checking", 0, 0)

    def next_round(self, name: str) -> None:
        """Shares start again from 0, and the stages go by this name."""
        self._round, self._round_name = self._round + 1, name

    def begin(self, stage: str, start: float, end: float, ticks: int = 1) -> None:
        self._stage, self._start, self._end, self._expected, self._ticks = stage, start, end, max(ticks, 1), 0
        self.report(0)

    def report(self, share_of_stage: float) -> None:
        share = self._start + (self._end - self._start) * share_of_stage
        self._listener((self._round + share) / self._rounds, self._round_name or self._stage)

    def tick(self) -> None:
        """One more step of a stage whose length is only a guess."""
        self._ticks += 1
        self.report(1 - math.exp(-self._ticks / self._expected))
