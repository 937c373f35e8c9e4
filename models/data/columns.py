"""One column of cells, readable as numbers or as labels."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import InputError
from ..spec.labels import LARGEST_NUMBER, to_number
from .counting import ranked

_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}


class Labels(NamedTuple):
    codes: np.ndarray  # per row, an index into `names`; -1 where the cell is empty
    names: list[Any]  # sorted

    def translate(self, meaning: Callable[[Any], Any], empty: Any) -> np.ndarray:
        """Per row, what its label means."""
        return np.array([*map(meaning, self.names), empty])[self.codes]


@dataclass(frozen=True)
class Column:
    values: np.ndarray  # numbers (NaN where empty), or codes into `texts` (-1 where empty)
    texts: list[str] | None = None

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.values[rows], self.texts)

    def numbers(self) -> np.ndarray:
        """NaN where a cell is empty or is not a finite number."""
        if self.texts is not None:
            return self.labels().translate(lambda text: _WORDS.get(text.casefold(), to_number(text)), math.nan)
        values = self.values.astype(float, copy=False)
        if values.min(initial=0) > -LARGEST_NUMBER and values.max(initial=0) < LARGEST_NUMBER:
            return values
        return np.where(np.abs(values) < LARGEST_NUMBER, values, np.nan)

    def labels(self) -> Labels:
        if self.texts is not None:
            return Labels(self.values, self.texts)
        if self.values.dtype.kind != "f":
            distinct, codes = ranked(self.values)
            return Labels(codes, distinct.tolist())
        distinct, codes = np.unique(self.numbers(), return_inverse=True)
        names = [_plain(value) for value in distinct[~np.isnan(distinct)].tolist()]
        return Labels(np.where(codes < len(names), codes, -1), names)

    def cells(self) -> list[Any]:
        """None where empty."""
        if self.texts is not None:
            return [self.texts[code] if code >= 0 else None for code in self.values.tolist()]
        return [None if math.isnan(value) else _plain(value) for value in self.values.tolist()]

    def series(self) -> pl.Series:
        """Null where empty. Whole numbers are integers."""
        if self.texts is not None:
            return pl.Series([*self.texts, None], dtype=pl.String).gather(self.values)
        series = pl.Series(self.values, nan_to_null=True)
        whole = series.cast(pl.Int64, strict=False)
        return whole if series.dtype.is_float() and whole.eq_missing(series).all() else series


def _plain(number: float) -> float:
    return int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**63 else number


def _text_column(series: pl.Series) -> Column:
    cells = series.cast(pl.String).fill_null("")
    spellings = cells.unique()
    tidied = spellings.str.strip_chars().str.normalize("NFC").replace("", None)
    codes = tidied.rank("dense").cast(pl.Int64).fill_null(0) - 1
    return Column(
        cells.replace_strict(spellings, codes, return_dtype=pl.Int64).to_numpy(),
        tidied.drop_nulls().unique().sort().to_list(),
    )


def from_series(series: pl.Series) -> Column:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError("bad_cell", f"Column '{series.name}' holds {series.dtype}. Give numbers or text.")
    if series.dtype.is_integer() and not series.has_nulls() and series.dtype != pl.Int128:
        return Column(series.to_numpy())
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return Column(series.cast(pl.Float64).to_numpy())
    return _text_column(series)


def from_cells(cells: Sequence[Any]) -> Column:
    kinds = set(map(type, cells))
    try:
        if kinds <= {int}:
            return Column(np.array(cells, dtype=np.int64))
        if kinds <= {int, float, bool, type(None)}:
            return Column(np.array(cells, dtype=np.float64))
    except OverflowError:
        pass  # an id too long for a number is text
    return _text_column(pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String))


class Source(NamedTuple):
    """A table whose columns are converted only when something reads them."""

    names: list[str]
    length: int
    read: Callable[[str], Column]
    positions: np.ndarray | None = None  # of its rows in the user's table, where it is only a part of that


def loaded(table: Any) -> Any:
    if not isinstance(table, str | Path):
        return table
    from ..files.reading import read_table  # its libraries take 40 MB

    return read_table(table)


def open_source(table: Any) -> Source:
    """Open a polars frame, a pandas frame, a list of rows, or the path of a file."""
    table = loaded(table)
    if isinstance(table, Source):
        return table
    if isinstance(table, pl.DataFrame):
        return Source(table.columns, table.height, lambda name: from_series(table[name]))
    if hasattr(table, "iloc"):
        names = [str(name) for name in table.columns]
        return Source(names, len(table), lambda name: _from_pandas(table.iloc[:, names.index(name)]))
    if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        names = list(dict.fromkeys(name for row in table for name in row))
        return Source(names, len(table), lambda name: from_cells([row.get(name) for row in table]))
    raise InputError("unreadable_table", "Give a polars or pandas frame, a list of rows, or the path of a file.")


def as_frame(table: Any) -> pl.DataFrame:
    """Any table, with the cells that a model would read from it."""
    source = open_source(table)
    return pl.DataFrame({name: source.read(name).series() for name in source.names})


def _from_pandas(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return from_series(pl.Series(series.to_numpy()))
    return from_cells(series.astype(object).where(series.notna(), None).tolist())
