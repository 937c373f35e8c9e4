"""These commands run the service."""

import sys
from datetime import UTC, datetime
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from .options import AsJson, DataDir, Host, Port, Processes
from .outcome import given, reporting, say, say_json

commands = Typer()
keys = Typer(
    help="Make, list and revoke API keys. Once one has been made, every caller needs one.", no_args_is_help=True
)
commands.add_typer(keys, name="keys")

KeyName = Annotated[str, Argument(help="Who or what uses it.")]


@commands.command()
def serve(port: Port = 8000, data_dir: DataDir = None, host: Host = None, processes: Processes = None) -> None:
    """Start the gateway and a worker, with nothing else to install."""
    from ..worker.supervisor import supervised_worker
    from .servers import may_listen, migrated, run_gateway

    services = migrated(**given(data_dir=data_dir, host=host, processes=processes))
    settings = may_listen(services)
    with supervised_worker(services):
        run_gateway(settings, port)


@commands.command()
def gateway(port: Port = 8000, data_dir: DataDir = None, host: Host = None, processes: Processes = None) -> None:
    """Start only the gateway."""
    from .servers import may_listen, migrated, run_gateway

    services = migrated(**given(data_dir=data_dir, host=host, processes=processes))
    run_gateway(may_listen(services), port)


@commands.command()
def worker(data_dir: DataDir = None) -> None:
    """Start only a worker."""
    from ..worker.main import run_worker
    from ..worker.starting import StartError
    from .servers import migrated

    services = migrated(**given(data_dir=data_dir))
    try:
        run_worker(services.settings)
    except StartError as error:
        sys.exit(str(error))


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Create the database's tables, or bring them up to date."""
    from .servers import migrated

    migrated(**given(data_dir=data_dir))


@keys.command("create")
def create_key(
    name: KeyName,
    scope: Annotated[Literal["query", "full"], Option(help="A query key can only ask models questions.")] = "query",
    data_dir: DataDir = None,
) -> None:
    """Print a new key. Only its hash is kept, so it cannot be shown again."""
    from .servers import migrated

    with reporting():
        services = migrated(**given(data_dir=data_dir))
        say(services.keys.create(name, scope))


@keys.command("list")
def list_keys(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """The keys that work."""
    from .servers import migrated

    services = migrated(**given(data_dir=data_dir))
    rows = []
    for key in services.keys.all():
        if key.revoked_at is None:
            created = datetime.fromtimestamp(key.created_at, UTC)
            rows.append({"name": key.name, "scope": key.scope, "created": f"{created:%F}"})
    if as_json:
        say_json(rows)
    elif rows:
        say("\n".join("  ".join(row.values()) for row in rows))
    else:
        say("None.")


@keys.command("revoke")
def revoke_key(name: KeyName, data_dir: DataDir = None) -> None:
    """Gateways stop taking it within a second."""
    from .servers import migrated

    with reporting():
        services = migrated(**given(data_dir=data_dir))
        services.keys.revoke(name)
