"""The `tastemix` command."""

import atexit
import gc
import io
import sys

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


def _print_any_text() -> None:
    """A file or a pipe gets UTF-8 on every platform. A terminal shows an escape for a letter that it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def main() -> None:
    _print_any_text()
    # Collecting garbage among the libraries, as they load and again at exit, would take a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app()
