"""Turn true utilities into a long table of choices."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl


class Survey(NamedTuple):
    table: pl.DataFrame
    spec: dict[str, Any]  # The table's `data` and `utilities`, and whatever else the truth implies.


def long_table(
    random: np.random.Generator, utility: np.ndarray, alternatives: list[str], **columns: np.ndarray
) -> pl.DataFrame:
    """Add Gumbel errors to `utility` [P,T,J], and mark the best alternative. Each column broadcasts to that shape."""
    person, task, slot = np.indices(utility.shape)
    best = (utility + random.gumbel(size=utility.shape)).argmax(axis=-1, keepdims=True)  # [P,T,1]
    all_columns = {
        "person": person + 1,
        "task": task + 1,
        "alternative": np.array(alternatives)[slot],
        "chosen": (slot == best).astype(int),
        **columns,
    }
    return pl.DataFrame({name: np.broadcast_to(values, utility.shape).ravel() for name, values in all_columns.items()})


def long_data() -> dict[str, str]:
    """Return the `data` section of a spec for what `long_table` makes."""
    return {"layout": "long", "person": "person", "task": "task", "alternative": "alternative", "choice": "chosen"}
