"""Do the neural families hold up on a few hundred people? Held-out panel loss against the mixed logit's."""

import numpy as np

from tastemix.models import fit
from tests.held_out import losses, with_model

from .common import show
from .datasets import electricity, yogurt

SEEDS = range(8)
FAMILIES = ("mixed_logit", "mdn_logit", "hybrid", "mapl")


def main() -> None:
    rows = []
    for name, (table, spec) in (("Electricity", electricity()), ("Yogurt", yogurt())):
        mixed, *neural = (
            np.mean([losses(fit(table, with_model(spec, {"family": family}, seed)))[0] for seed in SEEDS])
            for family in FAMILIES
        )
        rows.append([name, f"{mixed:.3f}", *(f"{loss:.3f} ({loss / mixed - 1:+.1%})" for loss in neural)])
    show("Test loss per choice", ["Data", *FAMILIES], rows)


if __name__ == "__main__":
    main()
