"""The Celery worker. Its threads only supervise: prefork hangs after parallel torch work, and cannot use CUDA."""

import logging
import signal
import threading
from collections.abc import Callable
from contextlib import closing

from celery import signals
from celery.worker import WorkController

from ..services.jobs.broker import TASK, queue_name
from ..services.logs import configure_logging
from ..services.repeating import repeat
from ..services.settings import Settings
from ..services.wiring import Services
from .attendance import ATTEND_SECONDS, Attendance
from .pool import Pool
from .processes import Parent
from .runner import Runner

logger = logging.getLogger("tastemix.worker")


def run_worker(settings: Settings, on_ready: Callable[[], None] = lambda: None) -> None:
    """Take jobs until SIGTERM or Ctrl-C. A job that is running then goes back to the queue."""
    configure_logging(settings.log_level)
    services = Services(settings)
    stopping = threading.Event()
    with closing(Attendance(services)) as attendance, closing(Pool(settings, stopping)) as pool:
        pool.wait_for_start()
        queues = settings.queues(bool(pool.has_gpu))
        consumer = _celery_worker(services, queues, Runner(services, pool, stopping), stopping)

        def attend() -> None:
            attendance.attend(queues, pool.fault)

        def collect_orphans() -> None:
            services.orphans.collect(settings.lease_seconds)

        for work in (attend, collect_orphans):
            repeat(work, ATTEND_SECONDS, stopping)
        logger.info("The worker takes jobs for: %s.", ", ".join(queues))
        on_ready()
        consumer.start()


def _celery_worker(services: Services, queues: list[str], runner: Runner, stopping: threading.Event) -> WorkController:
    """Set it up without connecting. A broker that Celery cannot use fails here, before the worker says it is ready."""
    app = services.queues.broker.app

    @app.task(name=TASK)
    def run(job: str) -> None:
        runner.run(job)

    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    return app.Worker(
        pool="threads",
        concurrency=services.settings.concurrency,
        queues=[queue_name(queue) for queue in queues],
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )


def _run_under_serve() -> None:
    # Unlike `os.kill`, raising a signal runs its handler on Windows too.
    parent = Parent(when_gone=lambda: signal.raise_signal(signal.SIGTERM))
    with parent.starting():
        run_worker(Settings(), on_ready=lambda: parent.send(ready=True))


if __name__ == "__main__":
    _run_under_serve()
