"""Write figures, tables and pages as people read them, in a terminal or a notebook."""

import html
import math
from pathlib import Path
from typing import Any

import polars as pl
from rich.cells import cell_len

from ..errors import DOUBTS
from .frames import Json, answer_frame

MISSING = "\N{EN DASH}"

# Numbers outside this range are written with an exponent.
_SMALLEST_PLAIN = 1e-4
_LARGEST_PLAIN = 1e12

_TEST = ("z", "p_value")

# The kinds of standard error, from the safest to the least safe.
_ERROR_HEADINGS = {
    "cluster_std_error": "clustered error",
    "robust_std_error": "robust error",
    "std_error": "standard error",
}


class Text(str):
    """Text that shows in a notebook as it prints."""

    __repr__ = str.__str__


class Html(str):
    """A self-contained page that shows in a notebook."""

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self, encoding="utf-8")

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="width: 100%; height: 50rem; border: 0"></iframe>'

    def __repr__(self) -> str:
        return "<an HTML report; keep it with .save(path)>"


def number(value: float | None, digits: int = 3) -> str:
    """Write a number to `digits` significant digits. One in the plain range keeps every digit before the point."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"  # A negative zero loses its sign.
    if not _SMALLEST_PLAIN <= abs(value) < _LARGEST_PLAIN:
        return f"{value:.{digits}g}"
    exponent = math.floor(math.log10(abs(value)))
    decimals = max(digits - 1 - exponent, 0)
    return f"{value:,.{decimals}f}"


def printable(text: Any) -> str:
    """Escape control characters, so that users' text cannot steer a terminal."""
    return "".join(map(_escaped, str(text)))


def _escaped(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return repr(character).strip("'")


def text_table(frame: pl.DataFrame, digits: int = 4) -> str:
    """Write a frame in aligned columns. Nothing is cut or wrapped, since half a number misleads."""
    columns = [_aligned_column(column, digits) for column in frame]
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join(lines)


def _aligned_column(column: pl.Series, digits: int) -> list[str]:
    """Return the heading and the cells at one width, with numbers to the right and text to the left."""
    cells = [printable(column.name.replace("_", " "))]
    if column.dtype.is_float():
        cells += [number(value, digits) for value in column]
    else:
        cells += [_on_one_line(value) for value in column]

    width = max(map(cell_len, cells))  # Some letters take two places on a terminal.
    if column.dtype.is_numeric():
        return [cell.rjust(width) for cell in cells]
    return [cell + " " * (width - cell_len(cell)) for cell in cells]


def _on_one_line(value: Any) -> str:
    if value is None:
        return ""
    return printable(value).replace("\n", " ")


def summary(manifest: Json, tastes: Json | None) -> Text:
    """Describe a fit. `tastes` is the model's answer to `/coefficients`, if there is one to show."""
    blocks = [_heading(manifest)]
    if manifest["parameters"]:
        blocks.append(_estimates(manifest["parameters"]))
    if cost := manifest["spec"]["model"].get("wtp_space"):
        blocks.append(wtp_space_note(printable(cost)))
    if manifest.get("nests"):
        blocks.append(text_table(nests_frame(manifest["nests"]), digits=3))
    if tastes and any(spread["histogram"] for spread in tastes["coefficients"].values()):
        blocks.append(_spreads(tastes))
    blocks.append(_metrics(manifest["metrics"]))

    diagnostics = manifest["diagnostics"]
    if diagnostics.get("simulation_error"):  # An older server sends none.
        blocks.append(simulation_error(diagnostics["simulation_error"], diagnostics["draws"]))
    if diagnostics["starts"] > 1:
        blocks.append(f"{diagnostics['starts_at_best']} of {diagnostics['starts']} starts reached this optimum.")
    if manifest["calibration"]:
        blocks.append(_offsets(manifest["calibration"]["offsets"]))
    for warning in manifest["warnings"]:
        blocks.append(f"Warning: {printable(warning['detail'])}")
    return Text("\n\n".join(blocks))


def wtp_space_note(cost: str) -> str:
    return (
        f"In willingness-to-pay space, these estimates are in money, the unit of the term of {cost}. That coefficient "
        "itself is in utility."
    )


def simulation_error(error: Json, draws: int) -> str:
    return (
        f"Simulation error on {draws:,} draws is about {error['log_likelihood']:,.2f} in the "
        f"log-likelihood, {error['estimates']:.2f} standard errors in the estimates and {error['std_errors']:.0%} of "
        "their errors."
    )


def _heading(manifest: Json) -> str:
    family = manifest["spec"]["model"]["family"]
    train = manifest["metrics"]["train"]
    heading = f"{family}: {train['choices']:,} choices by {train['people']:,} people"
    if any(warning["code"] in DOUBTS for warning in manifest["warnings"]):
        return f"{heading}. NOT A CLEAN FIT: see the warnings."
    return heading


def _estimates(parameters: Json) -> str:
    kind = _safest_error(parameters)
    rows = []
    for name, parameter in parameters.items():
        estimate = parameter["estimate"]
        error = parameter[kind]
        z = estimate / error if error else None
        rows.append((name, estimate, error, z, parameter["note"]))
    schema = {
        "parameter": pl.String,
        "estimate": pl.Float64,
        _ERROR_HEADINGS[kind]: pl.Float64,
        "z": pl.Float64,
        "": pl.String,  # The notes have no heading.
    }
    return text_table(pl.DataFrame(rows, schema, orient="row"))


def nests_frame(nests: Json) -> pl.DataFrame:
    """Tabulate each lambda with its two tests."""
    rows = []
    for name, nest in nests.items():
        tests = [(nest[test] or {}).get(figure) for test in ("against_one", "against_parent") for figure in _TEST]
        rows.append((name, nest["parent"], nest["estimate"], *tests))
    figures = ["lambda", "z against 1", "p", "z against parent", "p "]
    return pl.DataFrame(
        rows, {"nest": pl.String, "parent": pl.String} | dict.fromkeys(figures, pl.Float64), orient="row"
    )


def _safest_error(parameters: Json) -> str:
    """Name the safest kind of standard error that the fit has."""
    for kind in _ERROR_HEADINGS:
        if any(parameter[kind] for parameter in parameters.values()):
            return kind
    return "std_error"


def _spreads(tastes: Json) -> str:
    frame = answer_frame("coefficients", tastes)
    frame = frame.select("coefficient", "median", "mean", "sd", "p05", "p95", "share_positive")
    kind = tastes["kind"].replace("_", " ")
    return f"The {kind} across people, in utility\n{text_table(frame, digits=3)}"


def _metrics(metrics_by_part: Json) -> str:
    shown = ("choices", "log_likelihood", "marginal_log_likelihood", "rho_squared", "accuracy")
    rows = [{"part": part} | {name: metrics[name] for name in shown} for part, metrics in metrics_by_part.items()]
    # Log-likelihoods are compared by their differences, so they keep two decimals however large they are.
    log_likelihoods = pl.col("^.*log_likelihood$").map_elements(lambda value: f"{value:,.2f}", pl.String)
    return text_table(pl.DataFrame(rows).with_columns(log_likelihoods), digits=3)


def _offsets(offsets: dict[str, float]) -> str:
    frame = pl.DataFrame({"alternative": list(offsets), "offset": list(offsets.values())})
    return f"Calibrated since the fit\n{text_table(frame)}"
