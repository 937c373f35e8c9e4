"""The experiment of the MAPL paper: how far each model's test likelihood falls short of the true model's."""

import argparse
from collections.abc import Iterator

import numpy as np

from tastemix.models import fit
from tastemix.models.truths import four_utilities as truth
from tests.held_out import losses, with_model

from .common import show

MODELS = {  # each with the authors' figures for the four variants
    "MAPL (default: factors)": ({"family": "mapl"}, ""),
    "MAPL, Fosgerau-Mabit": ({"family": "mapl", "distribution": "fosgerau_mabit"}, "0.46, 0.48, 0.59, 0.59"),
    "MAPL, normal": ({"family": "mapl", "distribution": "normal"}, "3.50, 2.86, 3.56, 3.86"),
    "Independent mixed logit": ({"family": "mixed_logit", "random": ["b1", "b2"]}, "-0.01, 0.28, 13.56, 11.91"),
    "Plain network": ({"family": "neural_net"}, "9.1 to 9.7"),
    "MNL": ({"family": "mnl"}, "9.35, 9.21, 21.05, 20.99"),
}


def shortfalls(variant: str, seed: int) -> Iterator[float]:
    """In per cent. Neural families take their validation people from the 80% that is not the test set."""
    table, spec = truth.generate(variant, seed=seed)
    true_spec, split = truth.true_spec(variant), {"test": 0.2}
    true_loss = losses(fit(table, with_model(true_spec, true_spec["model"], seed, split=split, draws=64)))[0]
    for model, _ in MODELS.values():
        yield 100 * (losses(fit(table, with_model(spec, model, seed, split=split)))[0] / true_loss - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=20)
    seeds = range(parser.parse_args().replications)
    found = np.array([[[*shortfalls(variant, seed)] for seed in seeds] for variant in truth.VARIANTS])
    rows = [
        [label, *(f"{mean:.2f}" for mean in means), authors]
        for (label, (_, authors)), means in zip(MODELS.items(), found.mean(axis=1).T, strict=True)
    ]
    show(f"Four utilities, mean of {len(seeds)} replications", ["Model", *truth.VARIANTS, "Authors"], rows)


if __name__ == "__main__":
    main()
