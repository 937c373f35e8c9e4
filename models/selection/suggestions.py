"""Ask Optuna which combinations of options to try. It sees each value only as a position in its option's list."""

from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler

Options = dict[str, Any]


def suggestions(
    space: dict[str, list[Any]],
    history: list[tuple[Options, float]],
    *,
    use_tpe: bool,
    startup_trials: int,
    tries: int,
    seed: int,
) -> Iterator[Options]:
    """Yield `tries` combinations from each sampler, repeats included. `history` has the earlier trials' losses."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    grid: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(range(len(values))) for name, values in space.items()
    }
    study = optuna.create_study()
    for options, loss in history:
        positions = {name: space[name].index(value) for name, value in options.items()}
        study.add_trial(optuna.trial.create_trial(params=positions, distributions=grid, value=loss))

    samplers: list[BaseSampler] = []
    if use_tpe:
        samplers.append(TPESampler(n_startup_trials=startup_trials, seed=seed))
    samplers.append(RandomSampler(seed))  # Random tries follow TPE's, which may keep repeating themselves.
    for sampler in samplers:
        study.sampler = sampler
        for _ in range(tries):
            positions = study.ask(grid).params
            yield {name: space[name][position] for name, position in positions.items()}
