"""Refuse a file that would unpack past a limit, before it does."""

import gzip
import io
import re
import struct
import zipfile
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from flatbuffers.table import Table

from .. import limits
from ..errors import TooLargeError

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{2,3})[0-9]+"[^>/]*>')  # beyond column Z


def check_bytes(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or limits.FILE_BYTES):
        raise TooLargeError("too_large", f"Unpacked, the file is over {limit / 2**30:g} GiB.")


def check_cells(cells: int, limit: int | None = None) -> None:
    if cells > (limit := limit or limits.TABLE_CELLS):
        raise TooLargeError("too_large", f"The table has over {limit:,} cells. Drop unused rows and columns.")


def unzipped(content: bytes) -> bytes:
    check_bytes(gzip.GzipFile(fileobj=io.BytesIO(content)).seek(limits.FILE_BYTES + 1))  # seeking keeps nothing
    return gzip.decompress(content)


def check_parquet(content: bytes) -> None:
    described = pq.read_metadata(pa.BufferReader(content))
    groups = [described.row_group(number) for number in range(described.num_row_groups)]
    check_cells(sum(group.column(column).num_values for group in groups for column in range(group.num_columns)))
    check_bytes(sum(group.total_byte_size for group in groups))


def checked_text(table: pl.DataFrame) -> pl.DataFrame:
    """Many cells can share the bytes of one long text, until something copies them."""
    for column in table.select(pl.col(pl.String, pl.Categorical, pl.Enum)):
        lengths = column.str.len_bytes() if column.dtype == pl.String else column.cat.len_bytes()
        check_bytes(int(lengths.cast(pl.Int64).sum()))
    return table


def check_arrow(stream: memoryview) -> None:
    """Each compressed buffer begins with its full size. pyarrow does not tell where they are, so read its header."""
    size = 0
    for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(stream)):  # pyright: ignore
        header = message.metadata.to_pybytes()
        batch = _field(Table(header, struct.unpack_from("<I", header)[0]), 2)
        batch = _field(batch, 1) if message.type == "dictionary" else batch
        if message.type != "schema" and _field(batch, 3):
            start, count = batch.Vector(_offset(batch, 2)), batch.VectorLen(_offset(batch, 2))
            buffers = struct.iter_unpack("<qq", header[start : start + 16 * count])
            size += sum(max(struct.unpack_from("<q", message.body, at)[0], 0) for at, length in buffers if length)
    check_bytes(size)


def _offset(table: Any, field: int) -> int:
    return table.Offset(4 + 2 * field)


def _field(table: Any, field: int) -> Any:
    return Table(table.Bytes, table.Indirect(table.Pos + at)) if (at := _offset(table, field)) else None


def check_workbook(content: bytes) -> None:
    """A sheet is read as a full rectangle, so one stray cell in its far corner can take all the memory there is."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(sum(member.file_size for member in archive.infolist()), limits.WORKBOOK_BYTES)
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            sheet = archive.read(name)
            widest = max({b"Z", *_FILLED_CELL.findall(sheet)}, key=lambda letters: (len(letters), letters))
            width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(widest)))
            last_row = re.match(rb'<c r="[A-Z]+([0-9]{1,9})"', sheet[sheet.rfind(b"<c ", 0, sheet.rfind(b"</c>")) :])
            check_cells(width * int(last_row[1]) if last_row else 0, limits.SHEET_CELLS)
