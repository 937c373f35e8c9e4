"""The process that runs jobs. It reads "job attempt" lines, and writes a line when each is over.

It stays warm between jobs. A cancel or a crash costs only this process, never the worker.
"""

import os
import sys
import threading
from queue import SimpleQueue

from .processes import configure_logging


def _read_orders(orders: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        orders.put(line)
    os._exit(0)


def main() -> None:
    orders: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_read_orders, args=[orders], daemon=True).start()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not pass for a reply
    configure_logging()

    # These take seconds to import, and the process must already be able to notice its parent's end.
    from ..services.handlers.run import run_job
    from ..services.jobs.leases import Lease
    from ..services.settings import Settings
    from ..services.wiring import Services

    services = Services(Settings())
    while True:
        job, attempt = orders.get().split()
        run_job(services, Lease(services.database, job, int(attempt)))
        replies.write("over\n")


if __name__ == "__main__":
    main()
