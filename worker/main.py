"""The Celery worker. Its threads only supervise: prefork hangs after parallel torch work, and cannot use CUDA."""

import logging
import os
import signal
import sys
import threading

from celery import signals

from ..services.jobs.broker import TASK
from ..services.jobs.sweep import sweep
from ..services.settings import Settings
from ..services.wiring import Services
from .processes import configure_logging
from .runner import Runner

_SWEEP_SECONDS = 1

logger = logging.getLogger("tastemix.worker")


def run_worker(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C. A job that is running then goes back to the queue."""
    configure_logging()
    services = Services(settings)
    runner, app = Runner(services), services.broker.app

    @app.task(name=TASK)
    def run(job: str) -> None:
        runner.run(job)

    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    threading.Thread(target=_keep_sweeping, args=[services, runner.stopping], daemon=True).start()
    quiet = {"quiet": True, "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    try:
        app.Worker(pool="threads", concurrency=settings.concurrency, redirect_stdouts=False, **quiet).start()
    finally:
        runner.stopping.set()
        runner.close()


def _keep_sweeping(services: Services, stopping: threading.Event) -> None:
    while not stopping.wait(_SWEEP_SECONDS):
        try:
            sweep(services.database, services.broker.wake, services.settings.max_attempts)
        except Exception as error:
            logger.warning("The sweep failed, and will be tried again: %s", error)


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":  # as started by `tastemix serve`
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    run_worker(Settings())
