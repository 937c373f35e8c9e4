"""The Celery worker. Its threads only supervise: prefork hangs after parallel torch work, and cannot use CUDA."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from uuid import uuid4

from celery import signals

from ..services.database import DatabaseDown
from ..services.jobs.broker import TASK, queue_name
from ..services.jobs.sweep import sweep
from ..services.logs import configure_logging
from ..services.repeating import repeat
from ..services.settings import Settings
from ..services.wiring import Services
from .runner import Runner

_SWEEP_SECONDS = 1

logger = logging.getLogger("tastemix.worker")


def run_worker(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C. A job that is running then goes back to the queue."""
    configure_logging(settings.log_level)
    services, name = Services(settings), uuid4().hex
    runner, app = Runner(services), services.queues.broker.app
    if settings.queue == "gpu" and not runner.has_gpu:
        sys.exit("TASTEMIX_QUEUE is gpu, but torch finds no GPU that it can use.")
    queues = [settings.queue] if settings.queue != "both" else ["cpu", "gpu"] if runner.has_gpu else ["cpu"]

    @app.task(name=TASK)
    def run(job: str) -> None:
        runner.run(job)

    def attend_and_sweep() -> None:
        services.queues.attend(name, queues, settings.lease_seconds)
        if settings.heartbeat_file:
            settings.heartbeat_file.touch()
        sweep(services.database, services.queues.wake, settings.max_attempts)

    def collect_orphans() -> None:
        services.orphans.collect(settings.lease_seconds)

    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    for work in (attend_and_sweep, collect_orphans):
        repeat(work, _SWEEP_SECONDS, runner.stopping)
    logger.info("The worker takes jobs for: %s.", ", ".join(queues))
    quiet = {"quiet": True, "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    serving = {"pool": "threads", "concurrency": settings.concurrency, "queues": list(map(queue_name, queues))}
    try:
        app.Worker(redirect_stdouts=False, **serving, **quiet).start()
    finally:
        runner.stopping.set()
        runner.close()
        with suppress(*DatabaseDown):
            services.queues.attend(name, queues, 0)


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":  # as started by `tastemix serve`
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    run_worker(Settings())
