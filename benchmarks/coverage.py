"""How often do 90% intervals hold the truth? And is a class that ignores cost kept out of the value of time?

python -m benchmarks.coverage [mixed_logit] [mdn_logit] [classes] [--surveys 200]
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
import torch
from scipy.special import logsumexp, softmax

from tastemix.models import Model, fit
from tastemix.models.truths.survey import long_data, long_table

from .common import show

PEOPLE = 500
TASKS = 8
MODES = ["bus", "car", "rail"]
B_COST = -0.35
MEDIAN_B_TIME = -0.07
SIGMA = 0.5
SEGMENT_FACTOR = 1.5  # A tenth of the people value time this much more.
SPEC = {"data": long_data(), "utilities": {"*": {"b_time": "time", "b_cost": "cost"}}}
MODELS = {
    "mixed_logit": {"random": {"b_time": {"distribution": "negative_lognormal"}}, "shifted": ["b_time"]},
    "mdn_logit": {},
}
FIGURES = ["Mean", "Median", "Segment's median", "Elasticity", "Welfare"]
_FORECAST_PEOPLE = 20  # The elasticity and the welfare are for these people's trips.


def survey(random: np.random.Generator, b_time: np.ndarray, b_cost: np.ndarray | float) -> pl.DataFrame:
    time = random.uniform(20, 60, (PEOPLE, TASKS, len(MODES)))
    cost = random.uniform(2, 9, time.shape)
    return long_table(random, b_time * time + b_cost * cost, MODES, time=time, cost=cost, business=is_business())


def is_business() -> np.ndarray:
    return (np.arange(PEOPLE) % 10 == 0).astype(int)[:, None, None]


def true_figures(trips: pl.DataFrame) -> list[float]:
    """Integrate over the time coefficient on a fine grid of its quantiles."""
    scores = torch.special.ndtri((torch.arange(2000, dtype=torch.float64) + 0.5) / 2000).numpy()
    values = MEDIAN_B_TIME / B_COST * np.exp(SIGMA * scores)
    everybody = np.concatenate([np.tile(values, 9), SEGMENT_FACTOR * values])

    time, cost, business = (trips[name].to_numpy().reshape(-1, len(MODES), 1) for name in ("time", "cost", "business"))
    b_time = B_COST * values * SEGMENT_FACTOR**business
    utility = b_time * time + B_COST * cost  # [N,J,R]
    on_the_bus = softmax(utility, axis=1)[:, 0]
    elasticity = (B_COST * cost[:, 0] * on_the_bus * (1 - on_the_bus)).sum() / on_the_bus.sum()
    faster = utility - b_time * np.array([[5], [0], [0]])
    welfare = np.mean(logsumexp(faster, axis=1) - logsumexp(utility, axis=1)) / -B_COST
    return [everybody.mean(), np.median(everybody), SEGMENT_FACTOR * np.median(values), elasticity, welfare]


def intervals(model: Model, trips: pl.DataFrame) -> list[list[float] | None]:
    vot = model.vot(by="business", alternatives=[], uncertainty=True).model_dump()
    elasticities = model.elasticities(trips, attribute="cost", uncertainty=True).model_dump()
    welfare = model.scenario(trips, changes={"time": {"bus": "time - 5"}}, uncertainty=True).model_dump()["welfare"]
    return [
        vot["overall"]["intervals"]["mean"],
        vot["overall"]["intervals"]["median"],
        vot["segments"][1]["overall"]["intervals"]["median"],
        elasticities["intervals"]["elasticities"]["bus"]["bus"],
        welfare["intervals"]["mean"],
    ]


def held_and_widths(family: str, seed: int) -> np.ndarray:
    """Return whether each interval holds the truth, and its half-width over the truth. An unbounded one holds it."""
    torch.set_num_threads(1)
    random = np.random.default_rng(seed)
    b_time = MEDIAN_B_TIME * SEGMENT_FACTOR ** is_business() * np.exp(SIGMA * random.normal(size=(PEOPLE, 1, 1)))
    table = survey(random, b_time, B_COST)
    written = {"characteristics": {"business": "number"}, "model": {"family": family} | MODELS[family]}
    model = fit(table, SPEC | written | {"estimation": {"seed": seed}})

    trips = table.filter(pl.col("person") <= _FORECAST_PEOPLE)
    low, high = np.transpose([interval or (-np.inf, np.inf) for interval in intervals(model, trips)])
    true = np.array(true_figures(trips))
    return np.array([(low <= true) & (true <= high), (high - low) / 2 / np.abs(true)])


def coverage_rows(family: str, surveys: int) -> Iterator[list[str]]:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        held, widths = np.stack(list(pool.map(partial(held_and_widths, family), range(surveys))), axis=1)
    yield ["Holds the truth", *(f"{share:.1%}" for share in held.mean(axis=0)), f"{held.mean():.1%}"]
    yield ["Half-width", *(f"{width:.1%}" for width in np.median(widths, axis=0)), ""]


def class_rows() -> Iterator[list[object]]:
    """The nearer the others' cost coefficient is to 0, the harder the classes are to tell apart."""
    ignores_cost = (np.arange(PEOPLE) % 4 == 0)[:, None, None]
    for b_cost in (-0.45, B_COST):
        answers = []
        for seed in range(12):
            table = survey(np.random.default_rng(seed), np.array(MEDIAN_B_TIME), np.where(ignores_cost, 0, b_cost))
            answers.append(fit(table, SPEC | {"model": {"family": "latent_class"}}, warn=False).vot(scale=60).overall)
        true = 60 * MEDIAN_B_TIME / b_cost
        means = [answer.mean or 0 for answer in answers]
        shares = [answer.undefined.class_apart for answer in answers]
        near = sum(abs(mean / true - 1) < 0.15 for mean in means)
        yield [f"{true:.1f}", near, f"{min(means):.1f} to {max(means):.1f}", f"{min(shares):.0%} to {max(shares):.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*MODELS, "classes"])
    parser.add_argument("--surveys", type=int, default=200)
    options = parser.parse_args()
    for part in options.parts:
        if part == "classes":
            show("A quarter ignore cost, in 12 surveys", ["The others", "Within 15%", "Means", "Apart"], class_rows())
        else:
            show(f"{part}, over {options.surveys} surveys", ["", *FIGURES, "All"], coverage_rows(part, options.surveys))


if __name__ == "__main__":
    main()
