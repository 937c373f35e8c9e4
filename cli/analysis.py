"""From a file to an answer. Each command imports what it needs when it runs, so that `--help` is instant."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ..models.errors import DOUBTS, InputError
from .options import AsJson, Attribute, Cost, Data, Filter, ModelName, Replace, Scale, Server, SpecFile, TableFile
from .outcome import MISTAKE, NOT_CLEAN, as_typed, given, refuse_to_overwrite, reporting, say, say_json

commands = Typer()

_SHOWN_TASKS = 20
_OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet"}


def _backend(server: str | None) -> Any:
    from .backends import backend

    return backend(server)


def _model_name(spec: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", spec.stem).strip("_.-") or "model"


def _warn(notices: list[dict[str, str]]) -> None:
    for notice in notices:
        say(f"Warning: {notice['detail']}", aside=True)


def _show_check(found: dict[str, Any]) -> None:
    for error in found["errors"]:
        say(f"Error: {error['detail']}", aside=True)
    _warn(found["warnings"])
    if found["ok"]:
        counts = ", ".join(f"{name} {count:,}" for name, count in list(found["choices"].items())[:_SHOWN_TASKS])
        say(f"The spec fits the table: {found['tasks']:,} choices by {found['people']:,} people ({counts}).")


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
        out = out or Path(f"{file.name.partition('.')[0] or 'spec'}.yaml")
        refuse_to_overwrite(out, replace and out.resolve() != file.resolve())
        table = models.read_table(file)
        draft = models.draft(table)
        written = json.dumps(draft.spec, indent=2) + "\n" if out.suffix.lower() == ".json" else draft.yaml()
        out.write_text(written, encoding="utf-8")
        found = models.check(table, draft.spec).model_dump(mode="json")
        if as_json:
            say_json({"path": str(out), "spec": draft.spec, "notes": draft.notes, "check": found})
            return
        say(f"Wrote {out}, a draft for a {draft.spec['data'].get('layout', 'wide')} table. Read it before you fit.")
        for field, note in draft.notes.items():
            say(f"Check data.{field}: {note}")
        _show_check(found)
        say(f"Next: {as_typed('tastemix', 'fit', str(file), str(out))}")
        time, cost = draft.attribute_like("time"), draft.attribute_like("cost")
        names = ["--attribute", time] * (time != "time") + ["--cost", cost] * (cost != "cost") if time and cost else []
        say(f"Then: {as_typed('tastemix', 'report', f'{_model_name(out)}-model', *names)}")


@commands.command()
def check(file: TableFile, spec: SpecFile, server: Server = None, as_json: AsJson = False) -> None:
    """Find every mistake in a table and its spec, without fitting."""
    with reporting(as_json):
        found = _backend(server).check(file, spec)
        say_json(found) if as_json else _show_check(found)
    sys.exit(0 if found["ok"] else MISTAKE)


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
        model = backend.fit(file, spec, name or _model_name(spec) + ("" if server else "-model"), replace)
        manifest = backend.describe(model)
        say_json(manifest) if as_json else say(f"{backend.summary(model)}\n\nSaved as {model}.")
    sys.exit(NOT_CLEAN if any(one["code"] in DOUBTS for one in manifest["warnings"]) else 0)


@commands.command()
def compare(
    file: TableFile,
    spec: SpecFile,
    family: Annotated[list[str] | None, Option(help="Give it once for each.", show_default="MNL to the hybrid")] = None,
    attribute: Attribute = None,
    cost: Cost = None,
    scale: Scale = 1.0,
    out: Annotated[Path | None, Option("--out", "-o", help="Also write the report, as HTML.")] = None,
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Fit several families on one split, and set their conclusions side by side."""
    from ..models.display.frames import comparison_frame
    from ..models.display.text import text_table
    from ..models.spec.files import read_spec

    with reporting(as_json):
        if out:
            _check_report_path(out, replace)
        own = read_spec(spec).get("model") or {}
        models = {name: own if own.get("family") == name else {"family": name} for name in family or []}
        options = given(attribute=attribute, cost=cost, scale=scale, models=models)
        found, report = _backend(server).compare(file, spec, options)
        if out:
            report.save(out)
        if as_json:
            say_json(found)
            return
        frame = comparison_frame(found)
        say(text_table(frame.select(name for name in frame.columns if "elasticity" not in name.lower())))
        say(f"\nThe best on test people is {found['best']}. Gains are over {found['baseline']}, with 90% intervals.")
        _warn([{"detail": f"{label} failed: {reason}"} for label, reason in found["failures"].items()] + found["flags"])
        for label, model in found["models"].items():
            _warn([{"detail": f"{label}: {one['detail']}"} for one in model["warnings"] if one["code"] in DOUBTS])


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
            refuse_to_overwrite(out, replace and out.resolve() != file.resolve())
        frame = _backend(server).predict(model, file, given(filter=filter))
        if out:
            with out.open("wb") as target:
                WRITERS[_OUTPUT_FORMATS[out.suffix.lower()]]([frame], target)
            say_json({"path": str(out), "rows": frame.height}) if as_json else say(
                f"Wrote {frame.height:,} rows to {out}."
            )
        elif as_json:
            sys.stdout.write(frame.write_json() + "\n")
        else:
            say(text_table(frame.head(_SHOWN_TASKS), 3))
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
    uncertainty: Annotated[bool, Option("--uncertainty", help="Give 90% intervals.")] = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """How the value of time is spread over people."""
    from ..models.display.frames import answer_frame
    from ..models.display.text import text_table

    with reporting(as_json):
        options = given(attribute=attribute, cost=cost, cost_of=cost_of, by=by, filter=filter, weight=weight)
        answer = _backend(server).vot(model, data, options | {"scale": scale, "uncertainty": uncertainty})
        if as_json:
            say_json(answer)
            return
        tables = [answer | {"segments": []}, *[answer] * bool(answer["segments"])]
        blocks = [text_table(answer_frame("vot", one).drop("sd", "p25", "p75", "weight"), 3) for one in tables]
        say("\n\n".join(text for text in [*blocks, answer["method"], answer["uncertainty"]] if text))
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
    replace: Replace = False,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page with a model's estimates, tastes, value of time and elasticities."""
    with reporting(as_json):
        _check_report_path(out, replace)
        _backend(server).report(model, data, given(attribute=attribute, cost=cost, scale=scale)).save(out)
        say_json({"path": str(out)}) if as_json else say(f"Wrote {out}.")


def _check_report_path(out: Path, replace: bool) -> None:
    refuse_to_overwrite(out, replace)
    if not out.resolve().parent.is_dir():
        raise InputError("invalid_field", f"There is no folder {out.parent}.")
