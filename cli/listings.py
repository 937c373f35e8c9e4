"""What a service holds."""

from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ..models.errors import InputError
from .options import AsJson, Server
from .outcome import reporting, say, say_json

commands = Typer()

Limit = Annotated[int, Option(min=1, help="How many to list.")]


def _show(items: list[dict[str, Any]], columns: list[str]) -> None:
    import polars as pl

    from ..models.display.text import text_table

    def cell(value: Any) -> str:
        return f"{value:.0%}" if isinstance(value, float) else ", ".join(value) if isinstance(value, list) else value

    rows = [item | {"created_at": item["created_at"][:19].replace("T", " ") + " UTC"} for item in items]
    say(text_table(pl.DataFrame({name: [cell(row[name]) for row in rows] for name in columns})) if rows else "None.")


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
        if id:
            found = [client.cancel(id) if cancel else client.wait(id) if wait else client.job(id)]
        elif cancel or wait:
            raise InputError("invalid_field", "Give the id of the job.")
        else:
            found = list(islice(client.listed("/jobs", status=status), limit))
        if as_json:
            say_json(found[0] if id else found)
            return
        _show(found, ["id", "kind", "name", "status", "progress", "model", "created_at", "stage"])
        if id and found[0]["error"]:
            say(found[0]["error"]["detail"])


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
            else:
                say(f"{alias} points to {ref}." if alias else model.summary())
            return
        if alias:
            raise InputError("invalid_field", "Give the version that the alias should point to, such as name:3.")
        found = list(islice(client.listed("/models"), limit))
        say_json(found) if as_json else _show(found, ["model", "family", "aliases", "created_at"])
