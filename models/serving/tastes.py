"""The draws that stand for each task's person: the model's own, or those reweighted by the person's past choices."""

import numpy as np

from ..data.choices import Choices
from ..errors import Problem, some
from .engine import Engine
from .history import HISTORY_DRAWS, History, person_in_words

_FEW_EFFECTIVE_DRAWS = 20


class Tastes:
    """The factors and weights of the draws with which a population is summarised."""

    keys: np.ndarray  # Tasks with equal rows here have the same draws.
    noise: np.ndarray  # [S,R]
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
            self._posterior = history.posterior(engine)

    def at(self, tasks: np.ndarray, part: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors [N,F,R] and their weights [N,R]. Where draws are `divisible`, any part of them will do."""
        noise = np.ascontiguousarray(self.noise[:, part])
        factors, log_weights = self._engine.run_on_arrays(("factors", "log_weights"), self._context[tasks], draws=noise)
        weights = np.exp(log_weights)
        if self._history is not None:
            person = self._history.of_task[tasks]
            has_history = person >= 0
            weights[has_history] = self._posterior[person[has_history]]
        return factors, weights

    def effective_draws(self) -> dict[str, float]:
        """Return, for each person with a history, how many draws of equal weight theirs are worth."""
        if self._history is None:
            return {}
        counts = 1 / (self._posterior**2).sum(axis=1)
        return dict(zip(self._history.people, counts.tolist(), strict=True))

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
