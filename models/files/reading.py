"""A file's bytes as a typed table: CSV or TSV (plain or gzipped), Parquet, Arrow or xlsx."""

import codecs
import csv
import io
import struct
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import fastexcel
import polars as pl
import pyarrow as pa

from ..errors import InputError, some
from . import sizes
from .cells import with_numbers

_SEPARATORS = ",\t;|"
_LINES_TO_SAMPLE = 50
_READ_FAILURES = (
    pl.exceptions.PolarsError,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    pa.ArrowException,
    OSError,  # from gzip and Arrow
    struct.error,
    zlib.error,
    csv.Error,
    EOFError,
)


def read_table(source: bytes | str | Path) -> pl.DataFrame:
    """Read a file, given as its path or its bytes. The content decides the format, never the name."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    try:
        table = _read(content)
    except _READ_FAILURES as error:
        reason = str(error).partition("\n")[0]
        raise _unreadable(f"The file is damaged, or is not CSV, TSV, Parquet, Arrow or xlsx: {reason}") from None
    if table.is_empty():
        raise _unreadable("The file has no rows of data.")
    return table


def _unreadable(detail: str) -> InputError:
    return InputError("unreadable_file", detail)


def _read(content: bytes) -> pl.DataFrame:
    if content.startswith(b"\x1f\x8b"):
        content = sizes.unzipped(content)
    sizes.check_bytes(len(content))
    if content.startswith(b"PAR1"):
        sizes.check_parquet(content)
        return sizes.checked_text(pl.read_parquet(content))
    if content.startswith((b"\xff\xff\xff\xff", b"ARROW1")):
        return sizes.checked_text(_arrow(content))
    if content.startswith(b"PK\x03\x04"):
        return with_numbers(_under_header(_spreadsheet_cells(content)), separator=None)
    try:
        content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _unreadable(f"Line {line} is not UTF-8 text. Save the file as 'CSV UTF-8' or xlsx.") from None
    return _delimited(content.removeprefix(codecs.BOM_UTF8))


def _arrow(content: bytes) -> pl.DataFrame:
    is_file = content.startswith(b"ARROW1")
    sizes.check_arrow(memoryview(content)[8 * is_file :])  # a file is a stream between a header and a footer
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all()
    sizes.check_cells(table.num_rows * table.num_columns)
    table.validate(full=True)
    return pl.DataFrame(table)


def _spreadsheet_cells(content: bytes) -> pl.DataFrame:
    sizes.check_workbook(content)
    workbook = fastexcel.read_excel(content)
    sheets = (workbook.load_sheet(name, header_row=None, dtypes="string") for name in workbook.sheet_names)
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) != 1:
        found = some([sheet.name for sheet in tables]) or "none"
        raise _unreadable(f"The workbook must have one sheet with a table. Sheets with one: {found}.")
    return pl.DataFrame(tables[0])


def _delimited(content: bytes) -> pl.DataFrame:
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")

    first = lines().read(2**22).split("\n", _LINES_TO_SAMPLE)[:_LINES_TO_SAMPLE]
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(first, candidate))
    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    widths = pl.Series("width", map(len, rows), dtype=pl.Int64)
    width = max(widths, default=0)
    if width < 2:
        raise _unreadable("Found no columns. Separate them with commas, semicolons or tabs.")
    sizes.check_cells(width * len(widths))
    padded = f"{separator * (width - 1)}\n".encode() + content  # polars takes the width from the first line
    try:
        cells = pl.read_csv(padded, has_header=False, separator=separator, infer_schema=False).slice(1)
    except pl.exceptions.ComputeError:
        raise _unreadable('A quote (") is unclosed, or stands in a cell that is not quoted as a whole.') from None
    del padded
    cells = _under_header(cells, widths)
    return with_numbers(cells, separator)


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines a separator cuts into one same number of cells, and that number."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _under_header(cells: pl.DataFrame, widths: pl.Series | None = None) -> pl.DataFrame:
    """Drop blank rows and any title, and name the columns after the header row."""
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    has_content = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    cells = cells.filter(has_content)
    if cells.is_empty():
        return cells
    filled = [sum(cell is not None for cell in row) for row in cells.head(_LINES_TO_SAMPLE).rows()]
    full = sorted(filled)[(len(filled) - 1) * 3 // 4]
    header_row = next(row for row, count in enumerate(filled) if count > full * 2 / 3)
    header, body = cells.row(header_row), cells.slice(header_row + 1)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise _unreadable(
            f"The header repeats the column name {some(repeated)}. The first full row must name each column once."
        )
    last_named = max(position for position, name in enumerate(header) if name)
    for column in body.get_columns()[last_named + 1 :]:
        if len(rows := column.is_not_null().arg_true() + 1):
            raise _unreadable(
                f"There are more cells than column names in row {some(rows)} of the data. "
                "Name every column, and put quotes round cells that contain the separator."
            )
    if widths is not None and len(rows := (widths.filter(has_content)[header_row + 1 :] <= last_named).arg_true() + 1):
        raise _unreadable(
            f"There are fewer cells than column names in row {some(rows)} of the data, so its values may stand "
            "in the wrong columns. Keep a separator for each empty cell, and remove any notes under the table."
        )
    return body.select(pl.nth(position).alias(name) for position, name in enumerate(header) if name)
