"""How far default fits are from exact ones, and what each error costs in time, beside xlogit."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from tastemix.models import Model, fit
from tests.held_out import Spec
from tests.paths import ROOT
from tests.public_data import public
from tests.random_tastes import SWISS_ROUTE_IN_WTP_SPACE, fifteen_normals, mean_spread, normals
from tests.surveys import estimates

from .common import show, timed
from .datasets import electricity
from .speed.peers import xlogit_estimates, xlogit_fit
from .speed.shapes import Case

SEEDS = range(5)
EXACT = {"draws": 16_384, "seed": 99}
PLAIN = {"draws": 1024, "draw_type": "sobol"}
SPREADS = {  # Each survey has its true spread.
    "8 normals, 1,000 x 12": (lambda seed: normals(1000, 12, 3, 8, 0.8, seed=seed), 0.8),
    "12 dummies, 900 x 16": (lambda seed: normals(900, 16, 4, 12, 1.5, dummies=True, seed=seed), 1.5),
    "6 normals, 1,000 x 30": (lambda seed: normals(1000, 30, 3, 6, 0.8, seed=seed), 0.8),
}


class Reference(NamedTuple):
    table: pl.DataFrame
    spec: Spec
    exact: Model


class Point(NamedTuple):
    draws: int
    seconds: float
    error: float


def fitted(table: pl.DataFrame, spec: Spec, **estimation: Any) -> tuple[Model, float]:
    return timed(lambda: fit(table, spec | {"estimation": estimation}, warn=False))


def distance(found: dict[str, float], exact: Model) -> float:
    """The root mean square over the parameters, in standard errors. A spread's sign does not count."""
    gaps = []
    for name, parameter in exact.manifest.parameters.items():
        value = abs(found[name]) if name.endswith(".sigma") else found[name]
        gaps.append((value - parameter.estimate) / parameter.std_error)
    return math.sqrt(np.mean(np.square(gaps)))


def span(values: list[float], form: str) -> str:
    low, high = format(min(values), form), format(max(values), form)
    return low if low == high else f"{low} to {high}"


def warned(models: list[Model]) -> str:
    codes = [{warning.code for warning in model.manifest.warnings} for model in models]
    return f"{sum('too_few_draws' in some for some in codes)} of {len(models)}"


def reference(table: pl.DataFrame, spec: Spec) -> Reference:
    exact, _ = fitted(table, spec, **EXACT)
    return Reference(table, spec, exact)


def mixed_logits(fifteen: Reference) -> Iterator[list[str]]:
    table, spec = electricity()
    cases = {
        "Electricity, 6 normals": reference(table, spec | {"model": {"family": "mixed_logit"}}),
        "15 normals, 500 x 12": fifteen,
        "Swiss route, 4 lognormals": reference(public("swiss_route_choice.csv"), SWISS_ROUTE_IN_WTP_SPACE),
    }
    for label, (table, spec, exact) in cases.items():
        exact_errors = np.array([parameter.robust_std_error for parameter in exact.manifest.parameters.values()])
        for kind, estimation in {"default": {}, "plain": PLAIN}.items():
            models, seconds = zip(*(fitted(table, spec, seed=seed, **estimation) for seed in SEEDS), strict=True)
            errors = [
                [one.robust_std_error or np.nan for one in model.manifest.parameters.values()] for model in models
            ]
            yield [
                label,
                f"{kind}, {span([model.manifest.diagnostics.draws for model in models], ',')}",
                span([model.manifest.metrics["train"].log_likelihood for model in models], ",.1f"),
                span([distance(estimates(model), exact) for model in models], ".2f"),
                f"{np.nanmax(abs(errors / exact_errors - 1)):.0%}",
                warned(list(models)),
                f"{np.median(seconds):.2f}",
            ]


def spreads() -> Iterator[list[str]]:
    for family, seeds in {"mdn_logit": SEEDS, "hybrid": SEEDS, "mapl": SEEDS, "logit_mixed": SEEDS[:1]}.items():
        row = [family]
        for make, truth in SPREADS.values():
            surveys = {seed: make(seed) for seed in seeds}
            models = [
                fitted(table, spec | {"model": {"family": family}}, seed=seed, replicates=0)[0]
                for seed, (table, spec) in surveys.items()
            ]
            row.append(f"{span([mean_spread(model) / truth - 1 for model in models], '+.0%')}; {warned(models)}")
        yield row


def error_against_time(fifteen: Reference) -> dict[str, list[Point]]:
    table, spec, exact = fifteen

    def ours(**estimation: Any) -> Point:
        model, seconds = fitted(table, spec, **estimation)
        return Point(model.manifest.diagnostics.draws, seconds, distance(estimates(model), exact))

    def theirs(draws: int) -> Point:
        terms = list(spec["utilities"]["*"])
        case = Case(table, terms, terms, draws)
        model, seconds = timed(lambda: xlogit_fit(case))
        return Point(draws, seconds, distance(xlogit_estimates(model, case), exact))

    return {
        "tastemix, default": [ours()],
        "tastemix, adapted draws": [ours(draws=draws) for draws in (32, 128, 512, 8192)],
        "tastemix, plain draws": [ours(draws=draws, draw_type="sobol") for draws in (256, 1024, 4096, 32_768)],
        "xlogit": [theirs(draws) for draws in (125, 500, 2000)],
    }


def plot(curves: dict[str, list[Point]]) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for label, points in curves.items():
        _, seconds, errors = zip(*points, strict=True)
        axes.loglog(
            seconds, errors, "o-" if len(points) > 1 else "*", markersize=5 if len(points) > 1 else 13, label=label
        )
        for point in points:
            axes.annotate(f"{point.draws:,}", point[1:], xytext=(5, 5), textcoords="offset points", fontsize=8)
    axes.set(xlabel="Seconds to fit", ylabel="Error of the estimates, in standard errors")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc=(0.6, 0.25))
    figure.savefig(ROOT / "docs" / "error-against-time.png", dpi=100)


def main() -> None:
    fifteen = reference(*fifteen_normals())
    header = ["Case", "Draws", "Log-likelihood", "Estimates", "Robust errors", "Warned", "Seconds"]
    title = f"Mixed logits on {len(SEEDS)} seeds, against one on {EXACT['draws']:,} draws"
    show(title, header, mixed_logits(fifteen))
    curves = error_against_time(fifteen)
    plot(curves)
    rows = [
        [label, *map(format, point, (",", ".2f", ".2f"), strict=True)]
        for label, points in curves.items()
        for point in points
    ]
    show("15 normals", ["Estimator", "Draws", "Seconds", "Estimates"], rows)
    show("Error in the mean spread, and how many fits warned", ["Family", *SPREADS], spreads())


if __name__ == "__main__":
    main()
