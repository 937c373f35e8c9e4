"""How well MDN-Logit recovers a nest, a scale and two-peaked tastes together, with default settings."""

from collections.abc import Iterator

import numpy as np

from tastemix.models import fit
from tastemix.models.truths.pooled_surveys import B_COST, PooledSurveys

from .common import show

_PEOPLE = 2000
_SEEDS = 5


def rows() -> Iterator[list[str]]:
    truth = PooledSurveys()
    true_median = np.median(60 * truth.time_coefficients(np.random.default_rng(0), 10**6) / B_COST)
    yield ["Truth", f"{truth.nest_lambda:.3f}", f"{truth.stated_scale:.3f}", f"{true_median:.2f}"]
    for seed in range(_SEEDS):
        table, spec = truth.generate(_PEOPLE, seed=seed)
        model = fit(table, spec | {"model": {"family": "mdn_logit"}, "estimation": {"replicates": 0, "seed": seed}})
        found = [model.manifest.parameters[name].estimate for name in ("public.lambda", "stated_scale")]
        yield [f"Seed {seed}", *(f"{value:.3f}" for value in found), f"{model.vot(scale=60).overall.median:.2f}"]


if __name__ == "__main__":
    show(f"MDN-Logit on {_PEOPLE:,} people x 12", ["", "Lambda", "Scale", "Median value of time"], rows())
