"""The public data that only benchmarks fit, with a spec for each."""

import polars as pl

from tests.held_out import Spec
from tests.public_data import public

ELECTRICITY_TERMS = ["pf", "cl", "loc", "wk", "tod", "seas"]


def _long(terms: dict[str, str]) -> Spec:
    data = {"layout": "long", "person": "id", "task": "chid", "alternative": "alt", "choice": "choice"}
    return {"data": data, "utilities": {"*": terms}}


def electricity() -> tuple[pl.DataFrame, Spec]:
    return public("electricity_long.csv"), _long({name: name for name in ELECTRICITY_TERMS})


def yogurt() -> tuple[pl.DataFrame, Spec]:
    return public("yogurt_long.csv"), _long({"price": "price", "feat": "feat", "brand": "category(alt)"})
