"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Fit choice models and serve them.", no_args_is_help=True, pretty_exceptions_enable=False)

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on, at 127.0.0.1.")]
DataDir = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="Where datasets, jobs and models are kept.", show_default="./tastemix-data"),
]


@app.command()
def serve(port: Port = 8000, data_dir: DataDir = None) -> None:
    """Start the gateway and a worker, with nothing else to install."""
    from .servers import migrated, run_gateway, supervised_worker

    settings = migrated(data_dir)
    with supervised_worker(settings):
        run_gateway(settings, port)


@app.command()
def gateway(port: Port = 8000, data_dir: DataDir = None) -> None:
    """Start only the gateway."""
    from .servers import migrated, run_gateway

    run_gateway(migrated(data_dir), port)


@app.command()
def worker(data_dir: DataDir = None) -> None:
    """Start only a worker."""
    from ..worker.main import run_worker
    from .servers import migrated

    run_worker(migrated(data_dir))
