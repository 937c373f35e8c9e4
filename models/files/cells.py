"""Read text columns as numbers, however the file writes its decimals."""

import polars as pl

from ..errors import InputError

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", ".", "-"]
_GROUPING_SPACES = "[ '\u2019\u00a0\u202f]"
_UNICODE_MINUS = "\u2212"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be either a thousand or one and a bit.
_PADDED_OR_HUGE_ID = r"^(0\d+|\d{19,})$"  # As numbers, 007 and 7 would merge, and so would two long ids.


def with_numbers(table: pl.DataFrame, separator: str | None) -> pl.DataFrame:
    """Type each column from all its cells. A column with any other text stays text."""
    integers = {column.name: _cast(column, pl.Int64) for column in table}
    marks = {column.name: _decimal_marks(column) for column in table if integers[column.name] is None}
    marks_in_file = set().union(*marks.values())
    columns = []
    for column in table:
        typed = integers[column.name]
        if typed is None:
            # A column whose cells show no decimal mark follows the rest of the file.
            column_marks = marks[column.name] if marks[column.name] else marks_in_file
            typed = _decimals(column, column_marks, separator)
        holds_ids = column.str.contains(_PADDED_OR_HUGE_ID).any() and _is_whole(typed)
        columns.append(column if holds_ids else typed)
    return pl.DataFrame(columns)


def _is_whole(column: pl.Series) -> bool:
    if column.dtype.is_float():
        return (column == column.floor()).all()
    return column.dtype.is_integer()


def _cast(column: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """Return the column as `dtype`, if every cell is such a number or a mark for a missing one."""
    typed = column.cast(dtype, strict=False)
    failed = column.filter(typed.is_null()).drop_nulls()
    if failed.is_empty():
        return typed
    has_numbers = typed.null_count() < len(typed)
    if has_numbers and failed.str.to_lowercase().is_in(_MISSING).all():
        return typed
    return None


def _reads_as_number(column: pl.Series, decimal_mark: str) -> pl.Series:
    """Say which cells are numbers with this decimal mark. The other mark, or a space, may group the thousands."""
    grouping_mark = "," if decimal_mark == "." else r"\."
    whole = rf"(\d+|[1-9]\d{{0,2}}(({grouping_mark}|{_GROUPING_SPACES})\d{{3}})+)"
    mantissa = rf"({whole}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    exponent = r"([eE][+-]?\d+)?"
    return column.str.contains(f"^[+-]?{mantissa}{exponent}$")


def _decimal_marks(column: pl.Series) -> set[str]:
    """Find the decimal marks that some cell can only be read with."""
    with_point = _reads_as_number(column, ".")
    with_comma = _reads_as_number(column, ",")
    marks = set()
    if (with_point & ~with_comma).any():
        marks.add(".")
    if (with_comma & ~with_point).any():
        marks.add(",")
    return marks


def _decimals(column: pl.Series, marks: set[str], separator: str | None) -> pl.Series:
    """Return the column as floats, or as text if some cell is no number."""
    example = _ambiguous_cell(column, marks, separator)
    if example is not None:
        _refuse_if_numeric(column, example)
        return column
    decimal_mark = "," if marks == {","} else "."
    if decimal_mark == ".":
        typed = _cast(column, pl.Float64)
        if typed is not None:
            return typed.fill_nan(None)
    rewritten = _with_plain_numbers(column, decimal_mark)
    typed = _cast(rewritten, pl.Float64)
    return rewritten if typed is None else typed.fill_nan(None)


def _ambiguous_cell(column: pl.Series, marks: set[str], separator: str | None) -> str | None:
    """Return a cell such as 1,234, if nothing settles how to read it."""
    if len(marks) == 1:
        return None
    ambiguous = column.filter(column.str.contains(_AMBIGUOUS))
    if ambiguous.is_empty():
        return None
    # A point is taken for the decimal mark, unless semicolons separate the cells, as they do where decimals use commas.
    if separator == ";" or ambiguous.str.contains(",").any():
        return ambiguous[0]
    return None


def _with_plain_numbers(column: pl.Series, decimal_mark: str) -> pl.Series:
    """Rewrite each number with a decimal point, no grouping and an ASCII minus."""
    grouping_mark = "." if decimal_mark == "," else ","
    plain = column.str.replace_all(f"{_GROUPING_SPACES}|[{grouping_mark}]", "").str.replace(",", ".")
    is_number = _reads_as_number(column, decimal_mark).fill_null(value=False)
    return plain.zip_with(is_number, column).str.replace(f"^{_UNICODE_MINUS}", "-")


def _refuse_if_numeric(column: pl.Series, example: str) -> None:
    """An ambiguous cell matters only in a column that is mostly numbers."""
    is_number = _reads_as_number(column, ".") | _reads_as_number(column, ",")
    if is_number.sum() <= column.count() / 2:
        return
    row = (column.index_of(example) or 0) + 1
    raise InputError(
        "ambiguous_number",
        f"In column '{column.name}', '{example}' (row {row}) may have a decimal mark "
        "or a thousands separator. Save the file with decimal points and no thousands separators.",
    )
