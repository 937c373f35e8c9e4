"""Keep a worker alive beside the gateway, and speak for one that cannot start."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..services.repeating import repeat
from ..services.wiring import Services
from .attendance import ATTEND_SECONDS, Attendance
from .starting import BackOff, Starter

_STOP_SECONDS = 10
_STEADY_SECONDS = 60  # A worker that ends sooner than this is likely to do so again.


def keep_alive(starter: Starter, stopping: threading.Event) -> None:
    """Start the worker again whenever it ends, and wait longer each time that it ends soon after it was ready."""
    back_off = BackOff(stopping)
    while worker := starter.start():
        ready_at = time.monotonic()
        while worker.child.exit_code is None and not stopping.is_set():
            stopping.wait(ATTEND_SECONDS)
        worker.child.stop(_STOP_SECONDS)
        if time.monotonic() - ready_at < _STEADY_SECONDS:
            back_off.pause()
        else:
            back_off.reset()


@contextmanager
def supervised_worker(services: Services) -> Iterator[None]:
    stopping = threading.Event()
    starter = Starter("The worker", "tastemix.worker.main", services.settings, stopping)
    attendance = Attendance(services)

    def report_fault() -> None:
        if fault := starter.fault:
            attendance.attend(services.settings.queues(has_gpu=False), fault)
        else:  # The worker speaks for itself. Withdrawing from this thread means that no late report can follow.
            attendance.close()

    supervisor = threading.Thread(target=keep_alive, args=(starter, stopping))
    supervisor.start()
    repeat(report_fault, ATTEND_SECONDS, stopping)
    with closing(attendance):
        try:
            yield
        finally:
            stopping.set()
            supervisor.join()
