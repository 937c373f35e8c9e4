"""Convert tables on their way to the service and back."""

import io
import re
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ..models.data.sources import as_frame, loaded

Frames = Literal["pandas", "polars"]
Table = Any  # A pandas or polars frame, a list of rows, a file's path, or a dataset's id.


def is_id(table: Table) -> bool:
    return isinstance(table, str) and bool(re.fullmatch("[0-9a-f]{32}", table))


def kind_of(table: Table) -> Frames | None:
    if hasattr(table, "iloc"):
        return "pandas"
    if isinstance(table, pl.DataFrame):
        return "polars"
    return None


def as_polars(table: Table) -> pl.DataFrame:
    table = loaded(table)
    return table if isinstance(table, pl.DataFrame) else as_frame(table)


def as_file(table: Table) -> tuple[str, bytes]:
    """Return the name and the content of a file to upload."""
    if isinstance(table, str | Path):
        return Path(table).name, Path(table).read_bytes()
    content = io.BytesIO()
    as_polars(table).write_parquet(content, compression="lz4")
    return "frame.parquet", content.getvalue()


def returned(frame: pl.DataFrame, kind: Frames | None) -> Any:
    """Return an answer as the kind of frame that the caller works with."""
    return frame.to_pandas() if kind == "pandas" else frame
