"""Whole fits beside xlogit's. Ours include the checks, three kinds of standard error, scoring and export."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..common import show
from .measuring import alone, typical
from .shapes import Case, electricity_case, generated, swissmetro_case

CASES: dict[str, Callable[[], Case]] = {
    "Electricity, 6 normals, 1,000 draws": electricity_case,
    "Swissmetro, normal time, 1,000 draws": swissmetro_case,
    "10,000 people x 10 tasks": partial(generated, 10_000),
    "1,000 people x 10 tasks": partial(generated, 1000),
    "100 people x 10 tasks": partial(generated, 100),
    "50 alternatives, 300 people x 5": partial(generated, 300, 5, alternatives=50),
    "200 fixed and 2 random coefficients, 600 people x 10": partial(generated, 600, terms=202),
    "15 random coefficients, 500 people x 10": partial(generated, 500, terms=16, random=15),
    "One choice each, 10,000 people": partial(generated, 10_000, 1),
    "1 to 300 choices each, 1,000 people": partial(generated, 1000, 0),
    "Multinomial logit, 200 coefficients, 3,000 choices": partial(generated, 300, terms=200, random=0),
    "Multinomial logit, 50 alternatives, 20,000 choices": partial(generated, 2000, alternatives=50, terms=8, random=0),
    "Multinomial logit, 200,000 choices": partial(generated, 20_000, terms=8, random=0),
    "Multinomial logit, 5,000 choices": partial(generated, 500, terms=8, random=0),
}


def xlogit_arguments(case: Case) -> dict[str, Any]:
    columns = {"X": case.terms, "alts": "alt", "ids": "chid"} | ({"panels": "id"} if case.random else {})
    columns |= {"avail": "available"} if "available" in case.table.columns else {}
    arguments = {name: case.table[column].to_numpy() for name, column in columns.items()}
    arguments |= {"X": arguments["X"].astype(float), "varnames": case.terms, "verbose": 0}
    return arguments | ({"n_draws": case.draws} if case.random else {})


def xlogit_fit(case: Case) -> Any:
    """With its defaults, but on Swissmetro, where only L-BFGS-B converges."""
    from xlogit import MixedLogit, MultinomialLogit

    model, options = MixedLogit() if case.random else MultinomialLogit(), xlogit_arguments(case)
    options |= {"randvars": dict.fromkeys(case.random, "n")} if case.random else {}
    options |= {"optim_method": "L-BFGS-B"} if "avail" in options else {}
    model.fit(y=case.table["choice"].to_numpy(), **options)
    return model


def theirs(label: str) -> tuple[float, float]:
    case = CASES[label]()
    xlogit_fit(generated(20, draws=2))
    return typical(lambda: xlogit_fit(case).loglikelihood)


def ours(label: str) -> tuple[float, float]:
    """On xlogit's own draws, so that the likelihoods can be compared."""
    from tastemix.models import fit

    case = CASES[label]()
    fit(generated(20).table, generated(20, draws=2).spec(), warn=False)
    return typical(lambda: fit(case.table, case.spec(draw_type="halton")).manifest.metrics["train"].log_likelihood)


def rows() -> Iterator[list[str]]:
    for label in CASES:
        ((own, seconds), memory), ((peer, peer_seconds), peer_memory) = alone(ours, label), alone(theirs, label)
        times = [f"{seconds:.2f} / {peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x"]
        yield [label, *times, f"{own:,.2f} / {peer:,.2f}", f"{memory:,.0f} / {peer_memory:,.0f}"]


def main() -> None:
    show(
        "Ours / xlogit's, with 500 draws unless stated",
        ["Fit", "Seconds", "Ratio", "Log-likelihood", "Peak MiB"],
        rows(),
    )
