"""These commands list what a service holds."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ..models.errors import InputError
from .options import AsJson, Server
from .outcome import reporting, say, say_json

commands = Typer()

Limit = Annotated[int, Option(min=1, help="How many to list.")]

_JOB_COLUMNS = ["id", "kind", "name", "status", "progress", "model", "created_at", "stage"]
_MODEL_COLUMNS = ["model", "family", "aliases", "created_at"]


def _show(items: list[dict[str, Any]], columns: list[str], as_json: bool) -> None:
    if as_json:
        say_json(items)
        return

    import polars as pl

    from ..models.display.text import text_table

    if not items:
        say("None.")
        return
    cells = {column: [_cell(column, item[column]) for item in items] for column in columns}
    say(text_table(pl.DataFrame(cells)))


def _cell(column: str, value: Any) -> str | None:
    if column == "created_at":
        return f"{datetime.fromisoformat(value):%Y-%m-%d %H:%M:%S} UTC"
    if isinstance(value, float):
        return f"{value:.0%}"
    if isinstance(value, list):
        return ", ".join(value)
    return value


def _show_job(job: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(job)
        return
    _show([job], _JOB_COLUMNS, as_json=False)
    if job["error"]:
        say(job["error"]["detail"])


@commands.command()
def jobs(
    id: Annotated[str | None, Argument(help="Show only this job.")] = None,
    cancel: Annotated[bool, Option("--cancel", help="Cancel it.")] = False,
    wait: Annotated[bool, Option("--wait", help="Wait until it ends.")] = False,
    status: Annotated[str | None, Option(help="queued, running, succeeded, failed or cancelled.")] = None,
    limit: Limit = 20,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs of a service, by default the one at localhost:8000. Or follow or cancel one."""
    from ..client import Client

    with reporting(as_json), Client(server) as client:
        if not id:
            if cancel or wait:
                raise InputError("invalid_field", "Give the id of the job.")
            newest = list(islice(client.listed("/jobs", status=status), limit))
            _show(newest, _JOB_COLUMNS, as_json)
        elif cancel:
            _show_job(client.cancel(id), as_json)
        elif wait:
            _show_job(client.wait(id), as_json)
        else:
            _show_job(client.job(id), as_json)


@commands.command()
def models(
    ref: Annotated[str | None, Argument(help="Show this model's summary.")] = None,
    alias: Annotated[str | None, Option(help="Point this alias to it.")] = None,
    limit: Limit = 100,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List the models of a service, by default the one at localhost:8000. Or show one, or give it an alias."""
    from ..client import Client

    with reporting(as_json), Client(server) as client:
        if ref:
            model = client.model(ref)
            if alias:
                model.set_alias(alias)
            if as_json:
                say_json(model.describe())
            elif alias:
                say(f"{alias} points to {ref}.")
            else:
                say(model.summary())
            return
        if alias:
            raise InputError("invalid_field", "Give the version that the alias should point to, such as name:3.")
        versions = list(islice(client.listed("/models"), limit))
        _show(versions, _MODEL_COLUMNS, as_json)
