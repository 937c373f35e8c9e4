"""Does the product claim what is there, and nothing more? Reversed signs, peaks, and the sources of a gain."""

from collections.abc import Iterator

from tastemix.models import compare, fit
from tastemix.models.truths import four_utilities, sixteen_groups
from tastemix.models.truths.commuters import Commuters
from tastemix.models.truths.survey import Survey

from .common import show

SEEDS = range(3)
MDN = {"family": "mdn_logit"}


def each(values: list) -> str:
    return ", ".join(map(str, values))


def reversals() -> Iterator[list[str]]:
    truths = {
        "15% of group b, in 2,000 people": (Commuters(0.5, 0.3, reversed_share=0.15), 2000),
        "15% of group b, which has 2,000 people": (Commuters(0.5, 0.3, reversed_share=0.15), 8000),
        "Nobody; lognormal cost, sigma 1": (Commuters(0.5, 1.0), 2000),
    }
    for label, (truth, people) in truths.items():
        found = []
        for seed in SEEDS:
            table, spec = truth.generate(people, seed=seed)
            found.append(
                fit(table, spec | {"model": MDN, "estimation": {"seed": seed, "replicates": 0}})
                .vot()
                .sign_reversed["cost"]
            )
        named = ["+".join(group.level for group in one.groups) or "none" for one in found]
        in_b = [f"{one.profile[1].share_reversed:.1%}" for one in found]
        yield [label, each([f"{one.share:.1%}" for one in found]), each(in_b), each(named)]


def peaks() -> Iterator[list[str]]:
    truths = {
        "Five peaks, 4,000 people x 10": lambda seed: sixteen_groups.generate(4000, 10, seed),
        "Five peaks, 12,000 people x 1": lambda seed: sixteen_groups.generate(12_000, 1, seed),
        "One peak, 2,000 people x 10": lambda seed: Commuters(0.5).generate(2000, seed=seed),
        "One peak, 500 people x 8": lambda seed: Commuters(0.5).generate(500, 8, seed),
    }
    for label, generate in truths.items():
        found = []
        for seed in SEEDS:
            table, spec = generate(seed)
            model = fit(table, {"model": MDN} | spec | {"estimation": {"seed": seed}})
            found.append(model.vot(uncertainty=True).overall.polarisation)
        yield [
            label,
            each([len(one.modes) for one in found]),
            each([one.peaks_supported or "no claim" for one in found]),
        ]


def sources() -> Iterator[list[str]]:
    truths: dict[str, Survey] = {
        "Only random heterogeneity": Commuters(0.7, 0.5).generate(3000),
        "Only systematic heterogeneity": Commuters(group_effect=0.7).generate(3000),
        "Only heterogeneity, both kinds (sixteen groups)": sixteen_groups.generate(),
        "Only non-linearity": Commuters(curvature=1.0).generate(3000),
        "All three": Commuters(0.6, 0.4, group_effect=0.7, curvature=1.0).generate(3000),
        "Random heterogeneity and an interaction (four utilities)": four_utilities.generate("interaction", 3000),
    }
    for label, (table, spec) in truths.items():
        found = compare(table, spec | {"estimation": {"replicates": 0}}).decomposition
        yield [label, *(f"{source.share:.0%}" for source in (found.systematic, found.random, found.non_linear))]


def main() -> None:
    show("A positive cost coefficient, three seeds", ["Truth", "Share found", "In group b", "Named"], reversals())
    show("Peaks of the value of time, three seeds", ["Truth", "In the fit", "Claimed"], peaks())
    show("Shares of the gain over MNL", ["Truth", "Systematic", "Random", "Non-linear"], sources())


if __name__ == "__main__":
    main()
