"""The public data, and the specs and splits that tests and benchmarks share."""

import json
import sys

import polars as pl

from tastemix import models

from .held_out import Spec
from .paths import DATA, ROOT

SWISSMETRO_MODES = ("train", "swissmetro", "car")


def public(name: str) -> pl.DataFrame:
    if not (DATA / name).exists():
        sys.exit(f"This needs {name}. Set TASTEMIX_PUBLIC_DATA to its folder; examples/README.md says where to get it.")
    return models.read_table(DATA / name)


def swissmetro() -> tuple[pl.DataFrame, Spec]:
    return public("swissmetro.dat"), json.loads((ROOT / "examples" / "swissmetro.json").read_text())


def long_swissmetro() -> pl.DataFrame:
    """Return the usual sample in the long layout, with a column for each term."""
    wide = (
        public("swissmetro.dat").filter(pl.col("PURPOSE").is_in([1, 3]), pl.col("CHOICE") != 0).with_row_index("chid")
    )
    rows = [
        wide.select(
            "chid",
            id="ID",
            alt=pl.lit(code),
            choice=(pl.col("CHOICE") == code).cast(int),
            available=f"{mode}_AV",
            asc_train=pl.lit(float(mode == "TRAIN")),
            asc_car=pl.lit(float(mode == "CAR")),
            time=pl.col(f"{mode}_TT") / 100,
            cost=pl.col(f"{mode}_CO") * ((pl.col("GA") == 0) | (mode == "CAR")) / 100,
        )
        for code, mode in enumerate(["TRAIN", "SM", "CAR"], start=1)
    ]
    return pl.concat(rows).sort("chid", "alt")


def by_mode(spec: Spec) -> Spec:
    """The spec with a time and a cost coefficient for each mode, as in the MDN-Logit paper."""
    own = {mode: {f"b_time_{mode}": "time / 100", f"b_cost_{mode}": "cost / 100"} for mode in SWISSMETRO_MODES}
    return spec | {"utilities": {mode: spec["utilities"][mode] | own[mode] for mode in SWISSMETRO_MODES}}


def row_split() -> tuple[pl.DataFrame, Spec]:
    """Each row stands alone, as in the published fit. No model sees who made it."""
    table, spec = swissmetro()
    split = public("swissmetro_tastenet_split.csv")
    table = table[split["row"]].with_columns(split["split"])
    estimation = {"split": {"validation": "split == 'dev'", "test": "split == 'test'"}, "replicates": 0}
    return table, by_mode(spec) | {"data": spec["data"] | {"person": None}, "estimation": estimation}


def published_tastenet(spec: Spec) -> Spec:
    """Han et al. (2022): cost fixed at -1, and the other eight tastes from 110 hidden units."""
    utilities = {
        "*": {"b_cost": "cost / 100"},
        "train": {"asc_train": "1", "time_train": "time / 100", "headway_train": "headway / 100"},
        "swissmetro": {"asc_sm": "1", "time_sm": "time / 100", "headway_sm": "headway / 100", "seats": "SM_SEATS"},
        "car": {"time_car": "time / 100"},
    }
    varying = [name for mode in SWISSMETRO_MODES for name in utilities[mode]]
    random = {name: {"sign": "negative"} if name.startswith(("time", "headway")) else {} for name in varying}
    model = {"family": "tastenet", "hidden": [110], "random": random}
    return spec | {"utilities": utilities, "fixed": {"b_cost": -1}, "model": model}
