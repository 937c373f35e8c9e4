"""Time whole fits beside xlogit in one run. Ours include the checks, three kinds of errors, scoring and export."""

import statistics
from collections.abc import Callable, Iterator

import pandas as pd
import polars as pl
from xlogit import MixedLogit

from tastemix.models import fit
from tastemix.models.truths import four_utilities

from .common import ELECTRICITY_TERMS, Spec, T, electricity, show, swissmetro, timed

REPEATS = 3
POINT = {"estimation": {"replicates": 0}}


def peer(
    table: pl.DataFrame, ids: dict[str, str], terms: list[str], random: list[str], draws: int
) -> tuple[float, float]:
    """xlogit's log-likelihood and seconds, with its default optimiser, draws and standard errors."""
    frame, model = pd.DataFrame(table.to_dict(as_series=False)), MixedLogit()
    columns = {argument: frame[column] for argument, column in ids.items()}
    options = {"varnames": terms, "randvars": dict.fromkeys(random, "n"), "n_draws": draws, "verbose": 0}
    _, seconds = timed(lambda: model.fit(X=frame[terms], **columns, **options))
    return model.loglikelihood, seconds


def typical(work: Callable[[], T]) -> tuple[T, float]:
    """The median seconds of a few runs."""
    runs = [timed(work) for _ in range(REPEATS)]
    return runs[0][0], statistics.median(seconds for _, seconds in runs)


def row(label: str, table: pl.DataFrame, spec: Spec, theirs: tuple[float, float], same_model: bool) -> list[str]:
    model, seconds = typical(lambda: fit(table, spec))
    likelihoods = f"{model.manifest.metrics['train'].log_likelihood:,.1f} / {theirs[0]:,.1f}" if same_model else ""
    return [label, f"{seconds:.2f}", f"{theirs[1]:.1f}", f"{theirs[1] / seconds:.1f}x", likelihoods]


def rows() -> Iterator[list[str]]:
    table, spec = electricity()
    ids = {"y": "choice", "ids": "chid", "panels": "id", "alts": "alt"}
    theirs = peer(table, ids, ELECTRICITY_TERMS, ELECTRICITY_TERMS, 1000)
    for draw_type in ("sobol", "halton"):
        mixed = spec | {"model": {"family": "mixed_logit"}, "estimation": {"draws": 1000, "draw_type": draw_type}}
        yield row(f"Electricity mixed logit, 6 normals, 1,000 {draw_type} draws", table, mixed, theirs, True)
    table, spec = swissmetro()
    yield row("Swissmetro MDN-Logit point fit, against that xlogit fit", table, spec | POINT, theirs, False)

    table, spec = four_utilities.generate("independent")
    table = table.with_columns(situation=pl.col("person") * 100 + pl.col("task"))
    ids = {"y": "chosen", "ids": "situation", "panels": "person", "alts": "alternative"}
    theirs = peer(table, ids, ["x0", "x1", "x2"], ["x1", "x2"], 500)
    mixed = {"model": {"family": "mixed_logit", "random": ["b1", "b2"]}, "estimation": {"draws": 500}}
    yield row("10,000 people x 10 tasks, mixed logit, 500 draws", table, spec | mixed, theirs, True)
    yield row(
        "MAPL point fit on the same data, against that xlogit fit",
        table,
        spec | POINT | {"model": {"family": "mapl"}},
        theirs,
        False,
    )


def answers() -> Iterator[list[str]]:
    table, spec = swissmetro()
    point = typical(lambda: fit(table, spec | POINT))[1]
    model, whole = timed(lambda: fit(table, spec))
    seconds = {
        "Fit with the default bootstrap": whole,
        "`vot` on the training data": typical(model.vot)[1],
        "`vot` with intervals": typical(lambda: model.vot(uncertainty=True))[1],
        "`coefficients`": typical(model.coefficients)[1],
        "`elasticities`": typical(lambda: model.elasticities(attribute="time"))[1],
        "`predict`, 10,692 rows": typical(lambda: model.predict(table, filter=spec["data"]["filter"]).records())[1],
        "`report`": typical(model.report)[1],
    }
    return ([label, f"{taken:.2f}", f"{taken / point:.2f}"] for label, taken in seconds.items())


if __name__ == "__main__":
    show("Seconds to fit", ["Fit", "tastemix", "xlogit", "Ratio", "Log-likelihood, ours / theirs"], rows())
    show("Swissmetro MDN-Logit", ["Work", "Seconds", "In point fits"], answers())
