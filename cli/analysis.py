"""These commands lead from a file to an answer. Each imports what it needs as it runs, so `--help` is instant."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ..models.errors import DOUBTS, InputError
from .options import (
    AsJson,
    Attribute,
    Cost,
    Data,
    Filter,
    Level,
    ModelName,
    Replace,
    Scale,
    Server,
    SpecFile,
    TableFile,
)
from .outcome import MISTAKE, NOT_CLEAN, as_typed, given, refuse_to_overwrite, reporting, say, say_json

commands = Typer()

_SHOWN_TASKS = 20
_SHOWN_ALTERNATIVES = 20
_OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet"}


def _backend(server: str | None) -> Any:
    from .backends import backend

    return backend(server)


def _model_name(spec: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", spec.stem).strip("_.-")
    return name or "model"


def _warn(notices: list[dict[str, str]]) -> None:
    for notice in notices:
        say(f"Warning: {notice['detail']}", aside=True)


def _doubts(warnings: list[dict[str, str]]) -> list[dict[str, str]]:
    """Keep the warnings that a fit is not to be trusted."""
    return [warning for warning in warnings if warning["code"] in DOUBTS]


def _show_check(checked: dict[str, Any]) -> None:
    for error in checked["errors"]:
        say(f"Error: {error['detail']}", aside=True)
    _warn(checked["warnings"])
    if checked["ok"]:
        shown = list(checked["choices"].items())[:_SHOWN_ALTERNATIVES]
        counts = ", ".join(f"{name} {count:,}" for name, count in shown)
        say(f"The spec fits the table: {checked['tasks']:,} choices by {checked['people']:,} people ({counts}).")


def _attribute_options(time: str | None, cost: str | None) -> list[str]:
    """Return the options that a report needs to find attributes that are not called time and cost."""
    if not (time and cost):
        return []
    options = []
    if time != "time":
        options += ["--attribute", time]
    if cost != "cost":
        options += ["--cost", cost]
    return options


@commands.command()
def init(
    file: TableFile,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .yaml or .json file.", show_default="FILE's name, here")
    ] = None,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Draft a spec from a table, for you to check and edit."""
    from .. import models

    with reporting(as_json):
        if out is None:
            stem = file.name.partition(".")[0] or "spec"
            out = Path(f"{stem}.yaml")
        _check_output_path(out, file, replace)
        table = models.read_table(file)
        draft = models.draft(table)
        written = json.dumps(draft.spec, indent=2) + "\n" if out.suffix.lower() == ".json" else draft.yaml()
        out.write_text(written, encoding="utf-8")
        checked = models.check(table, draft.spec).model_dump(mode="json")
        if as_json:
            say_json({"path": str(out), "spec": draft.spec, "notes": draft.notes, "check": checked})
            return
        layout = draft.spec["data"].get("layout", "wide")
        say(f"Wrote {out}, a draft for a {layout} table. Read it before you fit.")
        for field, note in draft.notes.items():
            say(f"Check data.{field}: {note}")
        _show_check(checked)
        say(f"Next: {as_typed('tastemix', 'fit', str(file), str(out))}")
        folder = f"{_model_name(out)}-model"
        options = _attribute_options(draft.attribute_like("time"), draft.attribute_like("cost"))
        say(f"Then: {as_typed('tastemix', 'report', folder, *options)}")


@commands.command()
def check(file: TableFile, spec: SpecFile, server: Server = None, as_json: AsJson = False) -> None:
    """Find every mistake in a table and its spec, without fitting."""
    with reporting(as_json):
        checked = _backend(server).check(file, spec)
        if as_json:
            say_json(checked)
        else:
            _show_check(checked)
    sys.exit(0 if checked["ok"] else MISTAKE)


