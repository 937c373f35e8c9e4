"""The experiments of the MDN-Logit paper: a synthetic truth with five peaks, and Swissmetro."""

import numpy as np
from scipy.signal import find_peaks
from scipy.stats import norm, wasserstein_distance

from tastemix.models import Model, fit
from tastemix.models.truths import sixteen_groups as truth
from tests.held_out import losses, with_model

from . import swissmetro
from .common import show
from .plots import densities

SEEDS = range(5)
RANDOM = ["b_time", "b_wait"]
MDN = {"family": "mdn_logit", "random": RANDOM}
ESTIMATORS = {
    "MDN-Logit (default: importance, 3 components)": MDN,
    "MDN-Logit, one component": MDN | {"components": 1},
    **{
        f"Gumbel-Softmax, temperature {t}": MDN | {"sampler": "gumbel_softmax", "temperature": t} for t in (1, 0.5, 0.1)
    },
    "MNL, means linear in z": {"family": "mnl", "shifted": RANDOM},
    "Mixed logit, means linear in z": {"family": "mixed_logit", "random": RANDOM, "shifted": RANDOM},
    "Latent class, 3 classes": {"family": "latent_class", "classes": 3, "shared": ["asc_car"]},
    "Logit-mixed": {"family": "logit_mixed", "random": RANDOM},
    "TasteNet": {"family": "tastenet", "random": RANDOM},
    "Plain network": {"family": "neural_net"},
}
GRID = {"b_time": np.linspace(-6, 1, 701), "b_wait": np.linspace(-10, 1, 1101)}
PEAK_TOLERANCE = 0.35  # under half the gap between neighbouring true peaks
PEAK_PROMINENCE = 0.005

Mixture = tuple[np.ndarray, np.ndarray, np.ndarray]
TRUE = [truth.mixtures(**group) for group in truth.GROUPS]


def distances(model: Model) -> list[float]:
    """The Wasserstein-1 distance from each coefficient's true distribution, averaged over the groups."""
    samples = model.coefficients(truth.GROUPS, draws=8000).samples or {}
    return [
        np.mean(
            [
                wasserstein_distance(samples[str(row)][name], GRID[name], v_weights=density([true[name]], GRID[name]))
                for row, true in enumerate(TRUE, start=1)
            ]
        )
        for name in RANDOM
    ]


def mixtures(model: Model, name: str) -> list[Mixture]:
    found = (row.coefficients[name] for row in model.coefficients(truth.GROUPS).mixtures or [])
    return [(np.array(one.weights), np.array(one.means), np.array(one.sds)) for one in found]


def density(groups: list[Mixture], grid: np.ndarray) -> np.ndarray:
    return np.mean([weights @ norm.pdf(grid, means[:, None], sds[:, None]) for weights, means, sds in groups], axis=0)


def finds_every_peak(model: Model) -> bool:
    grid = GRID["b_time"]
    peaks = grid[find_peaks(density(mixtures(model, "b_time"), grid), prominence=PEAK_PROMINENCE)[0]]
    return all(np.any(np.abs(peaks - true) < PEAK_TOLERANCE) for true in truth.TIME_PEAKS)


def component_errors(model: Model, name: str) -> np.ndarray:
    """RMSE of weights, means and spreads over the groups, with components matched in order of their means."""
    found = np.array([np.array(one)[:, np.argsort(-one[1])] for one in mixtures(model, name)])
    return np.sqrt(((found - np.array([true[name] for true in TRUE])) ** 2).mean(axis=(0, 2)))


def synthetic(people: int, tasks: int) -> dict[str, list[Model]]:
    surveys = [truth.generate(people, tasks, seed) for seed in SEEDS]
    fits = {
        label: [fit(table, with_model(spec, model, seed)) for seed, (table, spec) in zip(SEEDS, surveys, strict=True)]
        for label, model in ESTIMATORS.items()
    }

    def row(label: str, models: list[Model]) -> list[str]:
        capabilities = models[0].manifest.capabilities
        distance = (
            " / ".join(f"{d:.2f}" for d in np.mean([*map(distances, models)], axis=0))
            if capabilities.coefficients
            else ""
        )
        peaks = f"{sum(map(finds_every_peak, models))} of {len(models)}" if capabilities.mixtures else ""
        accuracy = np.mean([model.manifest.metrics["test"].accuracy for model in models])
        return [label, distance, peaks, f"{np.mean([losses(model)[0] for model in models]):.4f}", f"{accuracy:.1%}"]

    header = ["Estimator", "Distance, time / wait", "All five peaks", "Test loss", "Accuracy"]
    show(f"Sixteen groups, {people:,} people x {tasks}", header, (row(*pair) for pair in fits.items()))
    default = next(iter(fits.values()))
    errors = {name: np.mean([component_errors(model, name) for model in default], axis=0) for name in RANDOM}
    rows = [[name, *(f"{error:.2f}" for error in found)] for name, found in errors.items()]
    paper = ["The paper, on its own truth", "0.03 to 0.13", "0.3 to 0.4", "0.03 to 0.13"]
    show("RMSE of the default MDN-Logit", ["", "Weights", "Means", "Spreads"], [*rows, paper])
    return fits


def main() -> None:
    panels = {}
    for people, tasks in ((4000, 10), (12_000, 1)):
        default = next(iter(synthetic(people, tasks).values()))
        for name, grid in GRID.items():
            fitted = [density(mixtures(model, name), grid) for model in default]
            panels[f"{name}, {people:,} people x {tasks}"] = grid, density([true[name] for true in TRUE], grid), fitted
    densities("sixteen-groups", panels)
    swissmetro.main()


if __name__ == "__main__":
    main()
