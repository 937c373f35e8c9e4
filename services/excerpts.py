"""Runs of rows from a stored table, read a column at a time, so that memory does not grow with the table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ..models.data.columns import Source, from_series

POSITION = "tastemix:position"  # a column of each row's place in the user's table, where the rows have been regrouped


class StoredTable:
    def __init__(self, file: Any) -> None:
        self._parquet = pq.ParquetFile(file)
        sizes = [self._parquet.metadata.row_group(group).num_rows for group in range(self._parquet.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self.rows, self.names = int(self._starts[-1]), self._parquet.schema_arrow.names

    def windows(self, size: int) -> Iterator[tuple[int, int]]:
        return ((start, min(start + size, self.rows)) for start in range(0, self.rows, size))

    def frame(self, start: int, stop: int, names: list[str]) -> pl.DataFrame:
        first, last = (np.searchsorted(self._starts, [start, stop - 1], side="right") - 1).tolist()
        groups = self._parquet.read_row_groups(range(first, last + 1), columns=names)
        return pl.DataFrame(groups.select(names).slice(start - self._starts[first], stop - start))

    def excerpt(self, start: int, stop: int) -> Source:
        def column(name: str) -> pl.Series:
            return self.frame(start, stop, [name]).to_series()

        positions = column(POSITION).to_numpy() if POSITION in self.names else np.arange(start, stop)
        names = [name for name in self.names if name != POSITION]
        return Source(names, stop - start, lambda name: from_series(column(name)), positions)
