"""Turn true utilities into a long table of choices."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl


class Survey(NamedTuple):
    table: pl.DataFrame
    spec: dict[str, Any]  # `data` and `utilities` for the table, and whatever else the truth implies


def long_table(
    random: np.random.Generator, utility: np.ndarray, alternatives: list[str], **columns: np.ndarray
) -> pl.DataFrame:
    """`utility` is [people, tasks, alternatives], and each column broadcasts to it. Errors are Gumbel."""
    person, task, slot = np.indices(utility.shape)
    chosen = (utility + random.gumbel(size=utility.shape)).argmax(axis=-1, keepdims=True) == slot
    ids = {"person": person + 1, "task": task + 1, "alternative": np.array(alternatives)[slot]}
    named = ids | {"chosen": chosen.astype(int)} | columns
    return pl.DataFrame({name: np.broadcast_to(values, utility.shape).ravel() for name, values in named.items()})


def long_data() -> dict[str, str]:
    return {"layout": "long", "person": "person", "task": "task", "alternative": "alternative", "choice": "chosen"}
