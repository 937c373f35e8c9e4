"""Open whatever a user gives as a table: a polars or pandas frame, a list of rows, or a file's path."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import InputError
from .columns import Column, from_cells, from_pandas, from_series


class Source(NamedTuple):
    """A source is a table whose columns are converted only when something reads them."""

    names: list[str]
    length: int
    read: Callable[[str], Column]
    positions: np.ndarray | None = None  # Its rows in the user's table, if it is only a part of that.


def loaded(table: Any) -> Any:
    """Read the file if `table` is a path. Return any other table as it is."""
    if not isinstance(table, str | Path):
        return table
    from ..files.reading import read_table  # Its libraries take 40 MB.

    return read_table(table)


def open_source(table: Any) -> Source:
    """Open a polars frame, a pandas frame, a list of rows, or the path of a file."""
    table = loaded(table)
    if isinstance(table, Source):
        return table
    if isinstance(table, pl.DataFrame):
        return Source(table.columns, table.height, lambda name: from_series(table[name]))
    if hasattr(table, "iloc"):  # Recognise a pandas frame without importing pandas.
        names = [str(name) for name in table.columns]
        return Source(names, len(table), lambda name: from_pandas(table.iloc[:, names.index(name)]))
    if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        names = list(dict.fromkeys(name for row in table for name in row))
        return Source(names, len(table), lambda name: from_cells([row.get(name) for row in table]))
    raise InputError("unreadable_table", "Give a polars or pandas frame, a list of rows, or the path of a file.")


def as_frame(table: Any) -> pl.DataFrame:
    """Return any table as a polars frame, with the cells that a model would read from it."""
    source = open_source(table)
    return pl.DataFrame({name: source.read(name).series() for name in source.names})
