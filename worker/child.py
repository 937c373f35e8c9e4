"""The process that runs jobs. It is sent a job and its attempt, and answers when that is over.

It stays warm between jobs. A cancel or a crash costs only this process, never the worker.
"""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from ..services.logs import configure_logging, job_id
from ..services.settings import Settings
from .processes import Parent

_NICENESS = 5


def _give_way() -> None:
    """Let queries on the same machine come first, and be the process that Linux kills for want of memory."""
    process = psutil.Process()
    with suppress(psutil.AccessDenied):
        if sys.platform == "win32":
            process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            process.nice(max(process.nice(), _NICENESS))
    if sys.platform == "linux":
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    _give_way()
    parent = Parent(when_gone=lambda: os._exit(0))
    with parent.starting():
        settings = Settings()
        configure_logging(settings.log_level)

        # These take seconds to import, and the process must already be able to notice its parent's end.
        gc.disable()  # Collecting garbage among the libraries as they load would take a fifth of the time.
        import torch

        from ..models import preload  # noqa: F401
        from ..models.kernel.gpu import find_gpu, release_gpu_memory
        from ..services.handlers.run import run_job
        from ..services.jobs.leases import Lease
        from ..services.wiring import Services

        gc.freeze()
        gc.enable()
        torch.set_num_threads(max(torch.get_num_threads() // settings.concurrency, 1))
        services = Services(settings)
        gpu = None if settings.queue == "cpu" else find_gpu()

    # On Windows, the process that the parent started is only a virtual environment's launcher.
    parent.send(pid=os.getpid(), has_gpu=bool(gpu and gpu.usable), gpu_report=gpu and gpu.report)
    while True:
        order = parent.receive()
        job_id.set(order["job"])
        run_job(services, Lease(services.database, order["job"], order["attempt"]))
        release_gpu_memory()  # After a CUDA fault this raises, and so ends the process.
        parent.send(over=True)


if __name__ == "__main__":
    main()
