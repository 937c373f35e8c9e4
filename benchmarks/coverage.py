"""How often do 90% intervals for the median and the mean value of time hold the truth?"""

import argparse

import numpy as np

from tastemix.models import fit
from tastemix.models.truths.commuters import Commuters

from .common import show

PEOPLE, TASKS, SIGMA = 500, 8, 0.5
TRUTH = Commuters(time_sigma=SIGMA)
TRUE = {"median": 0.16, "mean": 0.16 * np.exp(SIGMA**2 / 2)}
MODELS = {
    "Mixed logit, lognormal time": {
        "family": "mixed_logit",
        "random": {"b_time": {"distribution": "negative_lognormal"}},
    },
    "MDN-Logit, defaults": {"family": "mdn_logit"},
}


def intervals(model: dict, seed: int) -> list[list[float]]:
    table, spec = TRUTH.generate(PEOPLE, TASKS, seed)
    found = fit(table, spec | {"model": model, "estimation": {"seed": seed}}).vot(uncertainty=True).overall
    return [found.intervals[name] for name in TRUE]


def row(label: str, surveys: int) -> list[str]:
    low, high = np.array([intervals(MODELS[label], seed) for seed in range(surveys)]).transpose(2, 0, 1)
    true = np.array(list(TRUE.values()))
    held, reach = ((low <= true) & (true <= high)).mean(axis=0), np.median((high - low) / 2 / true, axis=0)
    return [label, *(f"{share:.0%}" for share in held), *(f"{width:.1%}" for width in reach)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100)
    surveys = parser.parse_args().surveys
    header = ["Model", "Holds the median", "Holds the mean", "Half-width, median", "Half-width, mean"]
    show(f"Coverage over {surveys} surveys", header, (row(label, surveys) for label in MODELS))


if __name__ == "__main__":
    main()
