"""The draws that stand for each task's person: the model's own, or those reweighted by the person's past choices."""

from typing import Any

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..errors import InputError, Problem, TooLargeError, some
from .engine import Engine, joined
from .population import Selection, read_population

HISTORY_DRAWS = 16_384  # a dozen choices can leave one draw in fifty with any weight
_FEW_EFFECTIVE = 20


class History:
    """Past choices, matched to a population's tasks by person. With no person column, all is one person's."""

    def __init__(self, engine: Engine, choices: Choices, table: Any, selection: Selection) -> None:
        try:
            self.past = read_population(
                engine, table, Selection(person=selection.person, task=selection.task), with_choices=True
            )
        except InputError as error:
            raise InputError.of(Problem(code, f"history: {detail}") for code, detail in error.problems) from None
        if bool(self.past.tasks.data.person) != bool(choices.tasks.data.person):
            raise InputError(
                "unmatched_history", "Give the person column in both the rows and the history, or in neither."
            )
        asked, known = person_keys(choices), person_keys(self.past)
        self.people = sorted(set(asked) & set(known))
        if not self.people:
            raise InputError(
                "unmatched_history", f"The history is of {some(sorted(set(known)))}, who are not in the rows."
            )
        if len(self.people) > limits.HISTORIES:
            raise TooLargeError(
                "too_large", f"One request may carry the history of at most {limits.HISTORIES:,} people."
            )
        number = {key: position for position, key in enumerate(self.people)}
        self.of_task, self._of_past = (np.array([number.get(key, -1) for key in keys]) for keys in (asked, known))
        self._check_characteristics(engine, choices)

    def _check_characteristics(self, engine: Engine, choices: Choices) -> None:
        person = np.concatenate([self.of_task, self._of_past])
        covariates = np.concatenate([choices.context, self.past.context])[person >= 0][:, engine.shaping]
        person = person[person >= 0]
        differing = (covariates != covariates[np.unique(person, return_index=True)[1]][person]).any(axis=1)
        if engine.manifest.spec.model.has_random_tastes and differing.any():
            who = self.people[person[differing][0]] or "the person"
            raise InputError(
                "varies_within_person", f"The characteristics of {who} differ between their rows and history."
            )

    def posterior(self, engine: Engine) -> np.ndarray:
        """[people,R]: each draw's weight, given the person's past choices."""
        past, noise = self.past, engine.noise(HISTORY_DRAWS)
        assert past.grid.chosen is not None
        chosen, rows = past.grid.chosen, []

        def work(tasks: np.ndarray) -> list[np.ndarray]:
            each, log_weights = engine.run(("probabilities_by_draw", "log_weights"), past, tasks, draws=noise)
            engine.check_finite(past, tasks, each)
            with np.errstate(divide="ignore"):
                return [np.log(each[np.arange(len(tasks)), chosen[tasks]]).sum(axis=0)[None], log_weights[:1]]

        for number, key in enumerate(self.people):
            likelihood, prior = joined(work, np.flatnonzero(self._of_past == number), noise.shape[1])
            joint = likelihood.sum(axis=0) + prior[0]
            if not np.isfinite(joint.max()):
                raise InputError(
                    "impossible_history", f"The model gives the history of {key or 'the person'} no chance."
                )
            weights = np.exp(joint - joint.max())
            rows.append(weights / weights.sum())
        return np.array(rows)


def person_keys(choices: Choices) -> list[str]:
    columns = choices.tasks.data.person
    return [id_key(person) for person in choices.tasks.ids(columns)] if columns else [""] * len(choices)


def id_key(value: Any) -> str:
    return "/".join(map(str, value)) if isinstance(value, list) else str(value)


class Tastes:
    def __init__(self, engine: Engine, choices: Choices, history: History | None = None) -> None:
        self._engine, self._context, self._history = engine, choices.context, history
        self.keys = choices.context[:, engine.shaping]  # tasks with the same key have the same draws
        self.noise = engine.noise(HISTORY_DRAWS if history else engine.summary_draws)
        self.divisible = bool(engine.capabilities.noise) and engine.capabilities.equal_weights and not history
        if history:
            self.keys = np.column_stack([self.keys, history.of_task])
            self._posterior = history.posterior(engine)

    def at(self, tasks: np.ndarray, part: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Factors [N,F,R] and their weights [N,R]. Where draws are `divisible`, any part of them will do."""
        noise = np.ascontiguousarray(self.noise[:, part])
        factors, log_weights = self._engine.of_people(("factors", "log_weights"), self._context[tasks], draws=noise)
        weights = np.exp(log_weights)
        if self._history:
            person = self._history.of_task[tasks]
            weights[person >= 0] = self._posterior[person[person >= 0]]
        return factors, weights

    def effective_draws(self) -> dict[str, float]:
        """By person with a history."""
        if not self._history:
            return {}
        return dict(zip(self._history.people, (1 / (self._posterior**2).sum(axis=1)).tolist(), strict=True))

    def warnings(self) -> list[Problem]:
        if self._history and not self._engine.manifest.spec.model.has_random_tastes:
            return [Problem("history_unused", "This model has no random tastes, so a history changes nothing.")]
        few = [key or "the person" for key, count in self.effective_draws().items() if count < _FEW_EFFECTIVE]
        if few and self._engine.capabilities.noise:
            detail = (
                f"The history of {some(few)} leaves under {_FEW_EFFECTIVE} effective draws, so their answer is rough."
            )
            return [Problem("few_effective_draws", detail)]
        return []
