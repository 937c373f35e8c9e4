"""Read a file's bytes as a typed table: CSV or TSV (plain or gzipped), Parquet, Arrow or xlsx."""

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

# A file of each binary format begins with these bytes.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_ARROW_FILE = b"ARROW1"
_XLSX = b"PK\x03\x04"

_SEPARATORS = ",\t;|"
_LINES_TO_SAMPLE = 50
_CHARACTERS_TO_SAMPLE = 2**22
_READ_FAILURES = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,  # From a damaged Arrow schema.
    UnicodeDecodeError,  # From the same.
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    pa.ArrowException,
    OSError,  # From gzip and Arrow.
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
    if content.startswith(_GZIP):
        content = sizes.unzipped(content)
    sizes.check_bytes(len(content))
    if content.startswith(_PARQUET):
        sizes.check_parquet(content)
        return sizes.checked_text(pl.read_parquet(content))
    if content.startswith((_ARROW_STREAM, _ARROW_FILE)):
        return sizes.checked_text(_arrow(content))
    if content.startswith(_XLSX):
        return with_numbers(_under_header(_spreadsheet_cells(content)), separator=None)
    _check_utf8(content)
    return _delimited(content.removeprefix(codecs.BOM_UTF8))


def _arrow(content: bytes) -> pl.DataFrame:
    if content.startswith(_ARROW_FILE):
        reader = pa.ipc.open_file(content)  # This verifies the footer, and decompresses nothing.
        sizes.check_arrow_file(content)
        table = reader.read_all()
    else:
        sizes.check_arrow_stream(content)
        table = pa.ipc.open_stream(content).read_all()
    sizes.check_table_size(table.num_rows * table.num_columns)
    table.validate(full=True)
    return pl.DataFrame(table)


def _spreadsheet_cells(content: bytes) -> pl.DataFrame:
    """Read, as text, the one sheet that holds a table."""
    sizes.check_workbook(content)
    workbook = fastexcel.read_excel(content)
    sheets = (workbook.load_sheet(name, header_row=None, dtypes="string") for name in workbook.sheet_names)
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) != 1:
        names = some([sheet.name for sheet in tables]) or "none"
        raise _unreadable(f"The workbook must have one sheet with a table. Sheets with one: {names}.")
    return pl.DataFrame(tables[0])


def _check_utf8(content: bytes) -> None:
    try:
        content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _unreadable(f"Line {line} is not UTF-8 text. Save the file as 'CSV UTF-8' or xlsx.") from None


def _delimited(content: bytes) -> pl.DataFrame:
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = _find_separator(content)
    # Polars pads a short row without a word, so the csv module counts each row's cells.
    rows = csv.reader(_text_stream(content), delimiter=separator, skipinitialspace=True)
    row_widths = pl.Series("width", map(len, rows), dtype=pl.Int64)
    width = max(row_widths, default=0)
    if width < 2:
        raise _unreadable("Found no columns. Separate them with commas, semicolons or tabs.")
    sizes.check_table_size(width * len(row_widths))
    cells = _delimited_cells(content, separator, width)
    cells = _under_header(cells, row_widths)
    return with_numbers(cells, separator)


def _text_stream(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")


def _find_separator(content: bytes) -> str:
    """Choose the separator that cuts the first lines most regularly."""
    sample = _text_stream(content).read(_CHARACTERS_TO_SAMPLE)
    lines = sample.split("\n", maxsplit=_LINES_TO_SAMPLE)[:_LINES_TO_SAMPLE]
    return max(_SEPARATORS, key=lambda separator: _regularity(lines, separator))


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """Return how many lines a separator cuts into the same number of cells, and that number."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _delimited_cells(content: bytes, separator: str, width: int) -> pl.DataFrame:
    """Read every cell as text. Polars takes the width from the first line, so a blank one of full width goes first."""
    blank_line = f"{separator * (width - 1)}\n".encode()
    try:
        cells = pl.read_csv(blank_line + content, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.ComputeError:
        raise _unreadable('A quote (") is unclosed, or stands in a cell that is not quoted as a whole.') from None
    return cells.slice(1)


def _under_header(cells: pl.DataFrame, row_widths: pl.Series | None = None) -> pl.DataFrame:
    """Drop blank rows and any title, and name the columns after the header row."""
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    has_content = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    cells = cells.filter(has_content)
    if cells.is_empty():
        return cells
    header_row = _find_header_row(cells)
    header = cells.row(header_row)
    body = cells.slice(header_row + 1)
    named = {position: name for position, name in enumerate(header) if name}
    header_width = max(named) + 1
    _refuse_repeated_names(list(named.values()))
    _refuse_long_rows(body, header_width)
    if row_widths is not None:
        _refuse_short_rows(row_widths.filter(has_content).slice(header_row + 1), header_width)
    return body.select(pl.nth(position).alias(name) for position, name in named.items())


def _find_header_row(cells: pl.DataFrame) -> int:
    """The header is the first row that is over two thirds as full as the upper quartile of rows. A title is emptier."""
    filled_counts = [sum(cell is not None for cell in row) for row in cells.head(_LINES_TO_SAMPLE).rows()]
    upper_quartile = sorted(filled_counts)[(len(filled_counts) - 1) * 3 // 4]
    return next(row for row, count in enumerate(filled_counts) if count > upper_quartile * 2 / 3)


def _refuse_repeated_names(names: list[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise _unreadable(
            f"The header repeats the column name {some(repeated)}. The first full row must name each column once."
        )


def _refuse_long_rows(body: pl.DataFrame, header_width: int) -> None:
    for column in body.get_columns()[header_width:]:
        rows = column.is_not_null().arg_true() + 1
        if not rows.is_empty():
            raise _unreadable(
                f"There are more cells than column names in row {some(rows)} of the data. "
                "Name every column, and put quotes round cells that contain the separator."
            )


def _refuse_short_rows(row_widths: pl.Series, header_width: int) -> None:
    rows = (row_widths < header_width).arg_true() + 1
    if not rows.is_empty():
        raise _unreadable(
            f"There are fewer cells than column names in row {some(rows)} of the data, so its values may stand "
            "in the wrong columns. Keep a separator for each empty cell, and remove any notes under the table."
        )
