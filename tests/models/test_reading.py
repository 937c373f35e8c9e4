import gzip
import io

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tastemix.models import InputError, limits, read_table
from tastemix.models.errors import TooLargeError

CLEAN = "id,mode,cost,note\n1,car,1.5,\n2,bus,1200.25,late\n3,car,-0.125,\n"
EXPECTED = pl.DataFrame(
    {"id": [1, 2, 3], "mode": ["car", "bus", "car"], "cost": [1.5, 1200.25, -0.125], "note": [None, "late", None]}
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def workbook(*sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


def feather(table):
    table.to_pandas().to_feather(content := io.BytesIO())
    return content.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey;;;\n" + SEMICOLONS,
    "padded cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "unnamed index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "quoted": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(EXPECTED),
    "arrow stream": EXPECTED.write_ipc_stream(None, compression="lz4").getvalue(),
    "arrow file": EXPECTED.write_ipc(None).getvalue(),
    "compressed arrow file": EXPECTED.write_ipc(None, compression="zstd").getvalue(),
    "feather": feather(EXPECTED),
    "xlsx": workbook([["Survey"], [], EXPECTED.columns, *EXPECTED.rows()], [["A note"]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    content = SAVED[form]
    assert_frame_equal(read_table(content if isinstance(content, bytes) else content.encode()), EXPECTED)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_numbers_survive_exactly(numbers, separator):
    cells = [repr(number).replace(".", "," if separator == ";" else ".") for number in [*numbers, 0.5]]
    text = "".join(f"{first}{separator}b\n" for first in ["a", *cells])
    assert read_table(text.encode())["a"].to_list() == [*numbers, 0.5]


def test_types_come_from_the_whole_file():
    table = read_table(b"a,b,c\n" + b"1,1,1\n" * 5000 + b"1.5,x,NA\n")
    assert table.row(-1) == (1.5, "x", None)


def test_ids_that_a_number_would_merge_stay_apart():
    table = read_table(b"a,b\n007,123456789012345678901\n7,123456789012345678902\n")
    assert [column.n_unique() for column in table] == [2, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no columns"),
        (b"a,b\n", "no rows"),
        (b"a,b,a\n1,2,3\n", "repeats the column name a"),
        (b"a,b\n1,2\n1,2,5\n", "more cells than column names in row 2"),
        (b"a,b\n" + b"1,2\n" * 100 + b"1,2,,5\n", "more cells than column names"),
        (b"a,b,c\n1,2,3\n1,2\n4,5,6\n", "fewer cells than column names in row 2"),
        (b"a;b\n1;1.234\n2;12\n", r"'1.234' \(row 1\) may have a decimal mark"),
        (b'a,b\n1,12\n2,"1,234"\n', r"'1,234' \(row 2\) may have a decimal mark"),
        ("a,b\n1,Zürich\n".encode("cp1252"), "Line 2 is not UTF-8"),
        (b'a,b\n1,"open\n2,3\n', "quote"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (b"PAR1 and no more", "damaged"),
        (workbook([["a", "b"], [1, 2]], [["a", "b"], [3, 4]]), "Sheet1, Sheet2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_or_ambiguous_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    monkeypatch.setattr(limits, "TABLE_CELLS", 10_000)
    one_long_cell = pl.DataFrame({"a": [b"0" * 50_000]})
    arrow_files = one_long_cell.write_ipc(None, compression="zstd").getvalue(), feather(one_long_cell)
    for content in (gzip.compress(b"a,b\n" * 5000), parquet(pl.DataFrame({"a": [0] * 50_000})), *arrow_files):
        assert len(content) < 10_000
        with pytest.raises(TooLargeError):
            read_table(content)
