"""Write frames to a file, one frame at a time."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_CELLS = 2**22  # Row groups stay small, since a reader of a few rows must decode their whole group.
_MOST_GROUP_ROWS = 2**17
_FORMULA = r"^[=+\-@\t\r]"


def _arrow(frame: pl.DataFrame) -> pa.Table:
    """Convert to the types that every Arrow library knows."""
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def write_parquet(frames: Iterable[pl.DataFrame], file: Any) -> None:
    rest = iter(frames)
    first = next(rest)
    group_rows = min(max(_GROUP_CELLS // first.width, 1), _MOST_GROUP_ROWS)
    schema = _arrow(first.clear()).schema
    dictionary_columns = [name for name, dtype in first.schema.items() if not dtype.is_float()]
    with pq.ParquetWriter(file, schema, use_dictionary=dictionary_columns) as writer:  # pyright: ignore
        for frame in chain([first], rest):
            for group in frame.iter_slices(group_rows):
                writer.write_table(_arrow(group))


def write_arrow(frames: Iterable[pl.DataFrame], file: Any) -> None:
    pl.concat(frames).write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())


def write_csv(frames: Iterable[pl.DataFrame], file: Any) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & text.cast(pl.Float64, strict=False).is_null()
    for number, frame in enumerate(frames):
        frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
        frame.columns = [f"'{name}" if re.match(_FORMULA, name) else name for name in frame.columns]
        file.write(frame.write_csv(include_header=number == 0).encode())


WRITERS = {"parquet": write_parquet, "arrow": write_arrow, "csv": write_csv}
MEDIA_TYPES = {
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "csv": "text/csv",
}
