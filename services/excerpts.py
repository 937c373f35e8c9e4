"""Read runs of rows from a stored table, a column at a time, so that memory does not grow with the table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ..models.data.columns import from_series
from ..models.data.sources import Source

# Where the rows have been regrouped, this column holds each one's place in the user's table.
POSITION = "tastemix:position"


class StoredTable:
    def __init__(self, file: Any) -> None:
        self._parquet = pq.ParquetFile(file)
        sizes = [self._parquet.metadata.row_group(group).num_rows for group in range(self._parquet.num_row_groups)]
        self._group_starts = np.cumsum([0, *sizes])
        self.rows = int(self._group_starts[-1])
        self.names = self._parquet.schema_arrow.names

    def windows(self, size: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the stop of each run of `size` rows."""
        for start in range(0, self.rows, size):
            yield start, min(start + size, self.rows)

    def frame(self, start: int, stop: int, names: list[str]) -> pl.DataFrame:
        first_group = self._group_of(start)
        last_group = self._group_of(stop - 1)
        groups = self._parquet.read_row_groups(range(first_group, last_group + 1), columns=names)
        skipped = start - self._group_starts[first_group]
        return pl.DataFrame(groups.select(names).slice(skipped, stop - start))

    def _group_of(self, row: int) -> int:
        return int(np.searchsorted(self._group_starts, row, side="right")) - 1

    def excerpt(self, start: int, stop: int) -> Source:
        def column(name: str) -> pl.Series:
            return self.frame(start, stop, [name]).to_series()

        positions = column(POSITION).to_numpy() if POSITION in self.names else np.arange(start, stop)
        names = [name for name in self.names if name != POSITION]
        return Source(names, stop - start, lambda name: from_series(column(name)), positions)
