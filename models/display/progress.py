"""Show a progress bar on a terminal or in a notebook. Where output goes to a file, it shows nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Listener = Callable[[float, str], None]  # A listener is told the share of the work that is done, and the stage.


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Listener]:
    console = Console(stderr=True)
    columns = [BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)]
    shown = wanted and (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, disable=not shown, refresh_per_second=4) as progress:
        bar = progress.add_task("starting", total=1)

        def show(share: float, stage: str) -> None:
            progress.update(bar, completed=share, description=stage)

        yield show
