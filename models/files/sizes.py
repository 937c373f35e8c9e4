"""Refuse a file that would unpack past a limit, before it does."""

import gzip
import io
import re
import struct
import zipfile
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from flatbuffers.table import Table

from .. import limits
from ..errors import TooLargeError

_GIB = 2**30

# Arrow's headers are FlatBuffers tables, whose fields are numbered as in its Message.fbs and File.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3
_FOOTER_DICTIONARIES = 2
_FOOTER_BATCHES = 3
_FILE_TRAILER = struct.Struct("<i6s")  # A file ends with the size of its footer, and the bytes that it began with.
_BLOCK = struct.Struct("<qi4xq")  # A message is described by its offset, and the lengths of its header and its body.
_BUFFER = struct.Struct("<qq")  # A buffer is described by its offset in the message's body, and its length.

# A sheet's XML names each cell by the letters of its column and the number of its row.
_FILLED_COLUMN_PAST_Z = re.compile(rb'<c r="([A-Z]{2,3})[0-9]+"[^>/]*>')
_CELL_ROW = re.compile(rb'<c r="[A-Z]+(?P<row>[0-9]{1,9})"')


def check_bytes(size: int, limit: int | None = None) -> None:
    if limit is None:
        limit = limits.FILE_BYTES
    if size > limit:
        raise TooLargeError("too_large", f"Unpacked, the file is over {limit / _GIB:g} GiB.")


def check_table_size(cells: int, limit: int | None = None) -> None:
    if limit is None:
        limit = limits.TABLE_CELLS
    if cells > limit:
        raise TooLargeError("too_large", f"The table has over {limit:,} cells. Drop unused rows and columns.")


def unzipped(content: bytes) -> bytes:
    """Measure a gzip file by seeking through it, which keeps nothing in memory, and only then decompress it."""
    size = gzip.GzipFile(fileobj=io.BytesIO(content)).seek(limits.FILE_BYTES + 1)
    check_bytes(size)
    return gzip.decompress(content)


def check_parquet(content: bytes) -> None:
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    cells = sum(group.column(column).num_values for group in groups for column in range(group.num_columns))
    check_table_size(cells)
    check_bytes(sum(group.total_byte_size for group in groups))


def checked_text(table: pl.DataFrame) -> pl.DataFrame:
    """Measure each text column in full. Many cells can share the bytes of one text, until something copies them."""
    for column in table.select(pl.col(pl.String, pl.Categorical, pl.Enum)):
        lengths = column.str.len_bytes() if column.dtype == pl.String else column.cat.len_bytes()
        check_bytes(int(lengths.cast(pl.Int64).sum()))
    return table


def check_arrow_stream(content: bytes) -> None:
    messages = pa.ipc.MessageReader.open_stream(pa.py_buffer(content))  # pyright: ignore
    check_bytes(sum(_decompressed_size(message) for message in messages))


def check_arrow_file(content: bytes) -> None:
    """Measure the messages that the footer points to, since those are the ones that will be read."""
    footer_end = len(content) - _FILE_TRAILER.size
    footer_size, _ = _FILE_TRAILER.unpack_from(content, footer_end)
    footer = _root_table(content[footer_end - footer_size : footer_end])
    size = 0
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for offset, _, _ in _structs(footer, field, _BLOCK):
            size += _decompressed_size(pa.ipc.read_message(pa.py_buffer(content)[offset:]))
    check_bytes(size)


def _decompressed_size(message: Any) -> int:
    """Each compressed buffer begins with its full size. pyarrow does not tell where they are, so read the header."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    batch = _subtable(_root_table(message.metadata.to_pybytes()), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _subtable(batch, _DICTIONARY_DATA)
    if batch is None or _subtable(batch, _BATCH_COMPRESSION) is None:
        return 0
    size = 0
    for offset, length in _structs(batch, _BATCH_BUFFERS, _BUFFER):
        if length != 0:
            (full_size,) = struct.unpack_from("<q", message.body, offset)
            size += max(full_size, 0)  # A buffer that was left uncompressed says -1.
    return size


def _root_table(content: bytes) -> Any:
    (position,) = struct.unpack_from("<I", content)
    return Table(content, position)


def _structs(table: Any, field: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
    """Unpack a field that holds a vector of structs."""
    offset = _field_offset(table, field)
    if offset == 0:
        return iter(())
    start = table.Vector(offset)
    return layout.iter_unpack(table.Bytes[start : start + layout.size * table.VectorLen(offset)])


def _field_offset(table: Any, field: int) -> int:
    """Look a field up in the table's index, which has a header of 4 bytes and 2 for each field. An absent one is 0."""
    return table.Offset(4 + 2 * field)


def _subtable(table: Any, field: int) -> Any:
    offset = _field_offset(table, field)
    if offset == 0:
        return None
    return Table(table.Bytes, table.Indirect(table.Pos + offset))


def check_workbook(content: bytes) -> None:
    """A sheet is read as a full rectangle, so one stray cell in its far corner can take all the memory there is."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(sum(member.file_size for member in archive.infolist()), limit=limits.WORKBOOK_BYTES)
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            sheet = archive.read(name)
            check_table_size(_sheet_width(sheet) * _sheet_height(sheet), limit=limits.SHEET_CELLS)


def _sheet_width(sheet: bytes) -> int:
    """Return the number of the last filled column. Every sheet is taken to reach column Z."""
    columns = {b"Z", *_FILLED_COLUMN_PAST_Z.findall(sheet)}
    return max(map(_column_number, columns))


def _column_number(letters: bytes) -> int:
    """Count A as 1, Z as 26 and AA as 27."""
    number = 0
    for letter in letters:
        number = 26 * number + (letter - ord("A") + 1)
    return number


def _sheet_height(sheet: bytes) -> int:
    """Return the row of the last filled cell. Only a filled cell has a closing tag."""
    end = sheet.rfind(b"</c>")
    start = sheet.rfind(b"<c ", 0, end)
    last_cell = _CELL_ROW.match(sheet[start:])
    return int(last_cell["row"]) if last_cell else 0
