"""The draws that stand for each task's person: the population's, or those that follow the person's past choices."""

from collections.abc import Callable, Sequence

import numpy as np

from ..data.choices import Choices
from ..errors import Problem, some
from .engine import Engine
from .history import History, person_in_words
from .posterior import HISTORY_DRAWS, effective_draws

_FEW_EFFECTIVE_DRAWS = 20


class Tastes:
    """The factors and weights of the draws with which a population is summarised."""

    keys: np.ndarray  # Tasks with equal rows here have the same draws.
    noise: np.ndarray  # [S,R], the population's
    classes: np.ndarray  # The latent class of each of its draws, [R], or [1] where there are none.
    divisible: bool  # Whether a part of the draws can stand for them all.

    def __init__(self, engine: Engine, choices: Choices, history: History | None = None) -> None:
        self._engine = engine
        self._context = choices.context
        self._history = history
        self.keys = choices.context[:, engine.is_characteristic]
        if history is None:
            self.noise = engine.noise(engine.summary_draws)
            self.divisible = bool(engine.capabilities.noise) and engine.capabilities.equal_weights
        else:
            self.keys = np.column_stack([self.keys, history.of_task])
            self.noise = engine.noise(HISTORY_DRAWS)
            self.divisible = False
            self._posteriors = history.posteriors(engine)
        self.classes = engine.classes_of(self.noise).astype(np.int8)

    def at(self, tasks: np.ndarray, part: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors [N,F,R] and their weights [N,R]. Where draws are `divisible`, any part of them will do."""
        if self._history is None:
            return self._run(tasks, np.ascontiguousarray(self.noise[:, part]))
        factors, weights = self.on_own_noise(self._run, tasks)
        for place, person in enumerate(self._history.of_task[tasks]):
            if person >= 0:
                weights[place] = self._posteriors[person].weights
        return factors, weights

    def on_own_noise(
        self, run: Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]], tasks: np.ndarray
    ) -> list[np.ndarray]:
        """Call `run` with each group of the tasks that share their noise, and that noise. Join its arrays in order."""
        assert self._history is not None
        people = self._history.of_task[tasks]
        adapted = [person for person in np.unique(people[people >= 0]) if self._posteriors[person].own is not None]
        owners = np.where(np.isin(people, adapted), people, -1)
        pieces = []
        for owner in np.unique(owners):
            noise = self.noise if owner < 0 else self._posteriors[owner].noise(self._engine)
            pieces.append(run(tasks[owners == owner], noise))
        in_order = np.argsort(np.argsort(owners, kind="stable"))
        return [np.concatenate(arrays)[in_order] for arrays in zip(*pieces, strict=True)]

    def _run(self, tasks: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors, log_weights = self._engine.run_on_arrays(("factors", "log_weights"), self._context[tasks], draws=noise)
        return factors, np.exp(log_weights)

    def effective_draws(self) -> dict[str, float]:
        """Return, for each person with a history, how many draws of equal weight theirs are worth."""
        if self._history is None:
            return {}
        counts = [effective_draws(posterior.weights) for posterior in self._posteriors]
        return dict(zip(self._history.people, counts, strict=True))

    def warnings(self) -> list[Problem]:
        if self._history is not None and not self._engine.manifest.spec.model.has_random_tastes:
            return [Problem("history_unused", "This model has no random tastes, so a history changes nothing.")]
        rough = [person_in_words(key) for key, count in self.effective_draws().items() if count < _FEW_EFFECTIVE_DRAWS]
        if rough and self._engine.capabilities.noise:
            detail = (
                f"The history of {some(rough)} leaves under {_FEW_EFFECTIVE_DRAWS} effective draws, "
                "so their answer is rough."
            )
            return [Problem("few_effective_draws", detail)]
        return []
