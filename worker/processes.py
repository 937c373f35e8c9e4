"""Child processes that cannot outlive their parent: each stops when its standard input closes."""

import os
import subprocess
import sys

from ..services.settings import Settings

HAS_GPU, NO_GPU, OVER = b"g", b"c", b"."  # what a job process writes once it has started, and after each job


def spawn(module: str, settings: Settings, stdout: int | None = None) -> subprocess.Popen[bytes]:
    """In its own session, so that Ctrl-C reaches only the parent, which stops it in good order."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=stdout,
        bufsize=0,
        env=os.environ | settings.environment(),
        start_new_session=True,
    )
