"""Text columns as numbers, however the file writes its decimals."""

import polars as pl

from ..errors import InputError

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", ".", "-"]
_GROUPING_SPACES = "[ '\u2019\u00a0\u202f]"
_UNDECIDED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be either a thousand or one and a bit
_PADDED_OR_HUGE_ID = r"^(0\d+|\d{19,})$"


def _pattern(decimal: str) -> str:
    grouping = "," if decimal == "." else r"\."
    whole = rf"(\d+|[1-9]\d{{0,2}}(({grouping}|{_GROUPING_SPACES})\d{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


def with_numbers(table: pl.DataFrame, separator: str | None) -> pl.DataFrame:
    """Type each column from all its cells. A column with any other text stays text."""
    integers = {column.name: _cast(column, pl.Int64) for column in table}
    others = [column for column in table if integers[column.name] is None]
    marks = {column.name: _decimal_marks(column) for column in others}
    in_file = set().union(*marks.values())
    columns = []
    for column in table:
        if (typed := integers[column.name]) is None:
            typed = _decimals(column, marks[column.name] or in_file, separator)
        columns.append(column if column.str.contains(_PADDED_OR_HUGE_ID).any() and _is_whole(typed) else typed)
    return pl.DataFrame(columns)


def _is_whole(column: pl.Series) -> bool:
    return column.dtype.is_integer() or (column.dtype.is_float() and (column == column.floor()).all())


def _cast(column: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The column as `dtype`, if every cell is such a number or a mark for a missing one."""
    typed = column.cast(dtype, strict=False)
    failed = column.filter(typed.is_null()).drop_nulls()
    if len(failed) and (typed.null_count() == len(typed) or not failed.str.to_lowercase().is_in(_MISSING).all()):
        return None
    return typed


def _decimal_marks(column: pl.Series) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    point, comma = (column.str.contains(_pattern(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _decimals(column: pl.Series, marks: set[str], separator: str | None) -> pl.Series:
    undecided = column.filter(column.str.contains(_UNDECIDED))
    if len(marks) != 1 and len(undecided) and (separator == ";" or undecided.str.contains(",").any()):
        return _refuse_if_numeric(column, undecided[0])
    mark = "," if marks == {","} else "."
    if mark == "." and (typed := _cast(column, pl.Float64)) is not None:
        return typed.fill_nan(None)
    plain = column.str.replace_all(f"{_GROUPING_SPACES}|[{'.' if mark == ',' else ','}]", "").str.replace(",", ".")
    rewritten = plain.zip_with(column.str.contains(_pattern(mark)).fill_null(False), column)
    rewritten = rewritten.str.replace("^\u2212", "-")
    typed = _cast(rewritten, pl.Float64)
    return rewritten if typed is None else typed.fill_nan(None)


def _refuse_if_numeric(column: pl.Series, example: str) -> pl.Series:
    numeric = column.str.contains(_pattern(".")) | column.str.contains(_pattern(","))
    if numeric.sum() * 2 <= column.count():
        return column
    raise InputError(
        "ambiguous_number",
        f"In column '{column.name}', '{example}' (row {(column.index_of(example) or 0) + 1}) may have a decimal mark "
        "or a thousands separator. Save the file with decimal points and no thousands separators.",
    )
