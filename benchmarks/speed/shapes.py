"""Long tables of any shape, with a mixed logit's spec for each."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tests.held_out import Spec
from tests.public_data import long_swissmetro
from tests.random_tastes import DATA

from ..datasets import ELECTRICITY_TERMS, electricity


class Case(NamedTuple):
    table: pl.DataFrame
    terms: list[str]  # columns, and the names of their coefficients
    random: list[str]
    draws: int

    def spec(self, **estimation: object) -> Spec:
        model = {"family": "mixed_logit", "random": self.random} if self.random else {"family": "mnl"}
        data = DATA | ({"availability": "available"} if "available" in self.table.columns else {})
        utilities = {"*": {name: name for name in self.terms}}
        return {"data": data, "utilities": utilities, "model": model, "estimation": estimation}

    def on_plain_draws(self, **estimation: object) -> Spec:
        """On the draws that xlogit takes."""
        return self.spec(draws=self.draws, draw_type="halton", **estimation)


def generated(
    people: int,
    tasks: int = 10,
    alternatives: int = 3,
    terms: int = 3,
    random: int = 2,
    draws: int = 500,
    seed: int = 0,
) -> Case:
    """With 0 for `tasks`, each person has between 1 and 300, and most have few."""
    generator, names = np.random.default_rng(seed), ["time", "cost", *(f"x{number}" for number in range(2, terms))]
    counts = np.full(people, tasks) if tasks else generator.zipf(1.7, people).clip(max=300)
    person = np.repeat(np.arange(people), counts)
    tastes = np.tile(-2 / np.sqrt(terms) * generator.uniform(0.5, 1.5, terms), (people, 1))
    varying = [0, *range(2, terms), 1][:random]
    tastes[:, varying] *= 1 + 0.8 * generator.normal(size=(people, random))
    values = generator.random((terms, len(person), alternatives), dtype=np.float32) * 3
    utility = np.einsum("knj,nk->nj", values, tastes[person]) + generator.gumbel(size=values.shape[1:])
    task, slot = np.indices(utility.shape, dtype=np.int32)
    columns = {
        "id": person[task],
        "chid": task,
        "alt": slot,
        "choice": (utility.argmax(axis=1)[:, None] == slot).astype(np.int8),
    }
    columns |= {"group": person[task] % 4} | dict(zip(names, values, strict=True))
    table = pl.DataFrame({name: column.ravel() for name, column in columns.items()})
    return Case(table, names, [names[position] for position in sorted(varying)], draws)


def electricity_case() -> Case:
    return Case(electricity()[0], ELECTRICITY_TERMS, ELECTRICITY_TERMS, 1000)


def swissmetro_case() -> Case:
    """The usual sample, with a normal time coefficient."""
    return Case(long_swissmetro(), ["asc_train", "asc_car", "time", "cost"], ["time"], 1000)
