"""The process that runs jobs. It reads "job attempt" lines, and writes a byte when each is over.

It stays warm between jobs. A cancel or a crash costs only this process, never the worker.
"""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from ..services.logs import configure_logging, job_id
from ..services.settings import Settings
from .processes import HAS_GPU, NO_GPU, OVER

_NICENESS = 5  # queries on the same machine come first


def _read_orders(orders: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        orders.put(line)
    os._exit(0)


def main() -> None:
    os.nice(_NICENESS)
    with suppress(OSError):  # when Linux runs out of memory, it should kill this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    orders: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_read_orders, args=[orders], daemon=True).start()
    replies = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not pass for a reply
    settings = Settings()
    configure_logging(settings.log_level)

    # These take seconds to import, and the process must already be able to notice its parent's end.
    import torch

    from ..models import preload  # noqa: F401
    from ..services.handlers.run import run_job
    from ..services.jobs.leases import Lease
    from ..services.wiring import Services

    torch.set_num_threads(max(torch.get_num_threads() // settings.concurrency, 1))
    services = Services(settings)
    os.write(replies, HAS_GPU if torch.cuda.is_available() else NO_GPU)
    while True:
        job, attempt = orders.get().split()
        job_id.set(job)
        run_job(services, Lease(services.database, job, int(attempt)))
        os.write(replies, OVER)


if __name__ == "__main__":
    main()
