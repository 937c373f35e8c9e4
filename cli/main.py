"""The `tastemix` command."""

import atexit
import gc

import typer

from . import analysis, listings, operations
from .outcome import EXIT_CODES

app = typer.Typer(
    help="Fit choice models and serve them. Start with: tastemix init FILE",
    epilog=EXIT_CODES,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)
for group in (analysis, listings, operations):
    app.add_typer(group.commands)


def main() -> None:
    """Collecting garbage among the libraries, as they load and again at exit, took a third of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app()
