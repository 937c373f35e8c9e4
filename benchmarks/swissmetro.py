"""Every family on Swissmetro: split by person, and on the row split that TasteNet was published with."""

import numpy as np

from tastemix.models import Model, fit
from tests.held_out import losses, with_model
from tests.public_data import SWISSMETRO_MODES, by_mode, published_tastenet, row_split, swissmetro

from .common import show

SEEDS = range(6)
FOUR = {"random": ["b_time", "b_cost", "asc_train", "asc_car"]}
BY_PERSON = {
    "MNL": {"family": "mnl"},
    "Mixed logit, 4 random": {"family": "mixed_logit"} | FOUR,
    "Latent class, 2 classes": {"family": "latent_class"},
    "Logit-mixed, 4 random": {"family": "logit_mixed"} | FOUR,
    "TasteNet, 4 varying": {"family": "tastenet"} | FOUR,
    "Plain network": {"family": "neural_net"},
    "MDN-Logit, 4 random": {"family": "mdn_logit"} | FOUR,
    "Hybrid, 4 random": {"family": "hybrid"} | FOUR,
    "MAPL": {"family": "mapl"},
}
SIX = [f"b_{attribute}_{mode}" for attribute in ("time", "cost") for mode in SWISSMETRO_MODES]


def right_signs(model: Model) -> bool:
    """Own elasticities are negative, and cross elasticities positive."""
    return all(
        (value < 0) == (changed == affected)
        for attribute in ("time", "cost")
        for changed, row in model.elasticities(attribute=attribute).elasticities.items()
        for affected, value in row.items()
    )


def split_by_person() -> None:
    table, spec = swissmetro()
    specs = {label: (spec, model) for label, model in BY_PERSON.items()}
    specs["MDN-Logit, the paper's 6 random"] = by_mode(spec), {"family": "mdn_logit", "random": SIX}
    fits = {label: [fit(table, with_model(*written, seed)) for seed in SEEDS] for label, written in specs.items()}
    means = {label: np.mean([*map(losses, models)], axis=0) for label, models in fits.items()}
    rows = [
        [
            label,
            *(f"{loss:.3f}" for loss in means[label]),
            *(f"{gap:+.1%}" for gap in means[label] / means["Mixed logit, 4 random"] - 1),
            f"{sum(map(right_signs, models))} of {len(models)}",
        ]
        for label, models in fits.items()
    ]
    header = ["Model", "Panel", "Marginal", "Panel against mixed logit", "Marginal against it", "Right signs"]
    show("Swissmetro, test loss per choice, split by person", header, rows)

    answers = [model.vot().alternatives for model in fits["MDN-Logit, the paper's 6 random"]]
    published = {"train": "0.1 to 1.5", "swissmetro": "0.1 to 1.5", "car": "1.2 to 5"}
    rows = [
        [
            mode,
            *(f"{np.mean([getattr(one[mode], field) for one in answers]):.2f}" for field in ("mean", "median")),
            paper,
        ]
        for mode, paper in published.items()
    ]
    show(
        "Value of time with 6 random coefficients, CHF a minute",
        ["Mode", "Mean", "Median", "The paper's group means"],
        rows,
    )


def split_by_row() -> None:
    table, spec = row_split()
    specs = {
        family: spec | {"model": {"family": family}}
        for family in ("mnl", "tastenet", "neural_net", "mdn_logit", "hybrid", "mapl")
    }
    specs["tastenet, the published spec"] = published_tastenet(spec)
    rows = []
    for label, written in specs.items():
        models = [fit(table, written | {"estimation": written["estimation"] | {"seed": seed}}) for seed in range(3)]
        rows.append(
            [label, *(f"{np.mean([losses(m, part)[1] for m in models]):.3f}" for part in ("validation", "test"))]
        )
    rows.append(["TasteNet as published (best run; mean of runs)", "", "0.645; 0.652"])
    show("Swissmetro, marginal loss per choice on the published row split", ["Model", "Validation", "Test"], rows)


def main() -> None:
    split_by_person()
    split_by_row()


if __name__ == "__main__":
    main()
