"""Plan a random or TPE search over a family's options, judged on the validation people. Others do the fits."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .. import limits
from ..errors import FitError, InputError
from ..spec.section import Section
from ..spec.spec import Spec
from ..stored.manifest import Record

_DEFAULT_SPACE: dict[str, list[Any]] = {
    "hidden": [[16], [32], [64], [32, 32], [64, 64]],
    "components": [1, 2, 3, 5],
    "l1": [0, 1, 2.5, 6],
    "l2": [0, 0.3, 1, 3],
    "classes": [2, 3, 4, 5],
    "order": [2, 4, 6, 8],
}
_TPE_ROUND = 4  # This many TPE trials run at once, before their losses guide the next.
_TRIES = 100  # A sampler gets this many tries for each trial, to find a combination that is new.
_SEEDS = 2**32


class Trial(Record):
    options: dict[str, Any]
    """What it changes in the spec's `model`. The first changes nothing."""
    validation_loss: float | None = None
    error: str | None = None


class Search(Section):
    spec: Spec
    trials: Annotated[int, Field(ge=1, le=limits.TRIALS)] = 20
    space: dict[str, Annotated[list[Any], Field(min_length=1, max_length=100)]] = {}
    """Option to the values to try. Left out: widths, depths, components and penalties."""
    method: Literal["tpe", "random"] = "tpe"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.space:
            options = type(self.spec.model).model_fields
            self.space = {name: values for name, values in _DEFAULT_SPACE.items() if name in options}
        if not self.space or "family" in self.space:
            raise ValueError(
                "space: give options of this family, each with a list of values. To vary the family, compare."
            )
        if self.spec.estimation.split.validation == 0:
            raise ValueError("spec.estimation.split: a search chooses on validation people, so it needs some.")
        for name, values in self.space.items():
            for value in values:
                try:
                    self.spec_for({name: value})
                except InputError as error:
                    raise ValueError(f"space.{name}: {value} will not do. {error.detail}") from None
        return self

    def spec_for(self, options: dict[str, Any], final: bool = False) -> Spec:
        """Return the spec with these options changed. Only the final fit pays for uncertainty."""
        model = self.spec.model.model_dump() | options
        return self.spec.varied(model, ["validation"], with_replicates=final)

    def next_round(self, done: list[Trial]) -> list[dict[str, Any]]:
        """Return the options to try next, or none once the search is over. The same history gives the same round."""
        from .suggestions import suggestions  # Optuna is slow to import, and only a worker needs it.

        size = self._round_size(len(done))
        history = [
            (trial.options, trial.validation_loss)
            for trial in done
            if trial.options and trial.validation_loss is not None
        ]
        stream = suggestions(
            self.space,
            history,
            use_tpe=self.method == "tpe",
            startup_trials=_TPE_ROUND,
            tries=_TRIES * size,
            seed=(self.spec.estimation.seed + len(done)) % _SEEDS,
        )

        tried = [trial.options for trial in done]
        proposed: list[dict[str, Any]] = []
        if not done:
            proposed.append({})  # The first trial is the spec as it was written.
        while len(proposed) < size:
            options = next(stream, None)
            if options is None:
                break
            if options not in tried and options not in proposed:
                proposed.append(options)
        return proposed

    def _round_size(self, trials_done: int) -> int:
        combinations = math.prod(len(values) for values in self.space.values())
        all_trials = min(self.trials, 1 + combinations)  # The spec as written is one more.
        trials_left = all_trials - trials_done
        if self.method == "tpe":
            return min(trials_left, _TPE_ROUND)
        return trials_left

    def winner(self, done: list[Trial]) -> Spec:
        """Return the spec of the trial with the least loss. Of equals, the earliest wins."""
        losses = {
            number: trial.validation_loss for number, trial in enumerate(done) if trial.validation_loss is not None
        }
        if not losses:
            raise FitError("no_trial_succeeded", f"Every trial failed. The first said: {done[0].error}")
        best = min(losses, key=lambda number: losses[number])
        return self.spec_for(done[best].options, final=True)
