"""Biogeme's nested and cross-nested fits of Swissmetro, with its defaults. It runs in an environment of its own.

Given the data file, it prints each fit's log-likelihood and its best seconds of three, as JSON. Imports and reading the
file are not timed, and no report is written.
"""

import json
import sys
import time

import pandas as pd
from biogeme import models
from biogeme.biogeme import BIOGEME
from biogeme.database import Database
from biogeme.expressions import Beta, Expression, Variable
from biogeme.nests import (
    NestsForCrossNestedLogit,
    NestsForNestedLogit,
    OneNestForCrossNestedLogit,
    OneNestForNestedLogit,
)

TRAIN, SWISSMETRO, CAR = 1, 2, 3
PREFIXES = {TRAIN: "TRAIN", SWISSMETRO: "SM", CAR: "CAR"}
AVAILABLE = {code: Variable(f"{prefix}_AV") for code, prefix in PREFIXES.items()}


def utilities() -> dict[int, Expression]:
    b_time, b_cost, asc_train, asc_car = (Beta(name, 0, None, None, 0) for name in ("time", "cost", "train", "car"))
    pays = Variable("GA") == 0
    return {
        TRAIN: asc_train + b_time * Variable("TRAIN_TT") / 100 + b_cost * Variable("TRAIN_CO") * pays / 100,
        SWISSMETRO: b_time * Variable("SM_TT") / 100 + b_cost * Variable("SM_CO") * pays / 100,
        CAR: asc_car + b_time * Variable("CAR_TT") / 100 + b_cost * Variable("CAR_CO") / 100,
    }


def nested() -> Expression:
    existing = OneNestForNestedLogit(Beta("mu", 1, 1, 10, 0), [TRAIN, CAR])
    nests = NestsForNestedLogit(list(PREFIXES), (existing,))
    return models.lognested(utilities(), AVAILABLE, nests, Variable("CHOICE"))


def cross_nested() -> Expression:
    alpha = Beta("alpha", 0.5, 0, 1, 0)
    existing = OneNestForCrossNestedLogit(Beta("mu_existing", 1, 1, 10, 0), {TRAIN: alpha, CAR: 1})
    public = OneNestForCrossNestedLogit(Beta("mu_public", 1, 1, 10, 0), {TRAIN: 1 - alpha, SWISSMETRO: 1})
    nests = NestsForCrossNestedLogit(list(PREFIXES), (existing, public))
    return models.logcnl(utilities(), AVAILABLE, nests, Variable("CHOICE"))


def fit(table: pd.DataFrame, log_probability: Expression) -> tuple[float, float]:
    start = time.perf_counter()
    quiet = {"generate_html": False, "generate_yaml": False, "save_iterations": False}
    results = BIOGEME(Database("swissmetro", table.copy()), log_probability, **quiet).estimate()
    assert results.robust_variance_covariance_matrix is not None
    return time.perf_counter() - start, results.final_log_likelihood


if __name__ == "__main__":
    whole = pd.read_csv(sys.argv[1], sep="\t")
    sample = whole[whole["PURPOSE"].isin([1, 3]) & (whole["CHOICE"] != 0)]
    fits = {"Nested": nested, "Cross-nested": cross_nested}
    print(json.dumps({label: min(fit(sample, model()) for _ in range(3)) for label, model in fits.items()}))
