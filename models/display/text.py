"""Figures, tables and pages as people read them, in a terminal or a notebook."""

import html
import math
from pathlib import Path
from typing import Any

import polars as pl
from rich.cells import cell_len

from ..errors import DOUBTS
from .frames import Json, answer_frame


class Text(str):
    """Shows in a notebook as it prints."""

    __repr__ = str.__str__


class Html(str):
    """A self-contained page. It shows in a notebook."""

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self, encoding="utf-8")

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="width: 100%; height: 50rem; border: 0"></iframe>'

    def __repr__(self) -> str:
        return "<an HTML report; keep it with .save(path)>"


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "\N{EN DASH}"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def printable(text: Any) -> str:
    """Users' text must not steer a terminal."""
    return "".join(one if one.isprintable() or one == "\n" else repr(one)[1:-1] for one in str(text))


def text_table(frame: pl.DataFrame, digits: int = 4) -> str:
    """Nothing is cut or wrapped, since half a number misleads."""
    columns = []
    for column in frame:
        numeric = column.dtype.is_numeric()
        cells = [
            number(cell, digits)
            if column.dtype.is_float()
            else ""
            if cell is None
            else printable(cell).replace("\n", " ")
            for cell in column
        ]
        cells = [printable(column.name.replace("_", " ")), *cells]
        width = max(map(cell_len, cells))
        columns.append([cell.rjust(width) if numeric else cell + " " * (width - cell_len(cell)) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def summary(manifest: Json, tastes: Json | None) -> Text:
    """`tastes` is the model's answer to `/coefficients`, if there is one to show."""
    train, warnings = manifest["metrics"]["train"], manifest["warnings"]
    heading = f"{manifest['spec']['model']['family']}: {train['choices']:,} choices by {train['people']:,} people"
    blocks = [
        f"{heading}. NOT A CLEAN FIT: see the warnings." if any(one["code"] in DOUBTS for one in warnings) else heading
    ]
    if manifest["parameters"]:
        blocks.append(_estimates(manifest["parameters"]))
    if tastes and any(one["histogram"] for one in tastes["coefficients"].values()):
        spreads = answer_frame("coefficients", tastes).select(
            "coefficient", "median", "mean", "sd", "p05", "p95", "share_positive"
        )
        blocks.append(f"The {tastes['kind'].replace('_', ' ')} across people\n{text_table(spreads, 3)}")
    shown = ("choices", "log_likelihood", "marginal_log_likelihood", "rho_squared", "accuracy")
    parts = [{"part": part} | {name: one[name] for name in shown} for part, one in manifest["metrics"].items()]
    likelihoods = pl.col("^.*log_likelihood$").map_elements(lambda value: f"{value:,.2f}", pl.String)
    blocks.append(text_table(pl.DataFrame(parts).with_columns(likelihoods), 3))
    if (search := manifest["diagnostics"])["starts"] > 1:
        blocks.append(f"{search['starts_at_best']} of {search['starts']} starts reached this optimum.")
    if manifest["calibration"]:
        offsets = manifest["calibration"]["offsets"]
        blocks.append(
            "Calibrated since the fit\n"
            + text_table(pl.DataFrame({"alternative": [*offsets], "offset": [*offsets.values()]}))
        )
    return Text("\n\n".join([*blocks, *(f"Warning: {printable(one['detail'])}" for one in warnings)]))


def _estimates(parameters: Json) -> str:
    """With the safest kind of error that the fit has."""
    kinds = {"cluster_std_error": "clustered error", "robust_std_error": "robust error", "std_error": "standard error"}
    kind = next((kind for kind in kinds if any(one[kind] for one in parameters.values())), "std_error")
    rows = [
        (name, one["estimate"], one[kind], one["estimate"] / one[kind] if one[kind] else None, one["note"])
        for name, one in parameters.items()
    ]
    schema = {"parameter": pl.String, "estimate": pl.Float64, kinds[kind]: pl.Float64, "z": pl.Float64, "": pl.String}
    return text_table(pl.DataFrame(rows, schema, orient="row"))
