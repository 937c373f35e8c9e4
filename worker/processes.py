"""Child processes that cannot outlive their parent: each stops when its standard input closes."""

import logging
import os
import subprocess
import sys

from ..services.settings import Settings


def spawn(module: str, settings: Settings, stdout: int | None = None) -> subprocess.Popen[str]:
    """In its own session, so that Ctrl-C reaches only the parent, which stops it in good order."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=stdout,
        text=True,
        bufsize=1,
        env=os.environ | settings.environment(),
        start_new_session=True,
    )


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("tastemix").setLevel(logging.INFO)
