"""Print a command's results and errors, and choose its exit code."""

import json
import shlex
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from ..models.errors import FitError, InputError, TastemixError, TastemixWarning

MISTAKE = 1  # Typer takes 2, for a wrong command line.
NOT_CLEAN = 3
UNAVAILABLE = 4
_MISTAKE_STATUSES = (404, 409, 413, 422)
EXIT_CODES = (
    "Exit codes: 0 done; 1 a mistake in the table, the spec or the question; 2 a wrong command line; "
    "3 the fit failed or is not to be trusted; 4 the service or a file could not be used."
)


def say(text: Any, aside: bool = False) -> None:
    """An aside goes to standard error, so that it never mixes with a result."""
    from ..models.display.text import printable

    typer.echo(printable(text), err=aside)


def say_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def as_typed(*words: str) -> str:
    """Write a command with the quotes that this platform's shell reads."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def refuse_to_overwrite(path: Path, replace: bool) -> None:
    if path.exists() and not replace:
        raise InputError("exists", f"{path} exists. Give another name, or --replace.")


def given(**options: Any) -> dict[str, Any]:
    """Keep the options that the user gave."""
    return {name: value for name, value in options.items() if value not in (None, [])}


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}", aside=True)


@contextmanager
def reporting(as_json: bool = False) -> Iterator[None]:
    """Turn warnings into asides, and an error into its message and exit code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", TastemixWarning)
            warnings.showwarning = _show_warning
            yield
    except BrokenPipeError:
        raise
    except (TastemixError, OSError) as cause:
        error = cause if isinstance(cause, TastemixError) else TastemixError("file_error", str(cause))
        if as_json:
            say_json({"code": error.code, "detail": error.detail})
        say(f"Error: {error.detail}", aside=True)
        sys.exit(_exit_code(error))


def _exit_code(error: TastemixError) -> int:
    if isinstance(error, InputError) or getattr(error, "status", None) in _MISTAKE_STATUSES:
        return MISTAKE
    if isinstance(error, FitError):
        return NOT_CLEAN
    return UNAVAILABLE
