"""Cut a dataset into parts that each hold whole tasks, reading it a window at a time."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ...models.data.keys import row_keys
from ...models.data.table import Table
from ...models.serving.population import Rows, id_columns
from ...models.spec.data import DataSpec
from ..excerpts import POSITION, StoredTable
from ..storage import Files

_PART_CELLS = 2**23

Part = dict[str, Any]  # `path`, `start` and `stop`


def partition(files: Files, path: str, data: DataSpec, rows: Rows, most_rows: int, folder: str) -> list[Part]:
    """Runs of the stored rows if each task's rows stand together. If not, files in `folder`, grouped by task id."""
    with files.reading(path) as file:
        table = StoredTable(file)
        windows = list(table.windows(max(min(most_rows, _PART_CELLS // len(table.names)), 1)))
        ids = id_columns(data, Table(table.excerpt(0, 1), data.variables), rows, all_optional=True)

        def keys() -> Iterator[np.ndarray]:
            for window in windows:
                yield row_keys(Table(table.excerpt(*window), data.variables), ids["person"] + ids["task"])

        cuts = _cuts(keys(), table.rows) if ids["task"] and len(windows) > 1 else [start for start, _ in windows]
        if cuts is None:
            return _regroup(table, zip(windows, keys(), strict=True), len(windows), files, folder)
    return [{"path": path, "start": start, "stop": stop} for start, stop in pairwise([*cuts, table.rows])]


def _cuts(windows: Iterator[np.ndarray], rows: int) -> list[int] | None:
    """The first row of each window that starts a task. None if some task's rows stand apart."""
    runs, count, cuts, start = np.empty(rows, dtype=np.uint64), 0, [], 0
    for keys in windows:
        firsts = np.flatnonzero(np.append(not count or keys[0] != runs[count - 1], keys[1:] != keys[:-1]))
        runs[count : count + len(firsts)] = keys[firsts]
        cuts += (start + firsts[:1]).tolist()
        count, start = count + len(firsts), start + len(keys)
    (runs := runs[:count]).sort()
    return None if (runs[1:] == runs[:-1]).any() else cuts


def _regroup(
    table: StoredTable, windows: Iterator[tuple[tuple[int, int], np.ndarray]], count: int, files: Files, folder: str
) -> list[Part]:
    with TemporaryDirectory() as scratch:
        sizes, writers = np.zeros(count, dtype=int), {}
        with ExitStack() as open_writers:
            for (start, stop), keys in windows:
                frame = table.frame(start, stop, table.names).with_columns(pl.int_range(start, stop).alias(POSITION))
                groups = (keys % count).astype(int)
                grouped, first = frame[np.argsort(groups, kind="stable")].to_arrow(), 0
                for group, size in enumerate(np.bincount(groups).tolist()):
                    if size and group not in writers:
                        writer = pq.ParquetWriter(Path(scratch, str(group)), grouped.schema, use_dictionary=False)
                        writers[group] = open_writers.enter_context(writer)
                    if size:
                        writers[group].write_table(grouped.slice(first, size))
                    sizes[group], first = sizes[group] + size, first + size
        for group in writers:
            with Path(scratch, str(group)).open("rb") as source, files.writing(f"{folder}/{group}.parquet") as target:
                shutil.copyfileobj(source, target)
    return [{"path": f"{folder}/{group}.parquet", "start": 0, "stop": int(sizes[group])} for group in sorted(writers)]
