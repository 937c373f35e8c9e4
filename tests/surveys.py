"""A small wide survey with known tastes, in the forms that tests need."""

from copy import deepcopy

import numpy as np
import onnxruntime
import polars as pl
from scipy.special import log_softmax, logsumexp

from tastemix.models.estimation.choice_model import ChoiceModel
from tastemix.models.estimation.structure.module import Structure
from tastemix.models.families.base import Baseline
from tastemix.models.families.catalogue import FAMILIES

MODES = ["bus", "car", "walk"]
B_COST = -0.4
CONSTANTS = [0, 0.5, -1]


def wide_table(people=150, tasks=6, seed=0, spread=0.04):
    """The usual survey. The time coefficient is normal, and stronger with a high income."""

    def time_coefficients(random, income):
        return -0.08 + spread * random.normal(size=len(income)) - 0.03 * (income == "high")

    return survey(time_coefficients, people, tasks, seed)


def survey(time_coefficients, people, tasks, seed=0):
    """Simulate a wide table. `time_coefficients` takes a generator and each person's income, and draws their tastes."""
    random = np.random.default_rng(seed)
    rows = people * tasks
    income = random.choice(["low", "mid", "high"], people).repeat(tasks)
    age = random.integers(20, 70, people).repeat(tasks)
    b_time = time_coefficients(random, income[::tasks]).repeat(tasks)
    time, cost = random.integers(10, 70, (rows, 3)), random.uniform(1, 8, (rows, 3)).round(2) * [1, 1, 0]
    has_car = random.random(rows) < 0.8
    utility = b_time[:, None] * time + B_COST * cost + CONSTANTS + random.gumbel(size=(rows, 3))
    utility[~has_car, 1] = -np.inf
    columns = {"id": np.arange(people).repeat(tasks) + 1, "trip": np.tile(np.arange(tasks), people) + 1}
    columns |= {"income": income, "age": age, "has_car": has_car.astype(int)}
    columns |= {f"{mode}_time": time[:, slot] for slot, mode in enumerate(MODES)}
    columns |= {f"{mode}_cost": cost[:, slot] for slot, mode in enumerate(MODES[:2])}
    return pl.DataFrame(columns | {"mode": np.array(MODES)[utility.argmax(axis=1)]})


def true_log_likelihood(table, time_coefficients, draws=500):
    """Return the panel log-likelihood of a `survey` under the tastes that made it, in NumPy alone."""
    time = table.select(f"{mode}_time" for mode in MODES).to_numpy()
    cost = table.select("bus_cost", "car_cost", walk_cost=0.0).to_numpy()
    without_time = B_COST * cost + CONSTANTS  # [N,J]
    without_time[table["has_car"] == 0, 1] = -np.inf
    chosen = [MODES.index(mode) for mode in table["mode"]]
    _, first_task, person = np.unique(table["id"], return_index=True, return_inverse=True)

    income = table["income"].to_numpy()[first_task]
    b_time = time_coefficients(np.random.default_rng(1), income.repeat(draws)).reshape(-1, draws)  # [P,R]
    utility = without_time[:, :, None] + time[:, :, None] * b_time[person, None, :]  # [N,J,R]
    by_task = log_softmax(utility, axis=1)[np.arange(len(table)), chosen]  # [N,R]
    by_person = np.add.reduceat(by_task, first_task)  # [P,R]
    return logsumexp(by_person, axis=1, b=1 / draws).sum()


def long_table(wide):
    """An unavailable car has no row."""
    parts = [
        wide.filter((pl.col("has_car") == 1) | (mode != "car")).select(
            "id", "trip", "income", "age",
            alt=pl.lit(mode),
            time=f"{mode}_time",
            cost=pl.lit(0.0) if mode == "walk" else f"{mode}_cost",
            chosen=(pl.col("mode") == mode).cast(int),
        )
        for mode in MODES
    ]  # fmt: skip
    return pl.concat(parts).sort("id", "trip", maintain_order=True)


UTILITIES = {"*": {"b_time": "time", "b_cost": "cost"}, "car": {"asc_car": "1"}, "walk": {"asc_walk": "1"}}
WIDE = {
    "choice": "mode",
    "alternatives": MODES,
    "availability": {"car": "has_car"},
    "attributes": {
        "time": {mode: f"{mode}_time" for mode in MODES},
        "cost": {"bus": "bus_cost", "car": "car_cost", "walk": "0"},
    },
    "person": "id",
    "task": "trip",
}
LONG = {"layout": "long", "choice": "chosen", "alternative": "alt", "person": "id", "task": "trip"}
TRAITS = {"income": "category", "age": "number"}

# These sections go round any family. The survey has no nests, so theirs are fixed where the data would undo them.
SCALED = {
    "utilities": UTILITIES | {"*": {"b_time": "time", "b_cost": "cost * (age / 45) ** by_age"}},
    "plus": {"walk": "-0.5 * (trip == 1)"},
    "utility_scale": "1 + late * (trip > 3)",
    "parameters": {"by_age": {}, "late": {"start": 0.2, "bounds": [-1, None]}},
}
NESTED = SCALED | {
    "nests": {
        "road": {"members": {"bus": "share", "car": "1"}},
        "slow": {"members": {"bus": "1 - share", "walk": "1"}},
    },
    "parameters": SCALED["parameters"] | {"share": {"bounds": [0, 1]}},
    "fixed": {"road.lambda": 0.7, "share": 0.6},
}


def spec(layout=WIDE, data=None, terms=None, **sections):
    """`data` changes the layout's fields; `terms` adds to the utility of every alternative."""
    written = deepcopy({"data": layout | (data or {}), "utilities": UTILITIES} | sections)
    if terms:
        written["utilities"]["*"] |= terms
    return written


def untrained(training):
    options, baseline = training.spec.model, Baseline(-0.5 / training.term_scale, 0.3 / training.term_scale)
    return ChoiceModel(FAMILIES[options.family](options, training.names, training, baseline), Structure(training))


def estimates(model, field="estimate"):
    return {name: getattr(parameter, field) for name, parameter in model.manifest.parameters.items()}


def log_likelihood(model, part="train"):
    return model.manifest.metrics[part].log_likelihood


def warnings(model):
    return {notice.code for notice in model.manifest.warnings}


def probabilities(model, table, **options):
    return model.predict(table, **options).frame().select(f"probability_{mode}" for mode in MODES).to_numpy()


def run_standalone(model, table):
    return run_graph(model.standalone(), table)


def run_graph(standalone_graph, table):
    session = onnxruntime.InferenceSession(standalone_graph)
    kinds = {one.name: pl.String if one.type == "tensor(string)" else pl.Float64 for one in session.get_inputs()}
    columns = table.select(*kinds).cast(kinds).with_columns(pl.col(pl.String).fill_null(""))
    return session.run(None, {column.name: column.to_numpy() for column in columns})


def in_plain_python(model, rows):
    """One task's record as the gateway's shortcut gives it, or None where it declines."""
    if task := model.one_task.read(rows):
        model.one_task.answer([task])
    return task.record if task and "logsum" in task.record else None
