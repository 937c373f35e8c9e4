"""Public data, specs for it, and small helpers."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from tastemix import models

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TASTEMIX_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
HELD_OUT = {"validation": 0.15, "test": 0.15}
ELECTRICITY_TERMS = ["pf", "cl", "loc", "wk", "tod", "seas"]

Spec = dict[str, Any]
T = TypeVar("T")


def public(name: str) -> pl.DataFrame:
    if not (DATA / name).exists():
        sys.exit(f"This needs {name}. Set TASTEMIX_PUBLIC_DATA to its folder; examples/README.md says where to get it.")
    return models.read_table(DATA / name)


def swissmetro() -> tuple[pl.DataFrame, Spec]:
    return public("swissmetro.dat"), json.loads((ROOT / "examples" / "swissmetro.json").read_text())


def _long(terms: dict[str, str]) -> Spec:
    data = {"layout": "long", "person": "id", "task": "chid", "alternative": "alt", "choice": "choice"}
    return {"data": data, "utilities": {"*": terms}}


def electricity() -> tuple[pl.DataFrame, Spec]:
    return public("electricity_long.csv"), _long({name: name for name in ELECTRICITY_TERMS})


def yogurt() -> tuple[pl.DataFrame, Spec]:
    return public("yogurt_long.csv"), _long({"price": "price", "feat": "feat", "brand": "category(alt)"})


def with_model(spec: Spec, model: Spec, seed: int, **estimation: Any) -> Spec:
    """The spec with another `model`, on the split that this seed gives every family, and with no bootstrap."""
    return spec | {"model": model, "estimation": {"seed": seed, "split": HELD_OUT, "replicates": 0} | estimation}


def losses(model: "models.Model", part: str = "test") -> tuple[float, float]:
    """Panel and marginal loss per choice."""
    metrics = model.manifest.metrics[part]
    return -metrics.log_likelihood / metrics.weight, -metrics.marginal_log_likelihood / metrics.weight


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
