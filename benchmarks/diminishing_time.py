"""Do the non-linear families recover a value of time that falls with the length of the trip?"""

import numpy as np
from scipy.stats import gaussian_kde, norm

from tastemix.models import Model, fit
from tastemix.models.truths import diminishing_time as truth
from tests.held_out import losses, with_model

from .common import show
from .plots import densities

SEEDS = range(5)
FAMILIES = ("hybrid", "mapl", "mdn_logit")
MINUTES = (20, 70)
LEVELS = (0.1, 0.5, 0.9)
EVERYBODY = norm.ppf((np.arange(4000) + 0.5) / 4000)


def trip(minutes: int) -> list[dict]:
    return [
        {"task": 1, "alternative": name, "time": minutes, "cost": cost}
        for name, cost in zip("abc", (3, 5, 7), strict=True)
    ]


def figures(model: Model, minutes: int) -> list[float]:
    found = model.vot(trip(minutes), scale=60).overall
    return [found.mean, *(found.quantiles[str(level)] for level in LEVELS)]


def fitted_density(model: Model, minutes: int, grid: np.ndarray) -> np.ndarray:
    samples = model.coefficients(trip(minutes), draws=20_000).samples["1"]
    values = 60 * np.array(samples["time"]) / samples["cost"]
    return gaussian_kde(values[np.abs(values) < 2 * grid[-1]])(grid)


def fits(variant: str, family: str, linear: bool = False) -> list[Model]:
    surveys = (truth.generate(variant, seed=seed, linear=linear) for seed in SEEDS)
    return [
        fit(table, with_model(spec, {"family": family}, seed))
        for seed, (table, spec) in zip(SEEDS, surveys, strict=True)
    ]


def main() -> None:
    rows, panels = [], {}
    for variant in truth.VARIANTS:
        for family in FAMILIES:
            models = fits(variant, family)
            for minutes in MINUTES:
                true = truth.value_of_time(truth.taste(variant, EVERYBODY), minutes)
                errors = (
                    np.mean([figures(m, minutes) for m in models], axis=0) / [true.mean(), *np.quantile(true, LEVELS)]
                    - 1
                )
                rows.append([variant, family, minutes, *(f"{error:+.0%}" for error in errors)])
                if variant == "lognormal" and family != "mdn_logit":
                    grid = np.linspace(-5, 45, 300)
                    curves = [fitted_density(model, minutes, grid) for model in models]
                    panels[f"{family}: value of an hour at {minutes} minutes"] = (
                        grid,
                        gaussian_kde(true, 0.08)(grid),
                        curves,
                    )
    show("Error in the value of time", ["Tastes", "Family", "Minutes", "Mean", "10th", "50th", "90th"], rows)
    densities("diminishing-time", panels)

    rows = []
    for variant in truth.VARIANTS:
        hybrid, mdn = (
            np.mean([losses(m)[0] for m in fits(variant, family, linear=True)]) for family in ("hybrid", "mdn_logit")
        )
        rows.append([variant, f"{hybrid:.4f}", f"{mdn:.4f}", f"{hybrid / mdn - 1:+.2%}"])
    show("Test loss where utility is linear", ["Tastes", "Hybrid", "MDN-Logit", "Difference"], rows)


if __name__ == "__main__":
    main()
