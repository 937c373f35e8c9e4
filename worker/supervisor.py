"""Keep a worker alive beside the gateway, and speak for one that cannot start."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..services.repeating import repeat
from ..services.wiring import Services
from .attendance import ATTEND_SECONDS, Attendance
from .starting import Starter

_STOP_SECONDS = 10


@contextmanager
def supervised_worker(services: Services) -> Iterator[None]:
    stopping = threading.Event()
    starter = Starter("The worker", "tastemix.worker.main", services.settings, stopping)
    attendance = Attendance(services)

    def keep_alive() -> None:
        while worker := starter.start():
            while not stopping.wait(ATTEND_SECONDS) and worker.child.exit_code is None:
                pass
            worker.child.stop(_STOP_SECONDS)

    def report_fault() -> None:
        if fault := starter.fault:
            attendance.attend(services.settings.queues(has_gpu=False), fault)
        else:  # The worker speaks for itself. Withdrawing from this thread means that no late report can follow.
            attendance.close()

    supervisor = threading.Thread(target=keep_alive)
    supervisor.start()
    repeat(report_fault, ATTEND_SECONDS, stopping)
    with closing(attendance):
        try:
            yield
        finally:
            stopping.set()
            supervisor.join()