@commands.command()
def fit(
    file: TableFile,
    spec: SpecFile,
    name: Annotated[
        str | None,
        Option(help="The folder to write or, with --server, the model's name.", show_default="SPEC-model; SPEC"),
    ] = None,
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model and keep it."""
    with reporting(as_json):
        backend = _backend(server)
        if not name:
            name = _model_name(spec) if server else f"{_model_name(spec)}-model"
        model = backend.fit(file, spec, name, replace)
        manifest = backend.describe(model)
        if as_json:
            say_json(manifest)
        else:
            say(f"{backend.summary(model)}\n\nSaved as {model}.")
    sys.exit(NOT_CLEAN if _doubts(manifest["warnings"]) else 0)


@commands.command()
def compare(
    file: TableFile,
    spec: SpecFile,
    family: Annotated[list[str] | None, Option(help="Give it once for each.", show_default="MNL to the hybrid")] = None,
    attribute: Attribute = None,
    cost: Cost = None,
    scale: Scale = 1.0,
    level: Level = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Also write the report, as HTML.")] = None,
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Fit several families on one split, and set their conclusions side by side."""
    from ..models.spec.files import read_spec

    with reporting(as_json):
        if out:
            _check_report_path(out, replace)
        written = read_spec(spec).get("model") or {}
        models = {}
        for name in family or []:
            models[name] = written if written.get("family") == name else {"family": name}
        options = given(attribute=attribute, cost=cost, scale=scale, level=level, models=models)
        comparison, report = _backend(server).compare(file, spec, options)
        if out:
            report.save(out)
        if as_json:
            say_json(comparison)
        else:
            _show_comparison(comparison)


def _show_comparison(comparison: dict[str, Any]) -> None:
    from ..models.display.frames import comparison_frame
    from ..models.display.text import text_table

    frame = comparison_frame(comparison)
    say(text_table(frame.select(name for name in frame.columns if "elasticity" not in name.lower())))
    best = comparison["best"]
    level = 100 * comparison.get("level", 0.9)  # An older server sends none.
    say(f"\nThe best on test people is {best}. Gains are over {comparison['baseline']}, with {level:g}% intervals.")
    for label, reason in comparison["failures"].items():
        say(f"Warning: {label} failed: {reason}", aside=True)
    _warn(comparison["flags"])
    for label, model in comparison["models"].items():
        for doubt in _doubts(model["warnings"]):
            say(f"Warning: {label}: {doubt['detail']}", aside=True)


@commands.command()
def predict(
    model: ModelName,
    file: TableFile,
    out: Annotated[Path | None, Option("--out", "-o", help="Write every task to a .csv or .parquet file.")] = None,
    filter: Filter = None,
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Choice probabilities and logsums for each task of a table."""
    from ..models.display.text import text_table
    from ..models.files.writing import WRITERS

    with reporting(as_json):
        if out and out.suffix.lower() not in _OUTPUT_FORMATS:
            raise InputError("invalid_field", "--out must end in .csv or .parquet.")
        if out:
            _check_output_path(out, file, replace)
        frame = _backend(server).predict(model, file, given(filter=filter))
        if out:
            write = WRITERS[_OUTPUT_FORMATS[out.suffix.lower()]]
            with out.open("wb") as target:
                write([frame], target)
            if as_json:
                say_json({"path": str(out), "rows": frame.height})
            else:
                say(f"Wrote {frame.height:,} rows to {out}.")
        elif as_json:
            sys.stdout.write(frame.write_json() + "\n")
        else:
            say(text_table(frame.head(_SHOWN_TASKS), digits=3))
            if frame.height > _SHOWN_TASKS:
                say(f"... and {frame.height - _SHOWN_TASKS:,} more. For them all, give --out or --json.")


@commands.command()
def vot(
    model: ModelName,
    data: Data = None,
    attribute: Attribute = None,
    cost: Cost = None,
    cost_of: Annotated[str | None, Option(help="Take the value of money from this alternative.")] = None,
    scale: Scale = 1.0,
    by: Annotated[list[str] | None, Option(help="A column or an expression to answer by.")] = None,
    filter: Filter = None,
    weight: Annotated[str | None, Option(help="An expression.")] = None,
    uncertainty: Annotated[bool, Option("--uncertainty", help="Give intervals.")] = False,
    level: Level = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """How the value of time is spread over people."""
    with reporting(as_json):
        options = given(
            attribute=attribute, cost=cost, cost_of=cost_of, by=by, filter=filter, weight=weight, level=level
        )
        answer = _backend(server).vot(model, data, options | {"scale": scale, "uncertainty": uncertainty})
        if as_json:
            say_json(answer)
        else:
            _show_vot(answer)


def _show_vot(answer: dict[str, Any]) -> None:
    from ..models.display.frames import answer_frame
    from ..models.display.text import printable, text_table

    whole_population = answer | {"segments": []}
    frames = [answer_frame("vot", whole_population)]
    if answer["segments"]:
        frames.append(answer_frame("vot", answer))
    blocks = [text_table(frame.drop("sd", "p25", "p75", "weight"), digits=3) for frame in frames]
    blocks += [answer["method"], answer["uncertainty"]]
    if answer.get("weighted_by"):
        blocks.append(f"Tasks are weighted by {printable(answer['weighted_by'])}.")
    blocks += dict.fromkeys(answer["overall"].get("why_no_interval", {}).values())
    say("\n\n".join(block for block in blocks if block))
    _warn(answer["warnings"])


@commands.command()
def report(
    model: ModelName,
    out: Annotated[Path, Option("--out", "-o")] = Path("report.html"),
    data: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The training data, if it has moved.")
    ] = None,
    attribute: Attribute = None,
    cost: Cost = None,
    scale: Scale = 1.0,
    level: Level = None,
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page with a model's estimates, tastes, value of time and elasticities."""
    with reporting(as_json):
        _check_report_path(out, replace)
        page = _backend(server).report(model, data, given(attribute=attribute, cost=cost, scale=scale, level=level))
        page.save(out)
        if as_json:
            say_json({"path": str(out)})
        else:
            say(f"Wrote {out}.")


def _check_output_path(out: Path, table: Path, replace: bool) -> None:
    """Refuse to overwrite the table that is being read, even with --replace."""
    refuse_to_overwrite(out, replace and out.resolve() != table.resolve())


def _check_report_path(out: Path, replace: bool) -> None:
    refuse_to_overwrite(out, replace)
    if not out.resolve().parent.is_dir():
        raise InputError("invalid_field", f"There is no folder {out.parent}.")
