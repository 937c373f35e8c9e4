"""The `tastemix` command."""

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
