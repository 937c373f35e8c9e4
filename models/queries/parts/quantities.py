"""What stands for tastes in a model: its coefficients or, where utility is not linear, its marginal utilities."""

import hashlib
from collections.abc import Callable

import numpy as np

from ...data.choices import Choices
from ...errors import InputError
from ...serving.engine import Engine, joined
from ...serving.history import History, id_key
from ...serving.population import check_reply_size, distinct_rows
from ...serving.profiles import Profiles, Weighted
from ...serving.slopes import find_attribute, own_slopes, per_draw
from ...serving.tastes import Tastes
from ...summaries.distribution import Distribution, Ranked


class Quantities:
    """The quantities' profiles, and for each quantity the `splits` [N,J] of a task's weight over its cells.

    A coefficient is the same for all of a task's alternatives, so J is 1. A marginal utility is weighted by the choice
    probabilities that `predict_shares` gives, over the alternatives that its attribute enters.
    """

    def __init__(
        self,
        engine: Engine,
        choices: Choices,
        history: History | None,
        predict_shares: Callable[[Engine, Choices], np.ndarray],
    ) -> None:
        self._choices = choices
        self.tastes = Tastes(engine, choices, history)
        self.are_coefficients = bool(engine.capabilities.coefficients)
        if self.are_coefficients:
            self.names = engine.capabilities.coefficients
            self.profiles = self._coefficient_profiles(engine)
            whole_task = np.ones((len(choices), 1))
            self.splits = [whole_task for _ in self.names]
        elif engine.capabilities.sensitivities:
            self.names = list(engine.capabilities.sensitivities)
            shares = predict_shares(engine, choices)
            attributes = [find_attribute(engine, choices, name) for name in self.names]

            def slopes_in(tasks: np.ndarray) -> np.ndarray:
                return np.stack([own_slopes(engine, choices, tasks, attribute) for attribute in attributes], axis=2)

            self.profiles = Profiles.of_cells(self.tastes, choices.available.shape[1], slopes_in)
            self.splits = [_normalised(shares * attribute.enters) for attribute in attributes]
        else:
            raise InputError("unknown_attribute", "This model has no coefficients, and no attribute with a slope.")

    def _coefficient_profiles(self, engine: Engine) -> Profiles:
        """Run the graph once for each distinct kind of person."""
        choices = self._choices

        def work(tasks: np.ndarray) -> list[np.ndarray]:
            return engine.run_on_arrays(("coefficient_loadings", "coefficient_base"), choices.context[tasks])

        examples, profile_of_task = distinct_rows(self.tastes.keys)
        loadings, base = joined(work, examples, len(self.names))
        slopes = np.concatenate([loadings, base[..., None]], axis=-1)  # [U,Q,F+1]
        engine.check_finite(choices, examples, slopes, terms=False)
        return Profiles(self.tastes, examples, slopes, profile_of_task[:, None])

    def distributions(self, tasks: np.ndarray) -> dict[str, Distribution]:
        """Return each quantity's distribution over these tasks and their draws."""
        profiles = self.profiles
        task_weights = self._choices.weight[tasks, None]
        profile_of_cell = profiles.of_cell[tasks]
        every_cell = np.broadcast_to(task_weights, profile_of_cell.shape)
        shared_cloud = profiles.cloud(Weighted.of_cells(profile_of_cell, every_cell))

        distributions = {}
        for quantity, (name, split) in enumerate(zip(self.names, self.splits, strict=True)):
            weighted = Weighted.of_cells(profile_of_cell, task_weights * split[tasks])
            loadings = profiles.slopes[:, quantity, :-1]
            constants = profiles.slopes[:, quantity, -1]
            if loadings.any():
                cloud = profiles.covering(weighted, shared_cloud)
                distributions[name] = Ranked(cloud.values(quantity).ravel()).weighted(cloud.weights(weighted).ravel())
            else:
                distributions[name] = Ranked(constants[weighted.members]).weighted(weighted.weights)
        return distributions

    def samples(self, count: int, seed: int) -> dict[str, dict[str, list[float]]]:
        """Return `count` samples of each quantity for each person, which the seed and the person's id decide."""
        choices = self._choices
        people = choices.people()
        order = np.argsort(people, kind="stable")
        _, starts = np.unique(people[order], return_index=True)
        check_reply_size(len(starts) * len(self.names) * count)

        data = choices.tasks.data
        ids = choices.tasks.ids(data.person or data.task, order[starts])
        samples = {}
        for person, tasks in zip(map(id_key, ids), np.split(order, starts[1:]), strict=True):
            person_seed = int.from_bytes(hashlib.sha256(person.encode()).digest())
            samples[person] = self._person_samples(tasks, count, np.random.default_rng([seed, person_seed]))
        return samples

    def _person_samples(self, tasks: np.ndarray, count: int, random: np.random.Generator) -> dict[str, list[float]]:
        """Where a value differs between a person's tasks or alternatives, a sample is its mean over them."""
        profiles = self.profiles
        members, member_of_cell = np.unique(profiles.of_cell[tasks].ravel(), return_inverse=True)
        member_weights = [np.bincount(member_of_cell, split[tasks].ravel()) for split in self.splits]
        member_shares = _normalised(np.array(member_weights))  # [Q,U]

        factors, draw_weights = self.tastes.at(profiles.tasks[members])
        draws = random.choice(draw_weights.shape[1], count, p=draw_weights.sum(axis=0) / draw_weights.sum())
        by_member = per_draw(np.nan_to_num(profiles.slopes[members]), factors[..., draws])  # [U,Q,count]
        means = np.einsum("qu,uqr->qr", member_shares, by_member)
        return {name: means[row].tolist() for row, name in enumerate(self.names) if member_shares[row].any()}


def _normalised(rows: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. A row of zeros stays as it is."""
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), np.finfo(float).tiny)
