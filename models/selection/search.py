"""Random or TPE search over a family's options, judged on the validation people. It plans; others fit."""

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
_ROUND = 4  # TPE trials that run at once, before their scores guide the next
_TRIES = 100  # to draw a combination that has not been tried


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
        options = type(self.spec.model).model_fields
        self.space = self.space or {name: values for name, values in _DEFAULT_SPACE.items() if name in options}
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
        """Only the final fit pays for uncertainty."""
        return self.spec.varied(self.spec.model.model_dump() | options, ["validation"], with_replicates=final)

    def next_round(self, done: list[Trial]) -> list[dict[str, Any]]:
        """The options to try next; none once the search is over. The same history gives the same round."""
        import optuna  # slow to import, and only a worker needs it

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = (self.spec.estimation.seed + len(done)) % 2**32
        samplers = [optuna.samplers.TPESampler(n_startup_trials=_ROUND, seed=seed)] if self.method == "tpe" else []
        grid: Any = {
            name: optuna.distributions.CategoricalDistribution(range(len(values)))
            for name, values in self.space.items()
        }
        study = optuna.create_study()
        for trial in done:
            if trial.options and trial.validation_loss is not None:
                positions = {name: self.space[name].index(value) for name, value in trial.options.items()}
                study.add_trial(
                    optuna.trial.create_trial(params=positions, distributions=grid, value=trial.validation_loss)
                )

        left = min(self.trials, 1 + math.prod(map(len, self.space.values()))) - len(done)
        size = min(left, _ROUND) if self.method == "tpe" else left
        tried, found = [trial.options for trial in done], [] if done else [{}]
        for sampler in [*samplers, optuna.samplers.RandomSampler(seed)]:  # TPE may keep repeating itself
            study.sampler = sampler
            for _ in range(_TRIES * size):
                if len(found) >= size:
                    break
                options = {name: self.space[name][position] for name, position in study.ask(grid).params.items()}
                found += [options] if options not in tried + found else []
        return found

    def winner(self, done: list[Trial]) -> Spec:
        scored = [
            (trial.validation_loss, number) for number, trial in enumerate(done) if trial.validation_loss is not None
        ]
        if not scored:
            raise FitError("no_trial_succeeded", f"Every trial failed. The first said: {done[0].error}")
        return self.spec_for(done[min(scored)[1]].options, final=True)
