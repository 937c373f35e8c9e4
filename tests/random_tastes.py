"""Surveys whose coefficients are all random, and Swiss route choice, for tests and benchmarks of simulation error."""

import numpy as np
import polars as pl

from tastemix.models.truths.survey import long_table

DATA = {"layout": "long", "person": "id", "task": "chid", "alternative": "alt", "choice": "choice"}


def choose(terms, tastes, random):
    """Return a long table and its logit spec, for terms [P,T,J,K] named x0, x1 and so on, and tastes [P,K]."""
    _, tasks, alternatives, count = terms.shape
    columns = {f"x{number}": terms[..., number] for number in range(count)}
    table = long_table(random, np.einsum("ptjk,pk->ptj", terms, tastes), list(range(alternatives)), **columns)
    person = pl.col("person") - 1
    task = person * tasks + pl.col("task") - 1  # xlogit needs each task to have a number of its own.
    table = table.select(*columns, id=person, chid=task, alt="alternative", choice="chosen")
    return table, {"data": DATA, "utilities": {"*": {name: name for name in columns}}}


def normals(people, tasks, alternatives, coefficients, spread, dummies=False, seed=0):
    """Each coefficient is normal, with a mean between -1 and 1. Terms are standard normal, or else 0 or 1."""
    random = np.random.default_rng(seed)
    shape = (people, tasks, alternatives, coefficients)
    terms = (random.random(shape) < 0.5) * 1.0 if dummies else random.normal(size=shape)
    tastes = random.uniform(-1, 1, coefficients) + spread * random.normal(size=(people, coefficients))
    table, spec = choose(terms, tastes, random)
    return table, spec | {"model": {"family": "mixed_logit"}}


def fifteen_normals():
    return normals(500, 12, 3, 15, spread=0.8)


def mean_spread(model):
    return np.mean([coefficient.sd for coefficient in model.coefficients().coefficients.values()])


_ROUTE_COLUMNS = {"cost": "tc", "time": "tt", "headway": "hw", "changes": "ch"}
SWISS_ROUTE_IN_WTP_SPACE = {
    "data": {
        "choice": "choice",
        "person": "ID",
        "alternatives": {"first": 1, "second": 2},
        "attributes": {
            name: {"first": f"{column}1", "second": f"{column}2"} for name, column in _ROUTE_COLUMNS.items()
        },
    },
    "utilities": {"*": {f"b_{name}": name for name in _ROUTE_COLUMNS}},
    "model": {
        "family": "mixed_logit",
        "wtp_space": "b_cost",
        "random": {f"b_{name}": {"distribution": "negative_lognormal"} for name in _ROUTE_COLUMNS},
    },
}
