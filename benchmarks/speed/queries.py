"""Every query of every family, in the library, at three sizes."""

import warnings
from functools import partial
from typing import Any

from tastemix.models import TastemixWarning, fit

from ..common import show, timed
from .families import MODELS, spec_for
from .shapes import generated

CHOICES = (1_000, 10_000, 100_000)
SIZES = " / ".join(f"{choices:,}" for choices in CHOICES)
QUERIES: dict[str, dict[str, Any]] = {
    "predict": {},
    "simulate": {},
    "coefficients": {},
    "vot": {},
    "wtp": {"attribute": "x2"},
    "elasticities": {"attribute": "cost"},
    "scenario": {"changes": {"cost": {"0": "cost + 1"}}},
}
SHARES = {"shares": {"0": 0.5}}


def row(family: str) -> list[str]:
    model = fit(generated(1000).table, spec_for(family))
    tables, cells = [generated(choices // 10, seed=1).table for choices in CHOICES], [family]
    for query, options in (QUERIES | {"calibrate": SHARES}).items():
        ask = partial(getattr(model, query), **options)
        ask(tables[0])
        cells.append(" / ".join(f"{timed(partial(ask, table))[1]:.2f}" for table in tables))
    return cells


def main() -> None:
    warnings.simplefilter("ignore", TastemixWarning)
    show(f"Seconds for {SIZES} choices", ["Family", *QUERIES, "calibrate"], map(row, MODELS))
