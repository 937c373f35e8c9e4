"""Whole fits beside xlogit's. Ours include the checks, three kinds of standard error, scoring and export."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tastemix import models
from tests import surveys
from tests.held_out import Spec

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


class Reached(NamedTuple):
    log_likelihood: float
    estimates: dict[str, float]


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


def our_fit(case: Case, spec: Spec) -> Reached:
    model = models.fit(case.table, spec, warn=False)
    return Reached(surveys.log_likelihood(model), surveys.estimates(model))


def xlogit_estimates(model: Any, case: Case) -> dict[str, float]:
    """Under our names."""
    names = [
        f"{name}.mu" if name in case.random else re.sub(r"^sd\.(.*)", r"\1.sigma", name) for name in model.coeff_names
    ]
    return dict(zip(names, model.coeff_.tolist(), strict=True))


def theirs(label: str) -> tuple[Reached, float]:
    case = CASES[label]()
    xlogit_fit(generated(20, draws=2))
    model, seconds = typical(lambda: xlogit_fit(case))
    return Reached(model.loglikelihood, xlogit_estimates(model, case)), seconds


def ours(label: str, on_plain_draws: bool) -> tuple[Reached, float]:
    case = CASES[label]()
    our_fit(generated(20), generated(20).spec())
    return typical(lambda: our_fit(case, case.on_plain_draws() if on_plain_draws else case.spec()))


def exact_log_likelihood(label: str, estimates: dict[str, float]) -> float:
    case = CASES[label]()
    return our_fit(case, case.spec() | {"fixed": estimates}).log_likelihood


def rows() -> Iterator[list[str]]:
    for label in CASES:
        (exact, seconds), memory = alone(ours, label, False)
        (plain, plain_seconds), _ = alone(ours, label, True)
        (peer, peer_seconds), peer_memory = alone(theirs, label)
        yield [
            label,
            f"{seconds:.3f} / {peer_seconds:.3f}",
            f"{peer_seconds / seconds:.1f}x",
            f"{exact.log_likelihood:,.1f} / {exact_log_likelihood(label, peer.estimates):,.1f}",
            f"{memory:,.0f} / {peer_memory:,.0f}",
            f"{peer_seconds / plain_seconds:.1f}x",
            f"{plain.log_likelihood:,.2f} / {peer.log_likelihood:,.2f}",
        ]


def main() -> None:
    header = [
        "Fit",
        "Seconds",
        "Ratio",
        "Exact log-likelihood",
        "Peak MiB",
        "Ratio on its draws",
        "Log-likelihood on them",
    ]
    show("Ours by default / xlogit's, on 500 draws unless stated", header, rows())
