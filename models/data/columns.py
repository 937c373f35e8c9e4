"""Read one column of cells, as numbers or as labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import InputError
from ..spec.labels import LARGEST_NUMBER, to_number
from .counting import ranked

_TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_INT64_LIMIT = 2**63


class Labels(NamedTuple):
    codes: np.ndarray  # Each row has a position in `names`, or -1 where its cell is empty.
    names: list[Any]  # The distinct labels, sorted.

    def translate(self, meaning: Callable[[Any], Any], empty: Any) -> np.ndarray:
        """Return the meaning of each row's label, or `empty` where it has none."""
        meanings = [meaning(name) for name in self.names]
        meanings.append(empty)  # The code -1 picks the last.
        return np.array(meanings)[self.codes]


@dataclass(frozen=True)
class Column:
    """`values` are numbers, with NaN where a cell is empty. Given `texts`, they are positions in it, or -1 if empty."""

    values: np.ndarray
    texts: list[str] | None = None

    def take(self, rows: np.ndarray) -> Column:
        return Column(self.values[rows], self.texts)

    def numbers(self) -> np.ndarray:
        """Return floats, with NaN where a cell is empty or is not a finite number."""
        if self.texts is not None:
            return self.labels().translate(_number_in, empty=math.nan)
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
        distinct, codes = np.unique(self.numbers(), return_inverse=True)  # NaN sorts last.
        names = [_int_if_whole(value) for value in distinct[~np.isnan(distinct)].tolist()]
        return Labels(np.where(codes < len(names), codes, -1), names)

    def cells(self) -> list[Any]:
        """Return Python values, with None where a cell is empty."""
        if self.texts is not None:
            return [self.texts[code] if code >= 0 else None for code in self.values.tolist()]
        return [None if math.isnan(value) else _int_if_whole(value) for value in self.values.tolist()]

    def series(self) -> pl.Series:
        """Return a series with null where a cell is empty. A column of whole numbers becomes one of integers."""
        if self.texts is not None:
            return pl.Series([*self.texts, None], dtype=pl.String).gather(self.values)
        series = pl.Series(self.values, nan_to_null=True)
        if series.dtype.is_float():
            integers = series.cast(pl.Int64, strict=False)
            if integers.eq_missing(series).all():
                return integers
        return series


def _number_in(text: str) -> float:
    return _TRUTH_WORDS.get(text.casefold(), to_number(text))


def _int_if_whole(number: float) -> float:
    if isinstance(number, float) and number.is_integer() and abs(number) < _INT64_LIMIT:
        return int(number)
    return number


def from_series(series: pl.Series) -> Column:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError("bad_cell", f"Column '{series.name}' holds {series.dtype}. Give numbers or text.")
    if series.dtype.is_integer() and not series.has_nulls() and series.dtype != pl.Int128:
        return Column(series.to_numpy())
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return Column(series.cast(pl.Float64).to_numpy())
    return _from_text(series)


def from_cells(cells: Sequence[Any]) -> Column:
    kinds = set(map(type, cells))
    try:
        if kinds <= {int}:
            return Column(np.array(cells, dtype=np.int64))
        if kinds <= {int, float, bool, type(None)}:
            return Column(np.array(cells, dtype=np.float64))
    except OverflowError:
        pass  # An id that is too long for a number is text.
    texts = [None if cell is None else str(cell) for cell in cells]
    return _from_text(pl.Series(texts, dtype=pl.String))


def from_pandas(series: Any) -> Column:
    holds_numpy_numbers = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
    if holds_numpy_numbers:
        return from_series(pl.Series(series.to_numpy()))
    return from_cells(series.astype(object).where(series.notna(), None).tolist())


def _from_text(series: pl.Series) -> Column:
    """Trim the texts and compose their accents, once for each distinct spelling. A blank text is an empty cell."""
    cells = series.cast(pl.String).fill_null("")
    spellings = cells.unique()
    tidied = spellings.str.strip_chars().str.normalize("NFC").replace("", None)
    code_of_spelling = tidied.rank("dense").cast(pl.Int64).fill_null(0) - 1
    codes = cells.replace_strict(spellings, code_of_spelling, return_dtype=pl.Int64).to_numpy()
    texts = tidied.drop_nulls().unique().sort().to_list()
    return Column(codes, texts)
