"""Cut a dataset into parts that each hold whole tasks, reading it a window at a time."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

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


class Part(NamedTuple):
    """A part is a run of rows in a stored file."""

    path: str
    start: int
    stop: int


def partition(files: Files, path: str, data: DataSpec, rows: Rows, most_rows: int, folder: str) -> list[Part]:
    """Return runs of the stored rows if each task's rows stand together. If not, regroup them in files in `folder`."""
    with files.reading(path) as file:
        table = StoredTable(file)
        window_rows = max(min(most_rows, _PART_CELLS // len(table.names)), 1)
        windows = list(table.windows(window_rows))
        first_row = Table(table.excerpt(0, 1), data.variables)
        ids = id_columns(data, first_row, rows, all_optional=True)

        def task_keys() -> Iterator[np.ndarray]:
            for start, stop in windows:
                window = Table(table.excerpt(start, stop), data.variables)
                yield row_keys(window, ids["person"] + ids["task"])

        cuts = [start for start, _ in windows]
        if ids["task"] and len(windows) > 1:  # A task may straddle two windows.
            cuts = _cuts(task_keys(), table.rows)
        if cuts is None:
            return _regroup(table, windows, task_keys(), files, folder)
    return [Part(path, start, stop) for start, stop in pairwise([*cuts, table.rows])]


def _cuts(keys_by_window: Iterator[np.ndarray], rows: int) -> list[int] | None:
    """Find the first row of each window that starts a task. Return None if some task's rows stand apart.

    A run is a stretch of rows with one key. A task stands apart if its key has two runs.
    """
    run_keys = np.empty(rows, dtype=np.uint64)
    runs = 0
    cuts = []
    window_start = 0
    for keys in keys_by_window:
        opens_with_new_run = runs == 0 or keys[0] != run_keys[runs - 1]
        run_starts = np.flatnonzero(np.append(opens_with_new_run, keys[1:] != keys[:-1]))
        run_keys[runs : runs + len(run_starts)] = keys[run_starts]
        runs += len(run_starts)
        if len(run_starts):
            cuts.append(window_start + int(run_starts[0]))
        window_start += len(keys)

    run_keys = run_keys[:runs]
    run_keys.sort()
    if (run_keys[1:] == run_keys[:-1]).any():
        return None
    return cuts


def _regroup(
    table: StoredTable, windows: list[tuple[int, int]], keys_by_window: Iterator[np.ndarray], files: Files, folder: str
) -> list[Part]:
    """Deal the rows by their task's key into as many files as there are windows, and store those in `folder`."""
    parts = []
    with TemporaryDirectory() as scratch:
        sizes = _deal(table, windows, keys_by_window, Path(scratch))
        for group, size in sorted(sizes.items()):
            path = f"{folder}/{group}.parquet"
            with Path(scratch, str(group)).open("rb") as source, files.writing(path) as target:
                shutil.copyfileobj(source, target)
            parts.append(Part(path, start=0, stop=size))
    return parts


def _deal(
    table: StoredTable, windows: list[tuple[int, int]], keys_by_window: Iterator[np.ndarray], scratch: Path
) -> Counter[int]:
    """Write a local file for each group that has rows, and count them. Each row notes its place in the table."""
    sizes: Counter[int] = Counter()
    writers = {}
    with ExitStack() as open_writers:
        for (start, stop), keys in zip(windows, keys_by_window, strict=True):
            frame = table.frame(start, stop, table.names).with_columns(pl.int_range(start, stop).alias(POSITION))
            groups = (keys % len(windows)).astype(int)
            grouped = frame[np.argsort(groups, kind="stable")].to_arrow()
            first = 0
            for group, size in enumerate(np.bincount(groups).tolist()):
                if size == 0:
                    continue
                if group not in writers:
                    writer = pq.ParquetWriter(scratch / str(group), grouped.schema, use_dictionary=False)
                    writers[group] = open_writers.enter_context(writer)
                writers[group].write_table(grouped.slice(first, size))
                sizes[group] += size
                first += size
    return sizes
