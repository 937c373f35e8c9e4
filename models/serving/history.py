"""Match people's past choices to a population."""

from typing import Any

import numpy as np

from .. import limits
from ..data.choices import Choices
from ..errors import InputError, Problem, TooLargeError, some
from .engine import Engine
from .population import Selection, read_population
from .posterior import Posterior, find_posterior


class History:
    """Past choices, matched to a population's tasks by person. With no person column, all are one person's."""

    people: list[str]  # The keys of those who are in both the population and the history.
    of_task: np.ndarray  # [N], each task's position in `people`, or -1

    def __init__(self, engine: Engine, choices: Choices, table: Any, selection: Selection) -> None:
        self.past = _read_past(engine, table, selection)
        if bool(self.past.tasks.data.person) != bool(choices.tasks.data.person):
            raise InputError(
                "unmatched_history", "Give the person column in both the rows and the history, or in neither."
            )
        present_keys = person_keys(choices)
        past_keys = person_keys(self.past)
        self.people = _people_in_both(present_keys, [past_keys[task] for task in self.past.observations.task])
        position_of = {key: position for position, key in enumerate(self.people)}
        self.of_task = np.array([position_of.get(key, -1) for key in present_keys])
        self._of_past_task = np.array([position_of.get(key, -1) for key in past_keys])
        if engine.manifest.spec.model.has_random_tastes:
            self._check_characteristics(engine, choices)
            self.past.observations.check_repeats(
                np.unique_inverse(past_keys).inverse_indices[self.past.observations.task]
            )

    def _check_characteristics(self, engine: Engine, choices: Choices) -> None:
        """Refuse a person whose characteristics vary, since their draws must be the same in every task."""
        person = np.concatenate([self.of_task, self._of_past_task])
        is_matched = person >= 0
        person = person[is_matched]
        characteristics = np.concatenate([choices.context, self.past.context])[is_matched][:, engine.is_characteristic]
        _, first_task = np.unique(person, return_index=True)
        differs = (characteristics != characteristics[first_task][person]).any(axis=1)
        if differs.any():
            who = person_in_words(self.people[person[differs][0]])
            raise InputError(
                "varies_within_person", f"The characteristics of {who} differ between their rows and history."
            )

    def posteriors(self, engine: Engine) -> list[Posterior]:
        """Return each person's tastes, given their past choices."""
        of_observation = self._of_past_task[self.past.observations.task]
        by_person = []
        for person, key in enumerate(self.people):
            posterior = find_posterior(engine, self.past, np.flatnonzero(of_observation == person))
            if np.isnan(posterior.weights).any():
                raise InputError(
                    "impossible_history", f"The model gives the history of {person_in_words(key)} no chance."
                )
            by_person.append(posterior)
        return by_person


def _read_past(engine: Engine, table: Any, selection: Selection) -> Choices:
    """Read a history by the question's id columns, and say in any error that it is the history that is at fault."""
    ids_only = Selection(person=selection.person, task=selection.task)
    try:
        return read_population(engine, table, ids_only, with_choices=True)
    except InputError as error:
        raise InputError.of(Problem(code, f"history: {detail}") for code, detail in error.problems) from None


def _people_in_both(present_keys: list[str], past_keys: list[str]) -> list[str]:
    people = sorted(set(present_keys) & set(past_keys))
    if not people:
        strangers = some(sorted(set(past_keys)))
        raise InputError("unmatched_history", f"The history is of {strangers}, who are not in the rows.")
    if len(people) > limits.HISTORIES:
        raise TooLargeError("too_large", f"One request may carry the history of at most {limits.HISTORIES:,} people.")
    return people


def person_keys(choices: Choices) -> list[str]:
    """Return each task's person as text, which is empty where there is no person column."""
    columns = choices.tasks.data.person
    if not columns:
        return [""] * len(choices)
    return [id_key(person) for person in choices.tasks.ids(columns)]


def id_key(value: Any) -> str:
    """Write an id as text. The parts of an id in several columns are joined by slashes."""
    return "/".join(map(str, value)) if isinstance(value, list) else str(value)


def person_in_words(person_key: str) -> str:
    return person_key if person_key else "the person"
